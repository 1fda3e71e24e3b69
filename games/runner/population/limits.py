"""Refusing the games that can't be a population."""

from callbacks.renewal import Renewal
from compolab.errors import InputError
from games.parts.optimizers import ELEMENTWISE
from games.runner.run import Run


def check_game(run: Run) -> None:
    """Each learned weight must be one agent's, and the optimiser must treat all weights alike."""
    game, setup = run.builder.build([run.member])
    channel = run.plugins.make_channel(run.options, run.options.noise)
    everything, senders, receivers, channels = (
        {weight for weight in module.parameters() if weight.requires_grad}
        for module in (game, game.sender, game.receiver, channel)
    )
    groups = run.builder.optimizer(game, setup).param_groups
    if not (senders and receivers) or channels or senders ^ receivers != everything:
        cause = "give the sender and the receiver weights of their own, and nothing else any"
    elif run.structure.optimizer not in ELEMENTWISE:
        cause = f"use one of the optimisers {', '.join(ELEMENTWISE)}"
    elif len(groups) > 1 or not everything <= set(groups[0]["params"]):
        cause = "give its optimiser all the parameters, as one group"
    elif any(isinstance(x, Renewal) for x in run.spec.callbacks(setup.options, game)):
        cause = "replace its agents by --turnover, --receiver_reset or --generation_updates"
    else:
        return
    raise InputError(f"{run.spec.name} can't train a population: {cause}")
