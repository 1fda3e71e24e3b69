"""The reconstruction game of the pressure paper (Algorithm 1).

    loss = mean over attributes of cross-entropy + ct (1 − ρ)

The first term is `NameAttributes.loss`. The second is `losses.topographic_loss`, which the runner
adds to every game.
"""

from games.parts.game import Game
from games.parts.loading import attribute_data
from games.parts.optimizers import make_optimizer
from games.parts.setup import Setup
from games.reconstruction.agents import Listener, make_sender
from games.reconstruction.options import ReconstructionOptions
from games.spec import GameSpec


def build(options: ReconstructionOptions, setup: Setup) -> Game:
    return Game(make_sender(options, setup), Listener(options, setup), setup.task.loss)


GAME = GameSpec(
    ReconstructionOptions,
    attribute_data,
    build,
    optimizer=lambda options, weights: make_optimizer(options, weights, options.weight_decay),
    headline=("acc_attr", "topsim"),
    name="games.reconstruction",
)
