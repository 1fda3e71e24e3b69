"""Checking and recording a game that has only `main(params)`, as EGG's own games do."""

import argparse
import io
import json
import math
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn, TextIO
from unittest.mock import patch

from compolab.errors import InputError
from compolab.experiments.sweep.grid import as_flags
from compolab.experiments.sweep.manifest import Run
from compolab.experiments.sweep.state import is_settled, last_epoch
from compolab.files import strict_json, write_json
from compolab.runs import CONFIG, FORMAT_VERSION, METRICS, RunFolder

Record = dict[str, Any]


class JsonLines(io.TextIOBase):
    """Stands in for stdout, and hands each line that is a JSON object to `on_record`."""

    encoding = "utf-8"

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self.on_record: Callable[[Record], None] = lambda record: None
        self._partial = ""

    def write(self, text: str) -> int:
        self.stream.write(text)
        *lines, self._partial = (self._partial + text).split("\n")
        for line in lines:
            if line.lstrip().startswith("{"):
                with suppress(json.JSONDecodeError):
                    self.on_record(json.loads(line))
        return len(text)

    def flush(self) -> None:
        self.stream.flush()

    def fileno(self) -> int:
        return self.stream.fileno()


class _Training(BaseException):
    """Ends a check. It is no Exception, so that the game's own handlers let it pass."""


def check(game: str, run: Run, stdout: JsonLines) -> None:
    """Start the game, and stop it at its first update or its first JSON line."""
    if run.options.get("preemptable"):
        raise InputError("leave out --preemptable: a sweep starts a stopped run of this game anew")

    def stop(*_: object) -> NoReturn:
        raise _Training

    def refuse(_parser: object, message: str) -> NoReturn:
        raise InputError(message)

    stdout.on_record = stop
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        stack.enter_context(patch.object(argparse.ArgumentParser, "error", refuse))
        if "torch" in sys.modules:
            from torch.optim.optimizer import register_optimizer_step_pre_hook

            stack.enter_context(register_optimizer_step_pre_hook(stop))
        with suppress(_Training):
            _call(game, run, lambda _: scratch)


def train(game: str, run: Run, stdout: JsonLines) -> None:
    """Train from the start, and write the run's folder on the game's behalf."""
    folder = RunFolder(run.folder)
    with folder.locked():
        if is_settled(run):
            return
        folder.set_status("unfinished")
        options = run.options | {"random_seed": run.seed}
        config = {"format_version": FORMAT_VERSION, "game": game, "options": options}
        write_json(run.folder / CONFIG, config)
        losses = []
        with (run.folder / METRICS).open("w", encoding="utf-8") as metrics:

            def keep(record: Record) -> None:
                print(strict_json(record), file=metrics, flush=True)
                losses.append(record.get("loss"))

            stdout.on_record = keep
            _call(game, run, lambda root: Path(root, *run.folder.parts[-2:]))

        if not losses:
            raise InputError("it printed no JSON lines: use ConsoleLogger(as_json=True)")
        numbers = [loss for loss in losses if isinstance(loss, int | float)]
        epoch = last_epoch(run)
        if numbers and not math.isfinite(numbers[-1]):
            folder.set_status("failed", epoch=epoch, reason=f"the loss is {numbers[-1]}")
        else:
            folder.set_status("finished", epoch=epoch, n_epochs=options.get("n_epochs", epoch))


def _call(game: str, run: Run, own_folder: Callable[[str], Path]) -> None:
    options = run.options | {"random_seed": run.seed}
    if options.get("tensorboard"):
        options.setdefault("tensorboard_dir", "runs")
    for name in options.keys() & {"checkpoint_dir", "tensorboard_dir"}:
        options[name] = str(own_folder(str(options[name])))  # Or runs overwrite each other.
    sys.argv = [game, *as_flags(options)]  # `egg.core.init` reads these unless given `params`.
    try:
        import_module(game).main(sys.argv[1:])
    except SystemExit as stopped:
        if stopped.code:
            raise
