"""The callbacks that change something as training goes on: the KL's weight, and the agents."""

import math
from collections.abc import Sequence
from typing import Any

from torch import nn

from callbacks import IteratedLearning, ReceiverReset
from channels import NoiseSchedule
from compolab.engine import Callback
from compolab.stacked.grouping import Member
from games.options import Options, SenderOptions
from games.runner.batches import Batches


class NoiseAndKl(NoiseSchedule):
    """The noise's schedule, and with it the weight of a `Game`'s KL term."""

    def __init__(self, game: Any, options: Options) -> None:
        schedule = options.noise_warmup, options.noise_start, options.noise_cycle
        super().__init__(game.sender.channel, *schedule)
        self.game, self.options = game, options

    def _set_for(self, batch: int) -> None:
        super()._set_for(batch)
        if isinstance(options := self.options, SenderOptions):
            kl = options.kl
            if batch < options.kl_updates:  # A straight line from `kl_start`.
                kl = options.kl_start + (kl - options.kl_start) * batch / options.kl_updates
            # A module's own `__setattr__` is slow.
            vars(self.game)["kl"] = kl + options.noise_kl * self.is_on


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
