"""A sweep from start to end: plan it, train what is missing, and say how it went."""

import shlex
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from compolab.errors import InputError
from compolab.experiments.sweep import slurm
from compolab.experiments.sweep.game import check_flags, module_name
from compolab.experiments.sweep.grid import as_flags
from compolab.experiments.sweep.layout import distinct_cells
from compolab.experiments.sweep.manifest import (
    LOG,
    Manifest,
    StackedRuns,
    SweepRun,
    write_manifest,
)
from compolab.experiments.sweep.planning import Execution, plan_work
from compolab.experiments.sweep.progress import SweepProgress
from compolab.experiments.sweep.recovery import open_manifest
from compolab.experiments.sweep.state import damage_of, failure, is_settled, tail
from compolab.experiments.sweep.workers import Worker, train_stacks
from compolab.files.runs import RunFolder

__all__ = ["Execution", "run_sweep"]


def run_sweep(
    game: str,
    cells: Iterable[Mapping[str, object]],
    seeds: Iterable[int],
    out_dir: Path,
    execution: Execution | None = None,
) -> list[SweepRun]:
    """Train what is missing of `cells` × `seeds`, and return the runs that failed."""
    execution = execution or Execution()
    cluster, out_dir = execution.cluster, out_dir.expanduser()
    game, cells = module_name(game), distinct_cells(cells)
    check_flags(game, cells)
    if cluster and not execution.dry_run:
        slurm.check_available(out_dir)
    earlier, warning = _earlier(game, out_dir)
    if warning:
        _say(f"warning: {warning}")
    queued = slurm.queued_jobs(out_dir)
    if queued and not cluster and not execution.dry_run:
        raise InputError(
            f"{out_dir} has jobs in Slurm's queue: add --slurm to follow them, "
            f"or end them with {slurm.cancel_command(queued)}"
        )
    sent = {folder for folders in queued.values() for folder in folders}

    with closing(Worker()) as worker:
        work = plan_work(earlier, cells, seeds, out_dir, sent, execution, worker)
        stacks, swept = work.stacks, work.checked.game
        _say(f"Runs: {len(work.runs)}, to train: {work.n_missing}, stacks: {len(stacks)}")
        if execution.dry_run:
            _list_runs(work.runs, sent)
            return []
        if cluster or work.checked.n_gpus or not work.checked.trains_stacks:
            worker.close()

        with RunFolder(out_dir).locked():
            if _earlier(swept.name, out_dir)[0].runs != earlier.runs:
                raise InputError(f"another sweep has just changed {out_dir}: run this again")
            write_manifest(out_dir, work.manifest)
            if cluster:
                by_folder = {run.folder: run for run in work.manifest.runs}
                jobs = {job: [by_folder[path] for path in paths] for job, paths in queued.items()}
                jobs |= slurm.submit(swept, stacks, out_dir, cluster, execution.jobs)
                _follow(jobs, out_dir)
            elif stacks:
                with SweepProgress(stacks) as progress:
                    warm = None if worker.connection.closed else worker
                    train_stacks(swept, stacks, work.gpus, progress, warm)
    return _report(work.runs)


def _earlier(game: str, out_dir: Path) -> tuple[Manifest, str]:
    if out_dir.is_file() or RunFolder(out_dir).started:
        raise InputError(f"{out_dir} is not a sweep's folder: choose another --out_dir")
    manifest, warning = open_manifest(out_dir)
    if manifest and manifest.game != game:
        raise InputError(f"{out_dir} holds a sweep of {manifest.game}: choose another --out_dir")
    return manifest or Manifest(game, []), warning


def _follow(jobs: Mapping[str, StackedRuns], out_dir: Path) -> None:
    if jobs:
        _say(
            f"Following {len(jobs)} Slurm jobs. Ctrl-C leaves them running; "
            f"{slurm.cancel_command(jobs)} ends them."
        )
        with SweepProgress(list(jobs.values())) as progress:
            slurm.follow(jobs, out_dir, progress)


def _list_runs(runs: Sequence[SweepRun], queued: set[Path]) -> None:
    for run in runs:
        state = "queued" if run.folder in queued else "to train"
        if run.folder not in queued and (damage := damage_of(run)):
            state = "damaged"
            _say(f"warning: {damage}")
        elif is_settled(run):
            state = "failed" if failure(run) else "finished"
        flags = as_flags(run.options | {"random_seed": run.seed})
        print(state, run.folder, shlex.join(flags), sep="\t")


def _report(runs: Sequence[SweepRun]) -> list[SweepRun]:
    logged = (line for run in runs for line in tail(run, LOG))
    for warning in dict.fromkeys(line for line in logged if line.startswith("warning:")):
        _say(warning)
    by_reason = defaultdict(list)
    for run in runs:
        if reason := failure(run):
            by_reason[reason].append(run)
    for reason, group in by_reason.items():
        _say(f"Failed: {reason}")
        for run in group:
            _say(f"  {run.folder / LOG}")
        for line in tail(group[0], LOG)[-8:]:
            _say(f"    | {line[:200]}")
    failed = [run for group in by_reason.values() for run in group]
    _say(f"{len(runs) - len(failed)} of {len(runs)} runs finished")
    return failed


def _say(text: str) -> None:
    print(text, file=sys.stderr)
