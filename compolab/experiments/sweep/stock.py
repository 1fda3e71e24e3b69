"""Checking and recording a game without a `GameSpec`, such as those of EGG's zoo."""

import argparse
import io
import json
import math
import sys
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn, TextIO
from unittest.mock import patch

from compolab.errors import InputError
from compolab.experiments.sweep.game import ATTACH
from compolab.experiments.sweep.grid import Values, as_flags
from compolab.experiments.sweep.layout import own_folders
from compolab.experiments.sweep.manifest import SweepRun
from compolab.experiments.sweep.state import is_settled, last_epoch
from compolab.files.migrations import FORMAT_VERSION
from compolab.files.runs import CONFIG, METRICS, RunFolder
from compolab.files.writing import strict_json, write_json, write_json_lines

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


class _MetricsLog:
    """A run's metrics.jsonl. The first epoch that a resumed game prints shows what it repeats."""

    def __init__(self, folder: RunFolder, resumes: bool) -> None:
        self.loss = 0.0
        self._path = folder.path / METRICS
        self._earlier = [line for line in folder.lines() if "epoch" in line] if resumes else []
        write_json_lines(self._path, self._earlier)

    def add(self, record: Record) -> None:
        if self._earlier and "epoch" in record:
            kept = [line for line in self._earlier if line["epoch"] < record["epoch"]]
            write_json_lines(self._path, kept)
            self._earlier = []
        with self._path.open("a") as file:
            print(strict_json(record), file=file)
        if isinstance(record.get("loss"), float):
            self.loss = record["loss"]


class _Training(BaseException):
    """Ends a check. It is no Exception, so that the game's own handlers let it pass."""


def check(game: str, run: SweepRun, stdout: JsonLines) -> None:
    """Start the game, and stop it at its first update or its first JSON line."""

    def stop(*_: object) -> NoReturn:
        raise _Training

    def refuse(_parser: object, message: str) -> NoReturn:
        raise InputError(message)

    stdout.on_record = stop
    with ExitStack() as stack:
        scratch = dict.fromkeys(own_folders(run), stack.enter_context(TemporaryDirectory()))
        stack.enter_context(redirect_stderr(io.StringIO()))
        stack.enter_context(patch.object(argparse.ArgumentParser, "error", refuse))
        if "torch" in sys.modules:
            from torch.optim.optimizer import register_optimizer_step_pre_hook

            stack.enter_context(register_optimizer_step_pre_hook(stop))
        with suppress(_Training):
            _call(game, run.options | {"random_seed": run.seed}, scratch)


def train(
    game: str, run: SweepRun, stdout: JsonLines, parsed: Record | None = None, **records: object
) -> None:
    """Train, and write the run's folder on the game's behalf.

    `parsed` fills with the game's resolved options as it runs. They and `records` join its config.
    """
    folder = RunFolder(run.folder)
    with folder.locked():
        if is_settled(run):
            return
        folder.set_status("unfinished")
        options = run.options | {"random_seed": run.seed}
        config = {"format_version": FORMAT_VERSION, "game": game, "options": options}
        config |= {"given": sorted(options), **records}
        write_json(run.folder / CONFIG, config)
        log = _MetricsLog(folder, resumes=bool(options.get("preemptable")))
        stdout.on_record = log.add
        _call(game, options, own_folders(run), run.folder)
        # An attached game has added what describes its language.
        write_json(run.folder / CONFIG, folder.config() | {"options": (parsed or {}) | options})

        if not folder.lines():
            raise InputError("it printed no JSON lines: use ConsoleLogger(as_json=True)")
        epoch = last_epoch(run)
        if not math.isfinite(log.loss):
            folder.set_status("failed", epoch=epoch, reason=f"the loss is {log.loss}")
        else:
            folder.set_status("finished", epoch=epoch, n_epochs=options.get("n_epochs", epoch))


def _call(game: str, options: Values, folders: dict[str, str], home: Path | None = None) -> None:
    for folder in folders.values():
        Path(folder).mkdir(parents=True, exist_ok=True)
    # `egg.core.init` reads these unless given `params`.
    sys.argv = [game, *as_flags(options | folders | {"attach": False})]
    if not isinstance(attach := options.get("attach", False), bool):
        raise InputError(f"--attach is a switch, and takes no value such as {attach}")
    if attach:
        import_module(ATTACH).main(sys.argv, swept=home)
        return
    if callbacks := sys.modules.get("egg.core.callbacks"):
        # EGG can't load its own checkpoints until torch is told that their class is safe.
        sys.modules["torch"].serialization.add_safe_globals([callbacks.Checkpoint])
    try:
        import_module(game).main(sys.argv[1:])
    except SystemExit as stopped:
        if stopped.code:
            raise
