"""Which game a sweep trains, and what the sweep holds it to."""

import io
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from compolab.errors import InputError
from compolab.experiments.sweep.grid import Values, as_flags

ATTACH = "games.attach"
"""What runs the game of a cell that has the switch `attach`."""


@dataclass(frozen=True)
class SweptGame:
    """Travels to the workers with each request."""

    name: str
    defaults: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The manifest's."""
    on_cluster: bool = False
    attached: bool = False
    """Whether it runs as a script under `games.attach`, so that importing it might train it."""
    path: tuple[str, ...] = field(default_factory=lambda: tuple(sys.path))
    """A notebook may have added the game's folder to its own path."""


def module_name(game: str) -> str:
    """NAME is short for games.NAME, unless the user has a module of that name."""
    if "/" in game or game.endswith(".py"):
        module = game.removesuffix(".py").strip("./").replace("/", ".")
        raise InputError(f"GAME is a module's name, such as {module}, not a path")
    if game not in packaged_games():
        return game
    own = PathFinder.find_spec(game, [str(Path.cwd()), *sys.path])
    return game if own and own.origin else f"games.{game}"


def packaged_games() -> list[str]:
    """Found on disk, since importing them would load torch."""
    package = find_spec("games")
    folders = (package.submodule_search_locations if package else None) or []
    return sorted(main.parent.name for f in folders for main in Path(f).glob("*/__main__.py"))


def check_flags(module: str, cells: Iterable[Values]) -> None:
    """Our games can refuse a mistyped flag or a value out of range without loading torch."""
    if parse := _quick_parser(module):
        given = {(name, repr(value)): {name: value} for c in cells for name, value in c.items()}
        for option in given.values():
            try:
                parse(as_flags(option))
            except InputError as error:
                raise InputError(f"{shlex.join([module, *as_flags(option)])}: {error}") from None


def game_help(module: str, attached: bool = False) -> str:
    """What the game's own `--help` prints."""
    if parse := _quick_parser(module):
        with redirect_stdout(io.StringIO()) as text, suppress(SystemExit):
            parse(["--help"])
        return text.getvalue()
    call = "m = importlib.import_module(sys.argv.pop(0)); getattr(m, 'GAME', m).main(['--help'])"
    script = f"import importlib, sys; sys.argv[0] = sys.argv[1]; {call}"
    env = os.environ | {"COLUMNS": str(shutil.get_terminal_size().columns)}
    command = [sys.executable, *(["-m", ATTACH] if attached else ["-c", script]), module, "--help"]
    answer = subprocess.run(command, capture_output=True, text=True, env=env)
    if not answer.returncode:
        return answer.stdout
    reason = answer.stderr.strip().rpartition("\n")[2]
    raise InputError(f"can't load the game {module}: {reason}")


def _quick_parser(module: str) -> Callable[[list[str]], object] | None:
    is_ours = module in (f"games.{name}" for name in packaged_games())
    return getattr(import_module(module), "parse_flags", None) if is_ours else None
