"""Calling a game's builders for the members of a stack."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from compolab.errors import InputError
from compolab.stacked.grouping import Member
from compolab.stacked.streams import Streams
from games.options import Options, SenderOptions
from games.parts.game import Game
from games.parts.optimizers import make_optimizer
from games.parts.setup import Setup
from games.parts.tasks import NameAttributes
from games.runner.global_draws import GlobalDraws
from games.spec import GameSpec


@dataclass(frozen=True)
class Builder:
    spec: GameSpec
    options: Options
    n_values: tuple[int, ...]
    input_shape: tuple[int, ...]
    device: torch.device

    def build(self, members: Sequence[Member]) -> tuple[Any, Setup]:
        """The game for `members`, on the CPU and without plugins, and what it was built from."""
        streams = Streams([member["random_seed"] for member in members], self.device)
        # A tuple, so that no builder can take one run's value for all of them by mistake.
        options = copy.copy(self.options)
        vars(options).update({key: tuple(each[key] for each in members) for key in members[0]})
        with GlobalDraws(streams):
            task = self.spec.task(options) if self.spec.task else NameAttributes()
            setup = Setup(options, self.n_values, self.input_shape, task, streams)
            game = self.spec.build(options, setup)

        if not all(isinstance(getattr(game, x, None), nn.Module) for x in ("sender", "receiver")):
            raise InputError(f"{self.spec.name} must build a game with a sender and a receiver")
        if isinstance(options, SenderOptions):
            if not isinstance(game, Game):
                raise InputError(
                    f"{self.spec.name} would ignore the flags of SenderOptions, since it builds no "
                    "games.Game: subclass Options instead"
                )
            game.kl, game.length_cost = options.kl, options.length_cost
        return game, setup

    def optimizer(self, game: nn.Module, setup: Setup) -> torch.optim.Optimizer:
        return (self.spec.optimizer or make_optimizer)(setup.options, list(game.parameters()))
