"""From cells and seeds to the stacks that are left to train, with every run checked."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from compolab.errors import print_notes
from compolab.experiments.sweep.checks import Checked, check_runs, spell_out_booleans
from compolab.experiments.sweep.game import SweptGame
from compolab.experiments.sweep.grid import Values
from compolab.experiments.sweep.layout import distinct_cells, place_runs
from compolab.experiments.sweep.manifest import Manifest, StackedRuns, SweepRun
from compolab.experiments.sweep.sameness import check_sameness, held_configs, unrecorded_neighbours
from compolab.experiments.sweep.slurm import Slurm
from compolab.experiments.sweep.stacks import make_stacks
from compolab.experiments.sweep.state import damage_of, is_settled, mend
from compolab.experiments.sweep.workers import Worker
from compolab.files.runs import RunFolder


@dataclass(frozen=True)
class Execution:
    """Where and how to train. None of it changes which runs a sweep has."""

    jobs: int | None = None
    stack_size: int | None = None
    dry_run: bool = False
    cluster: Slurm | None = None
    accept_changes: bool = False


@dataclass(frozen=True)
class Work:
    runs: list[SweepRun]
    """Those asked for now."""
    n_missing: int
    stacks: list[StackedRuns]
    gpus: list[str | None]
    """One entry for each local worker."""
    checked: Checked
    manifest: Manifest


def plan_work(
    earlier: Manifest,
    cells: Sequence[Values],
    seeds: Iterable[int],
    out_dir: Path,
    queued: set[Path],
    execution: Execution,
    worker: Worker,
) -> Work:
    """Damaged runs are set up to train again. Nothing else is written."""
    held = held_configs(earlier.runs)
    attached = any(cell.get("attach") for cell in (*cells, *(r.options for r in earlier.runs)))
    game = SweptGame(earlier.game, earlier.defaults, bool(execution.cluster), attached)
    if not held and not queued:  # With no result to stay comparable to, new defaults may apply.
        presets = {key: {"preset": kept["preset"]} for key, kept in earlier.defaults.items()}
        game = replace(game, defaults=presets)
    spelled = distinct_cells(spell_out_booleans(game, worker, cells))
    runs = place_runs(out_dir, earlier.runs, spelled, list(dict.fromkeys(seeds)))
    accepted = check_sameness(
        game, worker, earlier.runs, held, earlier.accepted, execution.accept_changes
    )

    # The stored order, in which a planned stack has its slots, whatever the order of the flags.
    everything = {run.folder: run for run in (*earlier.runs, *runs)}
    asked = {run.folder for run in runs} - queued
    at_hand = [run for folder, run in everything.items() if folder in asked]
    damaged = {run.folder for run in at_hand if damage_of(run)}
    if damaged and not execution.dry_run:
        with RunFolder(out_dir).locked():
            mend([run for run in at_hand if run.folder in damaged])
        damaged = set()
    missing = [run for run in at_hand if run.folder not in damaged and not is_settled(run)]
    if execution.stack_size not in (None, earlier.stack_size):
        missing = _unplanned(missing)

    neighbours = unrecorded_neighbours(list(everything.values()), held, missing)
    checked = check_runs(game, worker, [*missing, *neighbours], execution.stack_size)
    if outdated := dict.fromkeys(name for plan in checked.plans for name in plan.outdated):
        print_notes([f"this sweep keeps the defaults it began with, for {', '.join(outdated)}"])
    gpus = _gpu_per_worker(execution.jobs, checked.n_gpus)
    n_workers = (execution.jobs or 1) if execution.cluster else len(gpus)
    first_number = 1 + max((run.stack or 0 for run in earlier.runs), default=-1)
    stacks = make_stacks(missing, checked.plans[: len(missing)], n_workers, first_number)

    everything |= {run.folder: run for stack in stacks for run in stack}
    size = execution.stack_size or earlier.stack_size
    manifest = Manifest(game.name, [*everything.values()], checked.game.defaults, accepted, size)
    return Work(runs, len(missing) + len(damaged), stacks, gpus, checked, manifest)


def _unplanned(runs: list[SweepRun]) -> list[SweepRun]:
    """A new --stack_size takes apart the stacks that have not begun."""
    begun = {run.stack for run in runs if RunFolder(run.folder).started}
    return [run if run.stack in begun else replace(run, stack=None) for run in runs]


def _gpu_per_worker(jobs: int | None, n_gpus: int) -> list[str | None]:
    """By default there is a worker for each GPU or, without one, for each core."""
    if not n_gpus:
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
        return [None] * (jobs or cores or 1)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else [str(index) for index in range(n_gpus)]
    return [names[worker % n_gpus] for worker in range(jobs or n_gpus)]
