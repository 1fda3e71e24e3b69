"""Checking and recording a game that has no `GameSpec`, such as those of EGG's zoo."""

import io
import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from traceback import walk_stack
from typing import NoReturn

from compolab.errors import InputError
from compolab.experiments.sweep.grid import Values, as_flags, plugins_of
from compolab.experiments.sweep.plan import Defaults, Plan
from compolab.experiments.sweep.run import Stack, SweepRun
from compolab.files.records import path_digest, source_digests
from compolab.files.runs import Record

ATTACH = "games.attach"
"""The module that runs the game of a cell with the switch `attach`."""
_OUTPUTS = ("out_dir", "checkpoint_dir", "tensorboard_dir")


class _JsonLines(io.TextIOWrapper):
    """Takes the place of stdout, and also passes each line that is a JSON object to `on_record`."""

    on_record: Callable[[Record], None] | None = None
    _partial = ""

    def write(self, text: str) -> int:
        super().write(text)
        *lines, self._partial = (self._partial + text).split("\n")
        for line in lines:
            if self.on_record and line.lstrip().startswith("{"):
                with suppress(json.JSONDecodeError):
                    self.on_record(json.loads(line))
        return len(text)


class _Training(BaseException):
    """Ends a check. It is not an Exception, so that the game's own handlers let it pass."""


@dataclass(frozen=True)
class PlainGame:
    name: str
    defaults: Defaults
    attached: bool = False
    """Whether some cell runs it as a script under `games.attach`."""

    def load(self, on_record: Callable[[Record], None] | None = None) -> str | None:
        """Import the game and return its file. Its JSON lines will go to `on_record`."""
        if not isinstance(sys.stdout, _JsonLines):  # First, as the game may keep hold of stdout.
            raw = io.FileIO(1, "w", closefd=False)
            sys.stdout = _JsonLines(raw, "utf-8", "backslashreplace", write_through=True)
        stdout = sys.stdout
        if self.attached:  # Importing a script might train it.
            file = import_module(ATTACH).source_of(self.name)
        else:
            file = import_module(self.name).__file__
        stdout.on_record = on_record
        return file

    def flag_names(self, plugins: Values) -> set[str]:
        return import_module(ATTACH).flag_names(as_flags(plugins)) if self.attached else set()

    def plan(self, run: SweepRun, elsewhere: bool = False) -> Plan:
        """Start the game, and stop it at its first update or its first JSON line."""
        options: Record = {}

        def stop(*_: object) -> NoReturn:
            options.update(_parsed_options())
            raise _Training

        file = self.load(stop)
        with ExitStack() as cleanup, redirect_stderr(io.StringIO()) as stderr, suppress(_Training):
            scratch = dict.fromkeys(run.own_folders(), cleanup.enter_context(TemporaryDirectory()))
            if "torch" in sys.modules:
                from torch.optim.optimizer import register_optimizer_step_pre_hook

                cleanup.enter_context(register_optimizer_step_pre_hook(stop))
            try:
                self._call(run, scratch)
            except SystemExit as error:  # A parser prints what is wrong, and exits.
                message = stderr.getvalue().strip().rpartition("\n")[2]
                raise InputError(message or f"the game exited with {error.code}") from None
        return Plan(options=options, inputs=_sources(file, run) | _named_files(options, run))

    def train(self, stack: Stack) -> None:
        """Train one run, and write its folder from the JSON lines that the game prints."""
        (run,) = stack
        folder, given = run.on_disk, run.options | {"random_seed": run.seed}
        is_first, resumes = True, bool(given.get("preemptable"))

        def add(record: Record) -> None:
            nonlocal is_first, resumes
            if is_first:
                folder.update_config(options=_parsed_options() | given, inputs=_sources(file, run))
                is_first = False
            if resumes and "epoch" in record:  # Only now do we learn where EGG's checkpoint was.
                folder.rewind(record["epoch"] - 1)
                resumes = False
            folder.append(record)

        file = self.load(add)
        run.check_inputs(source_digests(file))
        files = _named_files(run.plan.options, run)
        with folder.locked():
            if run.has_ended():
                return
            config = {"game": self.name, "options": given, "given": sorted(given)}
            folder.start(config, folder.last_epoch() if resumes else 0)
            self._call(run, run.own_folders(), swept=run.folder)
            if not folder.lines():
                raise InputError("the game printed no JSON lines: use ConsoleLogger(as_json=True)")
            # A file that changed during the run is one of its outputs.
            unchanged = dict(sorted(files.items() & _named_files(run.plan.options, run).items()))
            folder.update_config(inputs=folder.config().get("inputs", {}) | unchanged)
            folder.end_from_log(int(given.get("n_epochs", 0)))

    def _call(self, run: SweepRun, folders: dict[str, str], swept: Path | None = None) -> None:
        for folder in folders.values():
            Path(folder).mkdir(parents=True, exist_ok=True)
        options = run.options | folders | {"random_seed": run.seed}
        if not isinstance(attach := options.pop("attach", False), bool):
            raise InputError(f"--attach is a switch, and takes no value such as {attach}")
        if attach:  # A sweep stored in format 2 keeps its old default.
            options.setdefault("noise_eos", self.defaults.get("", {}).get("noise_eos", False))
        sys.argv = [self.name, *as_flags(options)]  # `egg.core.init` reads these by default.
        if attach:
            import_module(ATTACH).main(sys.argv, swept=swept)
            return
        if callbacks := sys.modules.get("egg.core.callbacks"):
            # EGG can't load its own checkpoints until torch is told that their class is safe.
            sys.modules["torch"].serialization.add_safe_globals([callbacks.Checkpoint])
        try:
            import_module(self.name).main(sys.argv[1:])
        except SystemExit as stopped:
            if stopped.code:
                raise


def _parsed_options() -> Record:
    """The running game's options, with their defaults: the argparse results that it holds."""
    options: Record = {}
    for frame, _ in walk_stack(None):
        if frame.f_code is PlainGame._call.__code__:
            break
        for value in list(frame.f_locals.values()):
            if type(value) is Namespace:
                options |= vars(value)
    return json.loads(json.dumps(options, default=str, skipkeys=True))


def _sources(game_file: str | None, run: SweepRun) -> dict[str, str]:
    names = ",".join(map(str, plugins_of(run.options).values())).split(",")
    modules = (sys.modules.get(name.partition(":")[0]) for name in names if ":" in name)
    return source_digests(game_file, *(module.__file__ for module in modules if module))


def _named_files(parsed: Record, run: SweepRun) -> dict[str, str]:
    """A digest of each file or folder that an option names, unless the sweep works inside it."""
    digests = {}
    for name, value in (parsed | run.options).items():
        if isinstance(value, str) and name not in _OUTPUTS and os.path.lexists(value):
            path = Path(value).resolve()
            is_around = any(x.resolve().is_relative_to(path) for x in (Path.cwd(), run.folder))
            if (path.is_file() or path.is_dir()) and not is_around:
                with suppress(OSError):
                    digests[name] = path_digest(path)
    return digests
