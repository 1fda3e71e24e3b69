"""Refusing to add runs to a sweep whose data, input files or source code have changed."""

from collections.abc import Iterator, Sequence

from compolab.errors import InputError
from compolab.experiments.sweep.manifest import Manifest
from compolab.experiments.sweep.planning import Planner
from compolab.experiments.sweep.run import SweepRun
from compolab.files.identity import Accepted, changed_inputs
from compolab.files.records import DATA, SOURCE, input_name


def check_inputs(
    earlier: Manifest, planned: Sequence[SweepRun], planner: Planner, accept_changes: bool
) -> tuple[Accepted, list[str]]:
    """Return the changes that the user has accepted so far, and warnings."""
    accepted, changed, unknown = dict(earlier.accepted), set(), set()
    for name, was, now in _digests(earlier.runs, planned, planner):
        if now is None:
            unknown.add(f"can't check whether {name} has changed since the sweep began")
        elif changed_inputs({name: was}, {name: now}, earlier.accepted):
            changed.add(name)
            accepted[name] = list(dict.fromkeys([*accepted.get(name, []), was, now]))
    if changed and not accept_changes:
        raise InputError(
            f"{' and '.join(sorted(changed))} changed since this sweep began: undo that, choose "
            "another --out_dir, or add --accept_changes if it changes no result"
        )
    return accepted, sorted(unknown)


def _digests(
    earlier: Sequence[SweepRun], planned: Sequence[SweepRun], planner: Planner
) -> Iterator[tuple[str, str, str | None]]:
    """Each input's name, its stored digest, and today's digest if that can be found."""
    today = {
        input_name(key, run.plan.options | run.options): digest
        for run in planned
        for key, digest in run.plan.inputs.items()
    }
    growing = {run.folder.parent for run in planned}
    seen: set[object] = set()
    for run in earlier:
        if not (config := run.stored_config()):
            continue
        if "inputs" not in config:  # Format 1. The game compares one old run's meanings per cell.
            if run.folder.parent in growing and planner.has_spec and planner.may_load(run):
                planner.plan([run])
                growing.remove(run.folder.parent)
            continue
        paths = frozenset(value for value in run.options.values() if isinstance(value, str))
        if (kind := (frozenset(config["inputs"].items()), paths)) in seen:
            continue
        seen.add(kind)
        again = planner.try_plan(run.options, run.seed) if planner.may_load(run) else None
        inputs = again.inputs if again else {}
        for key, was in config["inputs"].items():
            name = input_name(key, config["options"] | run.options)
            # A GameSpec's data depends on the run's other options too, so its name is not enough.
            if key == SOURCE or (key == DATA and planner.has_spec):
                is_unchanged = was in (*today.values(), *inputs.values())
                yield name, was, inputs.get(key, was if is_unchanged else None)
            else:
                yield name, was, inputs.get(key, today.get(name, was))
