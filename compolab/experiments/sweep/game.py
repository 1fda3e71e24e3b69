"""Finding the game that a sweep trains."""

import os
import shlex
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from compolab.errors import InputError
from compolab.experiments.sweep.grid import Values, as_flags, plugins_of

ATTACH = "games.attach"
"""The module that runs the game of a cell with the switch `attach`."""


def search_path() -> list[str]:
    """Where games and plugins are found. A notebook may have added their folder to its path."""
    extra = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return list(dict.fromkeys([str(Path.cwd()), *sys.path, *extra]))


@dataclass(frozen=True)
class SweptGame:
    """What a worker needs to know of the game, beside the flags of a run."""

    name: str
    attached: bool = False
    """Whether some cell runs it as a script under `games.attach`."""
    on_cluster: bool = False
    defaults: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Those that the sweep began with, by preset."""
    attach_defaults: Values = field(default_factory=dict)
    """Those of `games.attach` that the sweep's earlier runs had."""
    path: list[str] = field(default_factory=search_path)

    def file(self) -> str | None:
        if self.attached:  # Importing a script might train it.
            return import_module(ATTACH).source_of(self.name)
        return import_module(self.name).__file__

    def spec(self) -> Any:
        """Import the game, and return its `GameSpec`, or None if it has only `main(params)`."""
        self.file()
        if self.attached:
            return None
        module = import_module(self.name)
        if hasattr(spec := getattr(module, "GAME", None), "plan"):
            return spec
        if not callable(getattr(module, "main", None)):
            raise InputError("it has no GameSpec named GAME, and no main(params): try --attach")
        return None


def module_name(game: str) -> str:
    """NAME is short for games.NAME, unless the user has a module of that name."""
    if "/" in game or game.endswith(".py"):
        module = game.removesuffix(".py").strip("./").replace("/", ".")
        raise InputError(f"GAME is a module's name, such as {module}, not a path")
    if game not in packaged_games():
        return game
    own = PathFinder.find_spec(game, search_path())
    return game if own and own.origin else f"games.{game}"


def packaged_games() -> list[str]:
    """Found on disk, since importing them would load torch."""
    package = find_spec("games")
    folders = (package.submodule_search_locations if package else None) or []
    return sorted(main.parent.name for f in folders for main in Path(f).glob("*/__main__.py"))


def check_flags(module: str, cells: Iterable[Values]) -> None:
    """Our games refuse a mistyped flag at once, without torch. Plugins' flags need a worker."""
    if not _is_packaged(module):
        return
    options = ({k: v} for cell in cells if not plugins_of(cell) for k, v in cell.items())
    for flags in dict.fromkeys(tuple(as_flags(option)) for option in options):
        try:
            import_module(module).parse_flags(flags)
        except InputError as error:
            raise InputError(f"{shlex.join([module, *flags])}: {error}") from None


def print_game_help(game: SweptGame, flags: Sequence[str]) -> None:
    sys.path[:] = game.path
    sys.argv = [game.name, *flags, "--help"]  # `egg.core.init` reads these by default.
    try:
        with suppress(SystemExit):
            if game.attached:
                import_module(ATTACH).main(sys.argv)
            elif _is_packaged(game.name):
                import_module(game.name).parse_flags(sys.argv[1:])
            else:
                (game.spec() or import_module(game.name)).main(sys.argv[1:])
    except ImportError as error:
        raise InputError(f"can't load the game {game.name}: {error}") from None


def _is_packaged(module: str) -> bool:
    return module in (f"games.{name}" for name in packaged_games())
