"""The worker process: it imports the game once, then checks and trains runs on request."""

import os
import signal
import sys
import threading
import traceback
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from types import ModuleType

from compolab.errors import InputError
from compolab.experiments.sweep import stock
from compolab.experiments.sweep.grid import as_flags
from compolab.experiments.sweep.layout import own_folders
from compolab.experiments.sweep.manifest import LOG, Run
from compolab.experiments.sweep.stacks import Plan, Stack
from compolab.experiments.sweep.state import forget_crash, is_settled, log


class Server:
    def __init__(self, game: str) -> None:
        self.game = game
        # Installed before the game is imported, for loggers that keep hold of the stream.
        self.stdout = stock.JsonLines(sys.stdout)
        sys.stdout = self.stdout

    def describe(self) -> tuple[bool, int]:
        """Whether the game trains stacks, and how many GPUs it sees."""
        stacks = _trains_stacks(self._module())
        torch = sys.modules.get("torch")
        return stacks, torch.cuda.device_count() if torch else 0

    def check(self, run: Run) -> Plan:
        if _trains_stacks(module := self._module()):
            return Plan(*module.plan(_params(run)))
        stock.check(self.game, run, self.stdout)
        return Plan("", 1)

    def train(self, stack: Stack) -> bool:
        """Returns whether this process may train again. Stock games leave global state behind."""
        first, *others = stack
        log(first, f"# {self.game} {' '.join(as_flags(first.options))} --random_seed={first.seed}")
        with (first.folder / LOG).open("ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        if not _trains_stacks(module := self._module()):
            stock.train(self.game, first, self.stdout)
            return False
        for run in others:
            log(run, f"# Trains in a stack: see {os.path.relpath(first.folder / LOG, run.folder)}")
        for run in stack:
            forget_crash(run)
        try:
            module.main_many([_params(run) for run in stack])
        except SystemExit:
            if not all(map(is_settled, stack)):  # Otherwise it only says that a run turned NaN.
                raise
        return True

    def _module(self) -> ModuleType:
        module = import_module(self.game)
        if not callable(getattr(module, "main", None)):
            raise InputError("it has no main(params)")
        return module


def _trains_stacks(module: ModuleType) -> bool:
    return hasattr(module, "plan") and hasattr(module, "main_many")


def _params(run: Run) -> list[str]:
    paths = own_folders(run) | {"out_dir": str(run.folder)}
    return as_flags({**run.options, "random_seed": run.seed, **paths})


def _reason(error: BaseException) -> str:
    if isinstance(error, SystemExit) and error.__context__:  # It exited because of an error.
        error = error.__context__
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())


def _die_with_parent() -> None:
    """The parent holds our stdin open. When it closes, end this process and its children."""
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def serve(game: str, connection: Connection) -> None:
    _die_with_parent()
    if "SLURM_JOB_ID" in os.environ:
        # Slurm may warn every process of a job. The parent acts on it; dying would be a crash.
        for warning in (signal.SIGTERM, signal.SIGUSR2):
            signal.signal(warning, lambda *_: None)
    server = Server(game)
    while True:
        method, arguments = connection.recv()
        result, reason = None, None
        try:
            result = getattr(server, method)(*arguments)
        except (Exception, SystemExit) as error:
            reason = _reason(error)
            if method == "train" and not isinstance(error, InputError | SystemExit):
                with suppress(OSError):  # The log may be on a full disk.
                    traceback.print_exc()
        connection.send((result, reason))


if __name__ == "__main__":
    serve(sys.argv[1], Connection(int(sys.argv[2])))
