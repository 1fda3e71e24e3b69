"""A process that checks and trains runs. It ends with the sweep, and so do its children."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

from compolab.errors import InputError

POLL_SECONDS = 1.0


class WorkerError(Exception):
    """The game raised an error, or its process died."""


class Worker:
    """A pool of one process, because a process that dies breaks its whole pool.

    The first task starts the process, and so does the first task after `close`. Until it trains
    it shares our stderr, so that preparing a data set shows its progress.
    """

    task: Future
    _process: Any

    def __init__(self, gpu: str | None = None) -> None:
        self._pool: Any = None
        self._env = {
            "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1"),
            "PYTHONUNBUFFERED": "1",
            "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # loky would take a loaded data set for a leak.
        } | ({} if gpu is None else {"CUDA_VISIBLE_DEVICES": gpu})

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        self.start(function, *arguments)
        return self.result()

    def start(self, function: Callable[..., Any], *arguments: object) -> None:
        if not self._pool:
            import loky

            self._pool = loky.ProcessPoolExecutor(
                1, initializer=_set_up, initargs=(os.getpid(),), env=self._env
            )
            others = multiprocessing.active_children()
            self.task = self._pool.submit(os.getpid)
            self._process = next(p for p in multiprocessing.active_children() if p not in others)
        with suppress(BrokenExecutor):  # `result` reports the death.
            self.task = self._pool.submit(_run, function, *arguments)

    def is_done(self) -> bool:
        # loky misses a death while the dead process's children keep its pipes open.
        return self.task.done() or not self._process.is_alive()

    def result(self) -> Any:
        while not self.is_done():
            wait([self.task], POLL_SECONDS)
        if self._process.is_alive():
            with suppress(BrokenExecutor):
                return self.task.result()
        self.close()
        status = self._process.exitcode or 0
        end = (
            f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"status {status}"
        )
        raise WorkerError(f"the game's process ended with {end}")

    def close(self) -> None:
        if self._pool:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._pool.shutdown(kill_workers=True)
            self._pool = None


def visible_gpus() -> list[str]:
    """Call this in a worker that has loaded the game. A game without torch uses no GPU."""
    count = sys.modules["torch"].cuda.device_count() if "torch" in sys.modules else 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else list(map(str, range(count)))


def _run(function: Callable[..., Any], *arguments: object) -> Any:
    """Errors go back as one line: the sweep's process may not be able to import their classes."""
    try:
        return function(*arguments)
    except (Exception, SystemExit) as error:
        cause = (error.__context__ or error) if isinstance(error, SystemExit) else error
        text = str(cause) if isinstance(cause, InputError) else f"{type(cause).__name__}: {cause}"
        raise WorkerError(" ".join(text.split())) from None


def _set_up(parent: int) -> None:
    os.setsid()  # Ctrl-C then reaches only the sweep, and one signal ends all of our children.
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    sys.path.insert(0, str(Path.cwd()))  # Games and plugins may lie in the current folder.
    multiprocessing.set_start_method(None, force=True)  # torch's data loaders can't use loky's.
    for stream in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    # In a job of several tasks, these would make each run wait for the others.
    for name in ("SLURM_NTASKS", "SLURM_STEP_NUM_TASKS", "WORLD_SIZE"):
        os.environ.pop(name, None)
    if "SLURM_JOB_ID" in os.environ:
        # Slurm may warn every process of a job. Our parent acts on that, so we must not die of it.
        for warning in (signal.SIGTERM, signal.SIGUSR2):
            signal.signal(warning, lambda *_: None)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.1)
    os.killpg(0, signal.SIGKILL)
