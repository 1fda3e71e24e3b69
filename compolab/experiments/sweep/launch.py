"""A sweep from start to end: place the runs, check them, train what is missing, report."""

import os
import shlex
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from compolab.errors import InputError
from compolab.experiments.sweep import slurm
from compolab.experiments.sweep.checks import check_runs
from compolab.experiments.sweep.grid import as_flags
from compolab.experiments.sweep.layout import distinct_cells, place_runs
from compolab.experiments.sweep.manifest import (
    LOG,
    MANIFEST,
    Manifest,
    Run,
    read_manifest,
    write_manifest,
)
from compolab.experiments.sweep.progress import SweepProgress
from compolab.experiments.sweep.stacks import Stack, make_stacks
from compolab.experiments.sweep.state import failure, is_settled, tail
from compolab.experiments.sweep.workers import Worker, train_stacks
from compolab.runs import RunFolder

SHORT_NAMES = {"noisy_images": "games.noisy_images", "reconstruction": "games.reconstruction"}


@dataclass(frozen=True)
class Execution:
    """Where and how to train. None of it changes which runs a sweep has."""

    jobs: int | None = None
    stack_size: int | None = None
    dry_run: bool = False
    cluster: slurm.Slurm | None = None


def run_sweep(
    game: str,
    cells: Iterable[Mapping[str, object]],
    seeds: Iterable[int],
    out_dir: Path,
    execution: Execution | None = None,
) -> list[Run]:
    """Train what is missing of `cells` × `seeds`, and return the runs that failed."""
    game = SHORT_NAMES.get(game, game)
    execution = execution or Execution()
    out_dir = out_dir.expanduser()
    if execution.cluster and not execution.dry_run:
        slurm.check_available(out_dir)
    earlier = _earlier_runs(game, out_dir)
    runs = place_runs(out_dir, earlier, distinct_cells(cells), list(dict.fromkeys(seeds)))
    queued = slurm.queued_jobs(out_dir)
    if queued and not execution.cluster and not execution.dry_run:
        raise InputError(
            f"{out_dir} has jobs in Slurm's queue: add --slurm to follow them, "
            f"or end them with scancel --name {slurm.job_name(out_dir)}"
        )
    sent = {folder for folders in queued.values() for folder in folders}
    missing = [run for run in runs if run.folder not in sent and not is_settled(run)]

    with closing(Worker(game)) as worker:
        checked = check_runs(game, worker, missing, execution.stack_size)
        gpus = _gpu_per_worker(execution.jobs, checked.n_gpus)
        n_workers = (execution.jobs or 1) if execution.cluster else len(gpus)
        stacks = make_stacks(missing, checked.plans, n_workers)
        _say(f"Runs: {len(runs)}, to train: {len(missing)}, stacks: {len(stacks)}")
        if execution.dry_run:
            _list_runs(runs, sent)
            return []
        if execution.cluster or checked.n_gpus or not checked.trains_stacks:
            worker.close()

        with RunFolder(out_dir).locked():
            if _earlier_runs(game, out_dir) != earlier:
                raise InputError(f"another sweep has just changed {out_dir}: run this again")
            by_folder = {run.folder: run for run in (*earlier, *runs)}
            write_manifest(out_dir, Manifest(game, list(by_folder.values())))
            if execution.cluster:
                jobs = {job: [by_folder[path] for path in paths] for job, paths in queued.items()}
                jobs |= slurm.submit(game, stacks, out_dir, execution.cluster, execution.jobs)
                _follow(jobs, out_dir)
            elif stacks:
                with SweepProgress(stacks) as progress:
                    warm = None if worker.connection.closed else worker
                    train_stacks(game, stacks, gpus, progress, warm)
    return _report(runs)


def _earlier_runs(game: str, out_dir: Path) -> list[Run]:
    if out_dir.is_file() or RunFolder(out_dir).started:
        raise InputError(f"{out_dir} is not a sweep's folder: choose another --out_dir")
    if not (out_dir / MANIFEST).exists():
        return []
    manifest = read_manifest(out_dir)
    if manifest.game != game:
        raise InputError(f"{out_dir} holds a sweep of {manifest.game}: choose another --out_dir")
    return manifest.runs


def _gpu_per_worker(jobs: int | None, n_gpus: int) -> list[str | None]:
    """By default there is a worker for each GPU or, without one, for each core."""
    if not n_gpus:
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
        return [None] * (jobs or cores or 1)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else [str(index) for index in range(n_gpus)]
    return [names[worker % n_gpus] for worker in range(jobs or n_gpus)]


def _follow(jobs: Mapping[str, Stack], out_dir: Path) -> None:
    if jobs:
        _say(
            f"Following {len(jobs)} Slurm jobs. Ctrl-C leaves them running; "
            f"scancel --name {slurm.job_name(out_dir)} ends them."
        )
        with SweepProgress(list(jobs.values())) as progress:
            slurm.follow(jobs, out_dir, progress)


def _list_runs(runs: Sequence[Run], queued: set[Path]) -> None:
    for run in runs:
        state = "queued" if run.folder in queued else "to train"
        if is_settled(run):
            state = "failed" if failure(run) else "finished"
        flags = as_flags(run.options | {"random_seed": run.seed})
        print(state, run.folder, shlex.join(flags), sep="\t")


def _report(runs: Sequence[Run]) -> list[Run]:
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
