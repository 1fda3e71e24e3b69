"""What a game declares about itself. Needs no torch."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from compolab.errors import InputError
from games.flags import declared_flags
from games.options import Options

if TYPE_CHECKING:
    from torch import nn
    from torch.optim import Optimizer

    from compolab.engine import Callback
    from games.parts.data import Data
    from games.parts.setup import Setup
    from games.parts.tasks import Task


@dataclass(frozen=True, eq=False)
class GameDefinition:
    """The functions that build a game's parts. `GameSpec` adds the ways to run it.

    Args:
        options: Its flags and presets.
        data: `(options) ->` its objects and their meanings.
        build: `(options, setup) ->` an EGG game, without plugins.
        task: `(options) ->` what its batches hold. By default, attributes to name.
        optimizer: `(options, parameters) ->` a torch optimiser. By default, as the flags say.
        scheduler: `(options, optimizer) ->` a torch scheduler, which steps after each epoch.
        callbacks: `(options, game) ->` more EGG callbacks.
        headline: The metrics that displays and reports lead with. The first is its accuracy.
        stack_size: `(data) ->` the number of runs past which a stack gets no cheaper.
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
    stack_size: Callable[[Data], int] = lambda data: 100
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


def _module_name(module: str) -> str:
    """A script's runs get the name that the script has when it is imported."""
    main = sys.modules.get(module)
    if module != "__main__" or main is None:
        return module
    spec = getattr(main, "__spec__", None)
    return spec.name if spec else Path(getattr(main, "__file__", module)).stem
