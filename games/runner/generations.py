"""From the flags for resets and iterated learning to their callbacks."""

import math
from collections.abc import Sequence

from torch import nn

from callbacks import IteratedLearning, ReceiverReset
from compolab.engine import Callback
from compolab.stacked.grouping import Member
from games.runner.batches import Batches


def generation_callbacks(batches: Batches, members: Sequence[Member]) -> list[Callback]:
    run, streams, options = batches.run, batches.streams, batches.run.options

    def new_game() -> nn.Module:
        """Each run's new agents follow from its own seed, so it is the same alone or stacked."""
        seeds = [int(rng.integers(2**63)) for rng in streams.generators("new agents")]
        reseeded = [m | {"random_seed": seed} for m, seed in zip(members, seeds, strict=True)]
        game, _ = run.builder.build(reseeded)
        run.data.connect(game)
        return game

    if options.receiver_reset:
        return [ReceiverReset(options.receiver_reset, new_game=new_game)]
    if not options.generation_updates:
        return []
    iterated = IteratedLearning(
        options.generation_updates,
        pairs=options.imitation_pairs,
        imitation_updates=options.imitation_updates,
        imitation_batch=options.imitation_batch,
        receiver_updates=options.receiver_updates,
        new_game=new_game,
        examples=batches.training(math.ceil(options.imitation_pairs / options.batch_size)),
        draws=streams["imitation"],
        batch_dim=int(run.anatomy.run_axis),
    )
    return [iterated]
