"""Ready games, and the interface for your own: docs/own_game.md.

Names load on first use, so that `--help` doesn't wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from games.flags import flag
from games.options import Options, SenderOptions
from games.spec import GameSpec

if TYPE_CHECKING:
    from games.parts.data import Data
    from games.parts.estimators import Estimator, Message
    from games.parts.game import Game
    from games.parts.senders import RecurrentSender, Sender
    from games.parts.tasks import Task
    from games.trained import load_run

_HOMES = {
    "Data": "parts.data",
    "Estimator": "parts.estimators",
    "Game": "parts.game",
    "Message": "parts.estimators",
    "RecurrentSender": "parts.senders",
    "Sender": "parts.senders",
    "Task": "parts.tasks",
    "load_run": "trained",
}

__all__ = [
    "Data",
    "Estimator",
    "Game",
    "GameSpec",
    "Message",
    "Options",
    "RecurrentSender",
    "Sender",
    "SenderOptions",
    "Task",
    "flag",
    "load_run",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'games' has no attribute {name!r}")
    return getattr(import_module(f"games.{_HOMES[name]}"), name)
