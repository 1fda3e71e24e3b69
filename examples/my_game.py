"""A game of your own, with run folders, exact resume, sweeps and reports: tell the time.

python my_game.py --noise 0.1 --ct 0.1 --hours 6
compolab sweep my_game --noise 0 0.1 --seeds 5 --out_dir runs/clock
"""

import sys
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import nn

from games import Data, Game, GameSpec, Sender, SenderOptions, flag


@dataclass(frozen=True, kw_only=True)
class ClockOptions(SenderOptions):
    """A sender sees the hands of a clock, and a receiver names the hour and the quarter."""

    PRESETS: ClassVar = {"default": {"n_epochs": 10, "updates_per_epoch": 200, "lr": 0.003}}

    hours: int = flag(6, int, "on the clock's face")
    hidden: int = flag(64, int, "the width of both agents")


def data(options):
    """Twenty slightly different clocks for each time: the sines and cosines of both hands."""
    hour, quarter = np.indices((options.hours, 4)).reshape(2, -1).repeat(20, axis=1)
    turns = np.stack([hour / options.hours, quarter / 4], axis=1)
    angles = 2 * np.pi * turns + np.random.default_rng(0).normal(0, 0.05, turns.shape)
    hands = np.hstack([np.sin(angles), np.cos(angles)])
    return Data.from_columns("clocks", {"hour": hour, "quarter": quarter}, inputs=hands)


class Listener(nn.Module):
    """A message (B, L, V) -> logits (B, attributes, values)."""

    def __init__(self, message_size, hidden, n_values):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Flatten(),
            nn.Linear(message_size, hidden),
            nn.ELU(),
            nn.Linear(hidden, len(n_values) * max(n_values)),
            nn.Unflatten(1, (len(n_values), max(n_values))),
        )

    def forward(self, message, receiver_input=None, aux_input=None):
        return self.layers(message)


def build(options, setup):
    length, vocab_size = options.max_len, options.vocab_size
    sender = Sender(
        hidden_layer=nn.Sequential(nn.Linear(4, options.hidden), nn.ELU()),
        logits_layer=nn.Sequential(
            nn.Linear(options.hidden, length * vocab_size), nn.Unflatten(1, (length, vocab_size))
        ),
        estimator=setup.estimator(),
    )
    listener = Listener(setup.message_size, options.hidden, setup.n_values)
    return Game(sender, listener, setup.task.loss)


GAME = GameSpec(ClockOptions, data, build)

if __name__ == "__main__":
    GAME.main(sys.argv[1:])
