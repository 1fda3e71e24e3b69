"""Checking and recording a game that has no `GameSpec`, such as those of EGG's zoo."""

import io
import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from traceback import walk_stack
from typing import Any, NoReturn, TextIO

from compolab.errors import InputError
from compolab.experiments.sweep.game import ATTACH, SweptGame
from compolab.experiments.sweep.grid import as_flags, plugins_of
from compolab.experiments.sweep.plan import Plan
from compolab.experiments.sweep.run import SweepRun
from compolab.files.records import path_digest, source_digests
from compolab.files.runs import Record

_OUTPUTS = ("out_dir", "checkpoint_dir", "tensorboard_dir")


class JsonLines(io.TextIOBase):
    """Takes the place of stdout, and passes each line that is a JSON object to `on_record`."""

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


def watch_stdout() -> JsonLines:
    """Call this before the game is imported, as its loggers may keep hold of the stream."""
    if not isinstance(sys.stdout, JsonLines):
        sys.stdout = JsonLines(sys.stdout)
    return sys.stdout


class _Training(BaseException):
    """Ends a check. It is not an Exception, so that the game's own handlers let it pass."""


def plan(game: SweptGame, run: SweepRun) -> Plan:
    """Start the game, and stop it at its first update or its first JSON line."""
    options: Record = {}

    def stop(*_: object) -> NoReturn:
        options.update(_parsed_options())
        raise _Training

    watch_stdout().on_record = stop
    with ExitStack() as cleanup, redirect_stderr(io.StringIO()) as stderr, suppress(_Training):
        scratch = dict.fromkeys(run.own_folders(), cleanup.enter_context(TemporaryDirectory()))
        if "torch" in sys.modules:
            from torch.optim.optimizer import register_optimizer_step_pre_hook

            cleanup.enter_context(register_optimizer_step_pre_hook(stop))
        try:
            _call(game, run, scratch)
        except SystemExit as error:  # A parser prints what is wrong, and exits.
            message = stderr.getvalue().strip().rpartition("\n")[2]
            raise InputError(message or f"the game exited with {error.code}") from None
    inputs = _sources(game, run) | _named_files(options | run.options, run)
    return Plan(options=options, inputs=inputs)


def train(game: SweptGame, run: SweepRun) -> None:
    """Train, and write the run's folder from the JSON lines that the game prints."""
    folder, given = run.on_disk, run.options | {"random_seed": run.seed}
    files = _named_files(run.plan.options | run.options, run)
    config = {"game": game.name, "options": given, "given": sorted(given)}
    is_first, resumes = True, bool(given.get("preemptable"))

    def add(record: Record) -> None:
        nonlocal is_first, resumes
        if is_first:
            folder.update_config(options=_parsed_options() | given, inputs=_sources(game, run))
            is_first = False
        if resumes and "epoch" in record:  # Only now do we learn where EGG's checkpoint was.
            folder.rewind(record["epoch"] - 1)
            resumes = False
        folder.append(record)

    with folder.locked():
        if run.has_ended():
            return
        folder.start(config, folder.last_epoch() if resumes else 0)
        watch_stdout().on_record = add
        _call(game, run, run.own_folders(), swept=run.folder)
        if not folder.lines():
            raise InputError("it printed no JSON lines: use ConsoleLogger(as_json=True)")
        # A file that changed during the run is one of its outputs.
        unchanged = files.items() & _named_files(run.plan.options | run.options, run).items()
        folder.update_config(inputs=folder.config().get("inputs", {}) | dict(sorted(unchanged)))
        folder.end_from_log(int(given.get("n_epochs", 0)))


def _call(
    game: SweptGame, run: SweepRun, folders: dict[str, str], swept: Path | None = None
) -> None:
    for folder in folders.values():
        Path(folder).mkdir(parents=True, exist_ok=True)
    options = run.options | folders | {"random_seed": run.seed}
    if not isinstance(attach := options.pop("attach", False), bool):
        raise InputError(f"--attach is a switch, and takes no value such as {attach}")
    defaults = game.attach_defaults if attach else {}
    sys.argv = [game.name, *as_flags(defaults | options)]  # `egg.core.init` reads these by default.
    if attach:
        import_module(ATTACH).main(sys.argv, swept=swept)
        return
    if callbacks := sys.modules.get("egg.core.callbacks"):
        # EGG can't load its own checkpoints until torch is told that their class is safe.
        sys.modules["torch"].serialization.add_safe_globals([callbacks.Checkpoint])
    try:
        import_module(game.name).main(sys.argv[1:])
    except SystemExit as stopped:
        if stopped.code:
            raise


def _parsed_options() -> Record:
    """The running game's options, with their defaults: the argparse results that it holds."""
    options: Record = {}
    for frame, _ in walk_stack(None):
        if frame.f_globals is globals() and frame.f_code.co_name == _call.__name__:
            break
        for value in list(frame.f_locals.values()):
            if type(value) is Namespace:
                options |= {name: _as_json(item) for name, item in vars(value).items()}
    return options


def _as_json(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    return value if isinstance(value, int | float | str | None) else str(value)


def _sources(game: SweptGame, run: SweepRun) -> dict[str, str]:
    names = ",".join(map(str, plugins_of(run.options).values())).split(",")
    modules = (sys.modules.get(name.partition(":")[0]) for name in names if ":" in name)
    return source_digests(game.file(), *(module.__file__ for module in modules if module))


def _named_files(options: Record, run: SweepRun) -> dict[str, str]:
    """A digest of each file or folder that an option names, unless the sweep works inside it."""
    digests = {}
    for name, value in options.items():
        if isinstance(value, str) and name not in _OUTPUTS and os.path.lexists(value):
            path = Path(value).resolve()
            is_around = any(x.resolve().is_relative_to(path) for x in (Path.cwd(), run.folder))
            if (path.is_file() or path.is_dir()) and not is_around:
                with suppress(OSError):
                    digests[name] = path_digest(path)
    return digests
