"""The one path from a grid to trained runs: place, check, group, launch, and say how it went."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from compolab.errors import InputError, print_notes, say
from compolab.experiments.sweep import local, progress, slurm
from compolab.experiments.sweep.changed_inputs import check_inputs
from compolab.experiments.sweep.folder_names import place_runs
from compolab.experiments.sweep.game import check_flags, module_name
from compolab.experiments.sweep.grid import as_flags, check_count, distinct_cells
from compolab.experiments.sweep.manifest import Manifest, open_manifest, write_manifest
from compolab.experiments.sweep.planning import Planner
from compolab.experiments.sweep.run import LOG, SweepRun
from compolab.experiments.sweep.slurm_options import Slurm
from compolab.experiments.sweep.stacks import make_stacks, without_unbegun_stacks
from compolab.experiments.sweep.worker import Worker, visible_gpus
from compolab.files.runs import RunFolder


@dataclass(frozen=True)
class Execution:
    """Where and how to train. None of it changes which runs a sweep has."""

    jobs: int | None = None
    stack_size: int | None = None
    dry_run: bool = False
    cluster: Slurm | None = None
    accept_changes: bool = False

    def __post_init__(self) -> None:
        check_count("jobs", self.jobs)
        check_count("stack_size", self.stack_size)


def run_sweep(
    game: str,
    cells: Iterable[Mapping[str, object]],
    seeds: Iterable[int],
    out_dir: Path,
    execution: Execution | None = None,
) -> list[SweepRun]:
    """Train what is missing of `cells` × `seeds`, and return the runs that failed."""
    how, out_dir = execution or Execution(), out_dir.expanduser()
    game, cells = module_name(game), distinct_cells(cells)
    check_flags(game, cells)
    earlier, problem = open_manifest(out_dir, game)
    _warn([problem] if problem else [])
    jobs = slurm.queued_jobs(out_dir, earlier.runs)
    if not how.dry_run:
        slurm.check_ready(out_dir, how.cluster, jobs)
    queued = {run.folder for stack in jobs.values() for run in stack}
    # Until a run has begun, there is nothing that the game's old defaults would have to match.
    defaults = earlier.defaults if queued or any(r.on_disk.started for r in earlier.runs) else {}

    with closing(Worker()) as worker:
        planner = Planner(worker, game, cells, defaults, on_cluster=bool(how.cluster))
        runs = place_runs(out_dir, earlier.runs, planner.cells, [*dict.fromkeys(seeds)])
        # Stacks follow the stored order of runs, whatever the order of today's flags.
        every_run = {run.folder: run for run in (*earlier.runs, *runs)}
        asked = {run.folder for run in runs} - queued
        missing = _missing([r for r in every_run.values() if r.folder in asked], out_dir, how)
        if how.stack_size not in (None, earlier.stack_size):
            missing = without_unbegun_stacks(missing)
        missing = planner.plan(missing)
        accepted, warnings = check_inputs(earlier, missing, planner, how.accept_changes)
        for run in missing:
            run.plan.warnings[:] = dict.fromkeys([*run.plan.warnings, *warnings])

        workers = _workers(planner, missing, how)
        number = 1 + max((run.stack or 0 for run in earlier.runs), default=-1)
        size = how.stack_size if planner.has_spec else None
        stacks = make_stacks(missing, len(workers), size, number)
        say(f"Runs: {len(runs)}, to train: {len(missing)}, stacks: {len(stacks)}")
        print_notes(dict.fromkeys(note for run in missing for note in run.plan.notes))
        warned = _warn(warning for run in missing for warning in run.plan.warnings)
        if how.dry_run:
            _list_runs(runs, queued)
            return []

        every_run |= {run.folder: run for stack in stacks for run in stack}
        defaults = defaults | {r.preset: r.plan.defaults for r in missing if r.plan.defaults}
        size = how.stack_size or earlier.stack_size
        loaded = replace(planner.game, defaults=defaults)
        if how.cluster:
            updates = slurm.train(loaded, stacks, out_dir, how.cluster, how.jobs, jobs)
        else:
            updates = local.train(loaded, stacks, workers)
        with RunFolder(out_dir).locked():
            if open_manifest(out_dir, game)[0].runs != earlier.runs:
                raise InputError(f"another sweep has just changed {out_dir}: run this again")
            write_manifest(out_dir, Manifest(game, [*every_run.values()], defaults, accepted, size))
            for run in missing:
                run.forget_crash()
            if stacks or jobs:
                progress.follow(updates, [*stacks, *jobs.values()])
    return _summarise(runs, warned)


def _missing(runs: Sequence[SweepRun], out_dir: Path, how: Execution) -> list[SweepRun]:
    """The runs that have yet to train. Damaged ones are repaired first, except in a dry run."""
    if how.dry_run:
        return [run for run in runs if not run.damage() and not run.has_ended()]
    for run in filter(SweepRun.damage, runs):
        with RunFolder(out_dir).locked(), run.on_disk.locked():
            while damage := run.damage():
                run.on_disk.repair(damage)
    return [run for run in runs if not run.has_ended()]


def _workers(planner: Planner, runs: Sequence[SweepRun], how: Execution) -> list[Worker]:
    """By default there is one for each GPU, or else for each core. On a cluster they only count."""
    first = planner.worker
    gpus = [] if all(run.options.get("no_cuda") for run in runs) else first.call(visible_gpus)
    if gpus or how.cluster or not planner.has_spec:
        first.close()  # It sees every GPU, isn't needed, or has a plain game's global state.
    count = how.jobs or (1 if how.cluster else len(gpus) or local.count_cores())
    if gpus:
        return [Worker(gpus[slot % len(gpus)]) for slot in range(count)]
    return [first, *(Worker() for _ in range(count - 1))]


def _list_runs(runs: Sequence[SweepRun], queued: Collection[Path]) -> None:
    for run in runs:
        state = "to train"
        if run.folder in queued:
            state = "queued"
        elif damage := run.damage():
            state = "damaged"
            _warn([str(damage)])
        elif run.has_ended():
            state = "failed" if run.failure() else "finished"
        flags = as_flags(run.options | {"random_seed": run.seed})
        print(state, run.folder, shlex.join(flags), sep="\t")


def _summarise(runs: Sequence[SweepRun], warned: Collection[str]) -> list[SweepRun]:
    """Print the runs' warnings and failures, and return the runs that failed."""
    warnings, by_reason = [], defaultdict(list)
    for run in runs:
        with suppress(InputError):  # It never started.
            warnings += run.on_disk.config().get("warnings", [])
        if reason := run.failure():
            by_reason[reason].append(run)
    _warn(warning for warning in warnings if warning not in warned)
    for reason, group in by_reason.items():
        say(f"Failed: {reason}")
        for run in group:
            say(f"  {run.folder / LOG}")
        for line in group[0].on_disk.tail(LOG)[-8:]:
            say(f"    | {line[:200]}")
    failed = [run for group in by_reason.values() for run in group]
    say(f"{len(runs) - len(failed)} of {len(runs)} runs finished")
    return failed


def _warn(warnings: Iterable[str]) -> list[str]:
    distinct = list(dict.fromkeys(warnings))
    for warning in distinct:
        say(f"warning: {warning}")
    return distinct
