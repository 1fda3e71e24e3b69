"""Asking the game about every run before any of them trains."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from compolab.errors import InputError
from compolab.experiments.sweep.game import SweptGame
from compolab.experiments.sweep.grid import Value, Values, as_flags
from compolab.experiments.sweep.manifest import SweepRun, preset_of
from compolab.experiments.sweep.stacks import Plan
from compolab.experiments.sweep.workers import Worker, WorkerError

_KNOWN_SWITCHES = {"attach", "no_cuda", "fp16", "preemptable", "tensorboard"}


class Checked(NamedTuple):
    game: SweptGame
    """With the defaults of the runs that were checked."""
    plans: list[Plan]
    trains_stacks: bool
    n_gpus: int


def spell_out_booleans(game: SweptGame, worker: Worker, cells: Sequence[Values]) -> list[Values]:
    """False leaves an option out only where that turns it off. Elsewhere it is passed as text."""
    spellings: dict[tuple[str, str], dict[bool, Value]] = {}
    for cell in cells:
        for name, value in cell.items():
            key = name, preset_of(cell)
            if value is False and name not in _KNOWN_SWITCHES and key not in spellings:
                describe(game, worker)
                spellings[key] = ask(game, worker, cell, "spellings", name, cell)

    def spelled(name: str, value: Value, cell: Values) -> Value:
        known = spellings.get((name, preset_of(cell)), {})
        return known.get(value, value) if isinstance(value, bool) else value

    return [{name: spelled(name, value, cell) for name, value in cell.items()} for cell in cells]


def check_runs(
    game: SweptGame, worker: Worker, runs: Sequence[SweepRun], stack_size: int | None
) -> Checked:
    if not runs:
        return Checked(game, [], trains_stacks=False, n_gpus=0)
    if sys.stderr.isatty():
        print("Checking every cell", file=sys.stderr)
    trains_stacks, n_gpus = describe(game, worker)

    defaults = dict(game.defaults)
    answers: dict[object, Plan] = {}
    plans = []
    for run in runs:
        # Checking a stock game means setting it up, so one seed stands for its cell.
        asked = run.folder if trains_stacks else run.folder.parent
        if asked not in answers:
            answers[asked] = ask(game, worker, run.options, "check", run)
        plan = answers[asked]
        if plan.defaults:
            defaults[run.preset] = plan.defaults
        plans.append(replace(plan, size=stack_size) if stack_size and trains_stacks else plan)
    on_cpu = all(run.options.get("no_cuda") for run in runs)
    return Checked(replace(game, defaults=defaults), plans, trains_stacks, 0 if on_cpu else n_gpus)


def describe(game: SweptGame, worker: Worker) -> tuple[bool, int]:
    """Whether the game trains stacks, and how many GPUs it sees."""
    try:
        return worker.call("describe", game)
    except WorkerError as error:
        raise InputError(f"can't load the game {game.name}: {error}") from None


def ask(game: SweptGame, worker: Worker, options: Values, method: str, *arguments: object) -> Any:
    try:
        return worker.call(method, game, *arguments)
    except WorkerError as error:
        raise InputError(f"{shlex.join([game.name, *as_flags(options)])}: {error}") from None
