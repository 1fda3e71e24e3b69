"""How planned stacks are started. This launcher trains here; slurm.py has the one for clusters."""

import os
import sys
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import dataclass
from typing import Protocol

from compolab.experiments.sweep import tasks
from compolab.experiments.sweep.game import SweptGame
from compolab.experiments.sweep.run import Stack
from compolab.experiments.sweep.worker import POLL_SECONDS, Worker, WorkerError

Watcher = Callable[[Sequence[Stack], Sequence[Stack]], None]
"""Called now and then with the stacks that are training, and those that have just ended."""


class Launcher(Protocol):
    @property
    def n_workers(self) -> int:
        """How many stacks it takes to keep the launcher busy."""

    def train(self, game: SweptGame, stacks: Sequence[Stack], watch: Watcher) -> None:
        """Return when each run has ended, or has been marked as crashed."""


@dataclass(frozen=True)
class LocalLauncher:
    """By default there is a worker for each GPU or, without one, for each core."""

    jobs: int | None = None
    n_gpus: int = 0
    first_worker: Worker | None = None
    """One that has loaded the game already."""

    @property
    def n_workers(self) -> int:
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
        return self.jobs or self.n_gpus or cores or 1

    def train(self, game: SweptGame, stacks: Sequence[Stack], watch: Watcher) -> None:
        waiting = deque(stacks)
        workers = {0: self.first_worker} if self.first_worker else {}
        busy: dict[int, Stack] = {}
        try:
            while waiting or busy:
                for slot in range(self.n_workers):
                    if waiting and slot not in busy:
                        if slot not in workers or not workers[slot].is_open:
                            workers[slot] = Worker(game.path, self._gpu(slot))
                        busy[slot] = waiting.popleft()
                        workers[slot].start(tasks.train, game, busy[slot])
                wait([workers[slot].task for slot in busy], POLL_SECONDS, FIRST_COMPLETED)
                ended = {slot: busy.pop(slot) for slot in list(busy) if workers[slot].is_done()}
                for slot, stack in ended.items():
                    _collect(workers[slot], stack, is_needed=bool(waiting))
                watch(list(busy.values()), list(ended.values()))
        finally:
            for worker in workers.values():
                worker.close()

    def _gpu(self, slot: int) -> str | None:
        if not self.n_gpus:
            return None
        visible, index = os.environ.get("CUDA_VISIBLE_DEVICES"), slot % self.n_gpus
        return visible.split(",")[index] if visible else str(index)


def _collect(worker: Worker, stack: Stack, is_needed: bool) -> None:
    try:
        can_train_again = worker.result()
    except WorkerError as error:
        worker.close()  # Its children may still hold the runs' locks.
        for run in stack:
            run.record_crash(str(error))
        return
    if not (can_train_again and is_needed):
        worker.close()
