"""The callbacks that change something as training goes on: the KL's weight, and the agents."""

import math
from collections.abc import Sequence
from typing import Any

from torch import nn

from callbacks import IteratedLearning, ReceiverReset
from channels import NoiseSchedule
from compolab.engine import Callback, Interaction
from compolab.stacked.grouping import Member
from games.options import SenderOptions
from games.parts.game import Game
from games.runner.batches import Batches


def kl_weight(options: SenderOptions, updates_done: int) -> float:
    """A straight line from `kl_start` to `kl` over `kl_updates`, and `kl` from then on."""
    if updates_done >= options.kl_updates:
        return options.kl
    return options.kl_start + (options.kl - options.kl_start) * updates_done / options.kl_updates


class KlSchedule(Callback):
    """Follows `noise`, and so must come after it among the callbacks."""

    def __init__(self, game: Game, noise: NoiseSchedule, options: SenderOptions) -> None:
        self.game, self.noise, self.options = game, noise, options
        self._updates_done = 0

    def on_epoch_begin(self, epoch: int) -> None:
        self._updates_done = (epoch - 1) * len(self.trainer.train_data)
        self._set_for(self._updates_done)

    def on_batch_end(
        self, logs: Interaction, loss: Any, batch_id: int, is_training: bool = True
    ) -> None:
        if is_training:
            self._updates_done += 1
            self._set_for(self._updates_done)

    def on_validation_begin(self, epoch: int) -> None:
        self._set_for(self._updates_done - 1)  # Evaluate at the weight last trained on.

    def _set_for(self, update: int) -> None:
        kl = kl_weight(self.options, update) + self.options.noise_kl * self.noise.is_on
        vars(self.game)["kl"] = kl  # A module's own `__setattr__` is slow.


def generation_callbacks(batches: Batches, members: Sequence[Member]) -> list[Callback]:
    run, streams, options = batches.run, batches.streams, batches.run.options

    def new_game() -> nn.Module:
        """Each run's new agents follow from its own seed, so it is the same alone or stacked."""
        seeds = [int(rng.integers(2**63)) for rng in streams.generators("new agents")]
        reseeded = [m | {"random_seed": seed} for m, seed in zip(members, seeds, strict=True)]
        game, _ = run.builder.build(reseeded)
        run.data.connect(game)
        return game

    per_step = options.update_freq  # The flags count batches, and the callbacks optimiser steps.
    if options.receiver_reset:
        return [ReceiverReset(options.receiver_reset // per_step, new_game=new_game)]
    if not options.generation_updates:
        return []
    iterated = IteratedLearning(
        options.generation_updates // per_step,
        pairs=options.imitation_pairs,
        imitation_updates=options.imitation_updates,
        imitation_batch=options.imitation_batch,
        receiver_updates=options.receiver_updates // per_step,
        new_game=new_game,
        examples=batches.training(math.ceil(options.imitation_pairs / options.batch_size)),
        draws=streams["imitation"],
        batch_dim=int(run.structure.run_axis),
    )
    return [iterated]
