"""Starting worker processes, and keeping them busy."""

import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Pipe, wait
from typing import Any

from compolab.experiments.sweep.game import SweptGame
from compolab.experiments.sweep.manifest import StackedRuns
from compolab.experiments.sweep.state import record_crash

# Called now and then with the stacks in training and those that have just ended.
Watcher = Callable[[Sequence[StackedRuns], Sequence[StackedRuns]], None]

_POLL_SECONDS = 1.0
# Inside a job of several tasks, these would make each run take itself for one of a team.
_DISTRIBUTED = ("SLURM_NTASKS", "SLURM_STEP_NUM_TASKS", "WORLD_SIZE")


class WorkerError(Exception):
    """The game raised an error, or its process died."""


class Worker:
    """A process that runs the methods of `serve.Server`.

    Until it trains it shares our stderr, so that the preparing of a data set shows its progress.
    """

    def __init__(self, gpu: str | None = None) -> None:
        env = {name: value for name, value in os.environ.items() if name not in _DISTRIBUTED}
        env.setdefault("OMP_NUM_THREADS", "1")
        if gpu is not None:
            env["CUDA_VISIBLE_DEVICES"] = gpu
        self.connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-m", f"{__package__}.serve", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=env,
                start_new_session=True,
            )

    def call(self, method: str, *arguments: object) -> Any:
        self.send(method, *arguments)
        return self.receive()

    def send(self, method: str, *arguments: object) -> None:
        with suppress(ConnectionError):  # `receive` reports the death.
            self.connection.send((method, arguments))

    def ready(self, timeout: float = 0) -> bool:
        # The children of a dead worker may hold its end of the connection open.
        return self.connection.poll(timeout) or self._process.poll() is not None

    def receive(self) -> Any:
        while not self.ready(_POLL_SECONDS):
            pass
        with suppress(EOFError, ConnectionError):
            if self.connection.poll():
                result, reason = self.connection.recv()
                if reason is not None:
                    raise WorkerError(reason)
                return result
        status = self._process.wait()
        if status < 0:
            raise WorkerError(f"its process got signal {-status} ({signal.strsignal(-status)})")
        raise WorkerError(f"its process ended with status {status}")

    def close(self) -> None:
        if not self.connection.closed:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.communicate()
            self.connection.close()


def train_stacks(
    game: SweptGame,
    stacks: Sequence[StackedRuns],
    gpus: Sequence[str | None],
    watch: Watcher,
    warm: Worker | None = None,
) -> None:
    """Train on one worker for each entry of `gpus`. `warm` serves as the first of them."""
    waiting = deque(stacks)
    workers = {0: warm} if warm else {}
    busy: dict[int, StackedRuns] = {}
    try:
        while waiting or busy:
            for slot, gpu in enumerate(gpus):
                if waiting and slot not in busy:
                    if slot not in workers:
                        workers[slot] = Worker(gpu)
                    busy[slot] = waiting.popleft()
                    workers[slot].send("train", game, busy[slot])
            wait([workers[slot].connection for slot in busy], _POLL_SECONDS)
            ended = []
            for slot in [slot for slot in busy if workers[slot].ready()]:
                ended.append(busy.pop(slot))
                if not _collect(workers[slot], ended[-1]) or not waiting:
                    workers.pop(slot).close()
            watch(list(busy.values()), ended)
    finally:
        for worker in workers.values():
            worker.close()


def _collect(worker: Worker, stack: StackedRuns) -> bool:
    """Take the worker's answer, and return whether it can train another stack."""
    try:
        return bool(worker.receive())
    except WorkerError as error:
        worker.close()  # Its children may still hold the runs' locks.
        record_crash(stack, str(error))
        return False
