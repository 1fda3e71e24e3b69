"""How a game declares itself. Needs no torch."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from compolab.errors import InputError, one_line_errors
from games.flags import declared_flags, parse_flags
from games.options import Options

if TYPE_CHECKING:
    from torch import nn
    from torch.optim import Optimizer

    from compolab.engine import Callback
    from games.parts.data import Data
    from games.parts.setup import Setup
    from games.parts.tasks import Task
    from games.runner.preparing import Plan

Defaults = Mapping[str, Any] | None


@dataclass(frozen=True, eq=False)
class GameSpec:
    """A game, as the builders of its parts. Its module keeps it under the name `GAME`.

    Args:
        options: Its flags and presets.
        data: `(options) ->` its objects and their meanings.
        build: `(options, setup) ->` an EGG game, without plugins.
        task: `(options) ->` what its batches hold. By default, attributes to name.
        optimizer: `(options, parameters) ->` a torch optimiser. By default, as the flags say.
        scheduler: `(options, optimizer) ->` a torch scheduler, which steps after each epoch.
        callbacks: `(options, game) ->` more EGG callbacks.
        headline: The metrics that displays and reports lead with. The first is its accuracy.
        stack_size: `(data) ->` the number of runs past which a stack gets no cheaper on a CPU.
        name: What its runs are stored under. By default, the name of `build`'s module.
    """

    options: type[Options]
    data: Callable[[Any], Data]
    build: Callable[[Any, Setup], nn.Module]
    task: Callable[[Any], Task] | None = None
    optimizer: Callable[[Any, list[nn.Parameter]], Optimizer] | None = None
    scheduler: Callable[[Any, Optimizer], Any] | None = None
    callbacks: Callable[[Any, Any], list[Callback]] = lambda options, game: []
    headline: tuple[str, ...] = ("acc", "topsim")
    stack_size: Callable[[Data], int] = lambda data: 16
    name: str = ""

    def __post_init__(self) -> None:
        options, title = self.options, self.options.__name__
        if "__dataclass_fields__" not in vars(options):
            raise InputError(f"{title} needs the decorator @dataclass(frozen=True, kw_only=True)")
        flags = {name for group in declared_flags(options).values() for name in group}
        if plain := [field.name for field in fields(options) if field.name not in flags]:
            raise InputError(f"{title}.{plain[0]} must be a flag(...)")
        for preset, values in options.PRESETS.items():
            if unknown := values.keys() - flags:
                raise InputError(f"the preset {preset} sets {min(unknown)}, which is not a flag")
        object.__setattr__(self, "name", self.name or _module_name(self.build.__module__))

    def main(self, params: Sequence[str]) -> None:
        """Train one run, as EGG's launchers expect."""
        self.main_many([params])

    def main_many(self, list_of_params: Sequence[Sequence[str]], defaults: Defaults = None) -> None:
        """Train several runs. Those that differ only in per-run flags share one model."""
        from games.runner.training import train

        train(self, list_of_params, defaults)

    def plan(
        self, params: Sequence[str], defaults: Defaults = None, elsewhere: bool = False
    ) -> Plan:
        """Check a run without training it. Sweeps ask this, and pass the defaults they keep."""
        from games.runner.preparing import plan

        return plan(self, params, defaults, elsewhere)


def find_game(module: str) -> GameSpec:
    """Import `module`, and return its `GAME`."""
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
            return partial(parse_flags, options, f"python -m {package}")
        if name not in ("GAME", "main", "main_many", "plan"):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        game = import_module(f"{package}.game").GAME
        return game if name == "GAME" else getattr(game, name)

    return load


def run_command(package: str, options: type[Options]) -> None:
    """`python -m PACKAGE`. It answers `--help` and bad flags before it imports the game."""
    with one_line_errors():
        given = parse_flags(options, f"python -m {package}", sys.argv[1:])
        # A folder that holds a run has its own defaults, which decide what flags go together.
        if not given.keys() & {"out_dir", "preemptable"}:
            options.resolve(given)
        game = find_game(package)
    game.main(sys.argv[1:])


def _module_name(module: str) -> str:
    """A script's runs get the name that the script has when it is imported."""
    main = sys.modules.get(module)
    if module != "__main__" or main is None:
        return module
    spec = getattr(main, "__spec__", None)
    return spec.name if spec else Path(getattr(main, "__file__", module)).stem
