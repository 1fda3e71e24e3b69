"""Refusing to add runs to a sweep whose data, input files or source code have changed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from compolab.errors import InputError
from compolab.experiments.sweep.plan import Plan
from compolab.experiments.sweep.run import SweepRun
from compolab.files.identity import Accepted, Config, changed_inputs
from compolab.files.records import DATA, SOURCE, input_name

Comparison = tuple[str, str, str | None]
"""An input's name, its stored digest, and its digest now, if that is known."""


def stored_configs(runs: Sequence[SweepRun]) -> dict[Path, Config]:
    """The configs of the runs that have a result or a checkpoint."""
    configs: dict[Path, Config] = {}
    for run in runs:
        with suppress(InputError):  # A damaged run trains again.
            if run.on_disk.has_progress():
                configs[run.folder] = run.on_disk.config()
    return configs


def compare_inputs(
    earlier: Sequence[SweepRun],
    configs: Mapping[Path, Config],
    planned: Sequence[SweepRun],
    plan_again: Callable[[SweepRun], Plan | None],
) -> Iterator[Comparison]:
    """Today's digests come from the `planned` runs, and from one earlier run of each kind."""
    kinds: dict[object, SweepRun] = {}
    for run in earlier:
        if inputs := configs.get(run.folder, {}).get("inputs"):
            paths = frozenset(value for value in run.options.values() if isinstance(value, str))
            kinds.setdefault((frozenset(inputs.items()), paths), run)
    again = [(run, plan_again(run) or Plan()) for run in kinds.values()]
    files = {
        input_name(key, plan.options | run.options): digest
        for run, plan in (*again, *((run, run.plan) for run in planned))
        for key, digest in plan.inputs.items()
    }
    digests = {*files.values(), *(plan.inputs.get(DATA) for _, plan in again)}
    for run, plan in again:
        config = configs[run.folder]
        for key, was in config["inputs"].items():
            name = input_name(key, config["options"] | run.options)
            # A GameSpec's data depends on the run's other options too.
            if key == SOURCE or (key == DATA and "execution" in config):
                yield name, was, plan.inputs.get(key, was if was in digests else None)
            elif name in files:
                yield name, was, files[name]


def accept_or_refuse(
    comparisons: Sequence[Comparison], accepted: Accepted, accept_changes: bool
) -> Accepted:
    """Refuse by name what has changed, or else return `accepted` with those changes added."""
    changes = [
        (name, was, now)
        for name, was, now in comparisons
        if now and changed_inputs({name: was}, {name: now}, accepted)
    ]
    if changes and not accept_changes:
        names = " and ".join(dict.fromkeys(name for name, _, _ in changes))
        raise InputError(
            f"{names} changed since this sweep began: undo that, choose another --out_dir, or "
            "add --accept_changes if it changes no result"
        )
    accepted = dict(accepted)
    for name, was, now in changes:
        accepted[name] = list(dict.fromkeys([*accepted.get(name, []), was, now]))
    return accepted
