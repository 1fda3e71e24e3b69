"""`GameSpec`: a game, with its command line and what a sweep asks of it. Needs no torch."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from compolab.errors import InputError, one_line_errors
from compolab.experiments.sweep.plan import Plan
from games.options import Options
from games.parts.definition import GameDefinition
from games.plugin_flags import flag_names, parse_all_flags


class GameSpec(GameDefinition):
    """A game. Its module keeps it under the name `GAME`. `GameDefinition` has the arguments."""

    def main(self, params: Sequence[str]) -> None:
        """Train one run, as EGG's launchers expect."""
        self.main_many([params])

    def main_many(
        self, list_of_params: Sequence[Sequence[str]], defaults: Mapping[str, Any] | None = None
    ) -> None:
        """Train several runs. Those that differ only in per-run flags share one model."""
        from games.runner.training import train

        train(self, list_of_params, defaults)

    def plan(
        self,
        params: Sequence[str],
        defaults: Mapping[str, Any] | None = None,
        elsewhere: bool = False,
    ) -> Plan:
        """Check a run without training it. A sweep passes the `defaults` that it began with."""
        from games.runner.preparing import plan

        return plan(self, params, defaults, elsewhere)

    def flag_names(self, params: Sequence[str]) -> set[str]:
        """The game's flags, with those of the plugins that `params` names."""
        return flag_names(self.options, params)


def find_game(module: str) -> GameSpec:
    """Import `module`, and return its `GAME`."""
    if str(Path.cwd()) not in sys.path:  # The `compolab` command doesn't put it there.
        sys.path.append(str(Path.cwd()))
    try:
        game = getattr(import_module(module), "GAME", None)
    except ImportError as error:
        raise InputError(f"can't import the game {module}: {error}") from None
    if not isinstance(game, GameSpec):
        raise InputError(f"the module {module} has no GameSpec named GAME")
    return game


def entry_points(package: str, options: type[Options]) -> Callable[[str], Any]:
    """A `__getattr__` for one of our games' packages, which imports its `game` module on use."""

    def load(name: str) -> Any:
        if name == "parse_flags":  # Sweeps use it to answer a bad flag before torch has loaded.
            return partial(parse_all_flags, options, f"python -m {package}")
        if name not in ("GAME", "main", "main_many", "plan", "flag_names"):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        game = import_module(f"{package}.game").GAME
        return game if name == "GAME" else getattr(game, name)

    return load


def run_command(package: str, options: type[Options]) -> None:
    """`python -m PACKAGE`. It answers `--help` and bad flags before it imports the game."""
    with one_line_errors():
        given = parse_all_flags(options, f"python -m {package}", sys.argv[1:])
        # A stored run or checkpoint has its own defaults, which decide what flags go together.
        if not given.keys() & {"out_dir", "preemptable", "load_from_checkpoint"}:
            options.resolve({k: v for k, v in given.items() if hasattr(options, k)})
        game = find_game(package)
    game.main(sys.argv[1:])
