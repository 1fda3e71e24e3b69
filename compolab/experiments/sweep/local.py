"""Training stacks in workers on this machine, which may be a cluster's node."""

import os
import sys
import traceback
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import suppress

from compolab.errors import InputError
from compolab.experiments.sweep.game import Game, SpecGame
from compolab.experiments.sweep.grid import as_flags
from compolab.experiments.sweep.progress import Updates
from compolab.experiments.sweep.run import LOG, Stack
from compolab.experiments.sweep.worker import POLL_SECONDS, Worker, WorkerError


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def train(game: Game, stacks: Sequence[Stack], workers: Sequence[Worker]) -> Updates:
    """Go on until each run has ended, or has been marked as crashed."""
    waiting = deque(stacks)
    busy: dict[Worker, Stack] = {}
    try:
        while waiting or busy:
            for worker in workers:
                if waiting and worker not in busy:
                    busy[worker] = waiting.popleft()
                    worker.start(_train_stack, game, busy[worker])
            wait([worker.task for worker in busy], POLL_SECONDS, FIRST_COMPLETED)
            ended = {worker: busy.pop(worker) for worker in list(busy) if worker.is_done()}
            for worker, stack in ended.items():
                try:
                    worker.result()
                except WorkerError as error:
                    worker.close()  # Its children may still hold the runs' locks.
                    for run in stack:
                        run.record_crash(str(error))
                if not (waiting and isinstance(game, SpecGame)):
                    worker.close()  # A plain game may leave global state behind.
            yield list(busy.values()), list(ended.values())
    finally:
        for worker in workers:
            worker.close()


def _train_stack(game: Game, stack: Stack) -> None:
    """This runs in a worker."""
    first, *others = stack
    first.log(f"# {game.name} {' '.join(as_flags(first.options))} --random_seed={first.seed}")
    for run in others:
        run.log(f"# Trains in a stack: see {os.path.relpath(first.folder / LOG, run.folder)}")
    with (first.folder / LOG).open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    try:
        game.train(stack)
    except Exception as error:
        if not isinstance(error, InputError):
            with suppress(OSError):  # The log may be on a full disk.
                traceback.print_exc()
        raise
    _store_warnings(stack)


def _store_warnings(stack: Stack) -> None:
    """Reports read a run's warnings from its config. Add the sweep's own, and those in the log."""
    with (stack[0].folder / LOG).open(encoding="utf-8", errors="replace") as log:
        logged = [x.removeprefix("warning:").strip() for x in log if x.startswith("warning:")]
    stored = [run.on_disk.config().get("warnings", []) for run in stack]
    # A warning that one run of the stack has stored is about that run alone.
    general = [text for text in logged if not any(text in warnings for warnings in stored)]
    for run, old in zip(stack, stored, strict=True):
        if (new := list(dict.fromkeys([*old, *run.plan.warnings, *general]))) != old:
            with run.on_disk.locked():
                run.on_disk.update_config(warnings=new)
