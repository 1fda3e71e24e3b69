"""All code that depends on EGG, and a replacement for use without EGG.

With EGG, `Callback` and `Interaction` are EGG's own classes. They load on first use, so that
reading interactions needs neither torch nor EGG.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["Callback", "Interaction", "choose_engine", "make_trainer"]

if TYPE_CHECKING:
    from compolab.engine.trainers import Callback, Interaction, choose_engine, make_trainer
else:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("compolab.engine.trainers"), name)
