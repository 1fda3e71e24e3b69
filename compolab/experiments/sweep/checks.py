"""Asking the game about every run before any of them trains."""

import shlex
import sys
from collections.abc import Sequence
from typing import NamedTuple

from compolab.errors import InputError
from compolab.experiments.sweep.grid import as_flags
from compolab.experiments.sweep.manifest import Run
from compolab.experiments.sweep.stacks import Plan
from compolab.experiments.sweep.workers import Worker, WorkerError


class Checked(NamedTuple):
    plans: list[Plan]
    trains_stacks: bool
    n_gpus: int


def check_runs(game: str, worker: Worker, runs: Sequence[Run], stack_size: int | None) -> Checked:
    if not runs:
        return Checked([], trains_stacks=False, n_gpus=0)
    if "/" in game or game.endswith(".py"):
        module = game.removesuffix(".py").strip("./").replace("/", ".")
        raise InputError(f"GAME is a module's name, such as {module}, not a path")
    if sys.stderr.isatty():
        print("Checking every cell", file=sys.stderr)
    try:
        trains_stacks, n_gpus = worker.call("describe")
    except WorkerError as error:
        raise InputError(f"can't load the game {game}: {error}") from None

    if trains_stacks:
        answers = [_check(game, worker, run) for run in runs]
        plans = [Plan(key, stack_size or size) for key, size in answers]
    else:
        # Checking a stock game means setting it up, so one seed stands for its cell.
        for run in {run.folder.parent: run for run in runs}.values():
            _check(game, worker, run)
        plans = [Plan("", 1)] * len(runs)
    on_cpu = all(run.options.get("no_cuda") for run in runs)
    return Checked(plans, trains_stacks, 0 if on_cpu else n_gpus)


def _check(game: str, worker: Worker, run: Run) -> Plan:
    try:
        return Plan(*worker.call("check", run))
    except WorkerError as error:
        raise InputError(f"{shlex.join([game, *as_flags(run.options)])}: {error}") from None
