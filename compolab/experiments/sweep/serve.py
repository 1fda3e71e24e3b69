"""The worker process: it imports the game once, then checks and trains runs on request."""

import os
import re
import signal
import sys
import threading
import traceback
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from compolab.errors import InputError
from compolab.experiments.sweep import stock, watching
from compolab.experiments.sweep.game import ATTACH, SweptGame
from compolab.experiments.sweep.grid import Value, Values, as_flags
from compolab.experiments.sweep.layout import own_folders
from compolab.experiments.sweep.manifest import LOG, StackedRuns, SweepRun
from compolab.experiments.sweep.stacks import Plan
from compolab.experiments.sweep.state import forget_crash, is_settled, log
from compolab.files.records import input_name, path_digest, source_digest, versions

# How argparse and click refuse a value for a switch.
_NO_VALUE = re.compile("ignored explicit argument 'false'|does not take a value")


class Server:
    def __init__(self) -> None:
        # Installed before the game is imported, for loggers that keep hold of the stream.
        self.stdout = stock.JsonLines(sys.stdout)
        sys.stdout = self.stdout

    def describe(self, game: SweptGame) -> tuple[bool, int]:
        """Whether the game trains stacks, and how many GPUs it sees."""
        stacks = _spec(game) is not None
        torch = sys.modules.get("torch")
        return stacks, torch.cuda.device_count() if torch else 0

    def spellings(self, game: SweptGame, name: str, cell: Values) -> dict[bool, Value]:
        """What stands for false and for true in this option, where it isn't False and True."""
        others = {other: value for other, value in cell.items() if other != name}
        default = self._try(game, others)[0].get(name)
        if _spec(game):
            return {} if default is False else {False: "false"}
        if _NO_VALUE.search(self._try(game, {name: "false"} | others)[1]):
            return {}
        return {True: "true"} if default is False else {False: "false", True: "true"}

    def _try(self, game: SweptGame, options: Values) -> tuple[dict[str, Any], str]:
        """The resolved options, or else the error, which the check proper will report."""
        try:
            with TemporaryDirectory() as empty:
                return self._plan(game, SweepRun(Path(empty), options, 0))[1], ""
        except (Exception, SystemExit) as error:
            return {}, _reason(error)

    def check(self, game: SweptGame, run: SweepRun) -> Plan:
        plan, options = self._plan(game, run)
        for name, value in run.options.items():
            if (value is False or value == "false") and options.get(name) is True:
                raise InputError(f"false leaves --{name} on: the game has no way to be told so")
        return plan

    def _plan(self, game: SweptGame, run: SweepRun) -> tuple[Plan, dict[str, Any]]:
        """The game's answer, and the options that it resolved."""
        if not (spec := _spec(game)):
            with watching.parsed_options() as options, watching.paths_read() as read:
                stock.check(game.name, run, self.stdout)
            files = watching.input_files(options | run.options, read)
            return Plan(inputs=_stock_inputs(game, files), files=files), options
        answer = spec.plan(_params(run), game.defaults.get(run.preset), elsewhere=game.on_cluster)
        # One call of `main_many` takes one set of defaults.
        key = f"{run.preset} {answer.key}"
        plan = Plan(
            key, answer.size, answer.member, answer.defaults, answer.outdated, answer.inputs
        )
        return plan, answer.options

    def train(self, game: SweptGame, stack: StackedRuns) -> bool:
        """Returns whether this process may train again. Stock games leave global state behind."""
        first, *others = stack
        log(first, f"# {game.name} {' '.join(as_flags(first.options))} --random_seed={first.seed}")
        with (first.folder / LOG).open("ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        if not (spec := _spec(game)):
            _check_unedited(first, inputs := _stock_inputs(game, first.files))
            with watching.parsed_options() as parsed:
                stock.train(
                    game.name, first, self.stdout, parsed, inputs=inputs, versions=versions()
                )
            return False
        for run in others:
            log(run, f"# Trains in a stack: see {os.path.relpath(first.folder / LOG, run.folder)}")
        for run in stack:
            forget_crash(run)
        _check_unedited(first, self._plan(game, first)[0].inputs)
        try:
            spec.main_many([_params(run) for run in stack], game.defaults.get(first.preset))
        except SystemExit:
            if not all(map(is_settled, stack)):  # Otherwise it only says that a run turned NaN.
                raise
        return True


def _check_unedited(run: SweepRun, inputs: dict[str, str]) -> None:
    """Files can be edited while a stack waits for its turn."""
    if changed := [key for key, digest in run.inputs.items() if inputs.get(key, digest) != digest]:
        name = input_name(changed[0], run.options)
        raise InputError(f"{name} changed while the sweep was running: start the sweep again")


def _source(game: SweptGame) -> dict[str, str]:
    """Load the game, and take its source's digest while the files are those that were loaded."""
    sys.path += [entry for entry in game.path if entry not in sys.path]
    if game.attached:
        return source_digest(import_module(ATTACH).source_of(game.name))
    return source_digest(import_module(game.name).__file__)


def _spec(game: SweptGame) -> Any:
    """The module's `GameSpec`, or None for a stock game."""
    _source(game)
    if game.attached:
        return None
    module = import_module(game.name)
    if hasattr(spec := getattr(module, "GAME", None), "plan"):
        return spec
    if not callable(getattr(module, "main", None)):
        raise InputError("it has no GameSpec named GAME, and no main(params): try --attach")
    return None


def _stock_inputs(game: SweptGame, files: dict[str, str]) -> dict[str, str]:
    digests = {name: path_digest(Path(path)) for name, path in files.items()}
    return _source(game) | digests


def _params(run: SweepRun) -> list[str]:
    # The sweep has compared the inputs with those that the user accepted.
    own: Values = {"random_seed": run.seed, "out_dir": str(run.folder), "accept_changes": True}
    return as_flags({**run.options, **own_folders(run), **own})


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


def serve(connection: Connection) -> None:
    _die_with_parent()
    if "SLURM_JOB_ID" in os.environ:
        # Slurm may warn every process of a job. The parent acts on it; dying would be a crash.
        for warning in (signal.SIGTERM, signal.SIGUSR2):
            signal.signal(warning, lambda *_: None)
    server = Server()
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
    serve(Connection(int(sys.argv[1])))
