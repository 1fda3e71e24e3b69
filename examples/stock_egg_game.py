"""A stock EGG game, before and after three lines add noise, pressure and metrics.

python examples/stock_egg_game.py --n_epochs 10
"""

import sys

import torch
from egg import core
from torch import nn
from torch.nn.functional import cross_entropy, one_hot

from callbacks import CompositionalityLogger
from channels import MatrixNoise, NoisySender
from losses import TopographicPressure

VALUES, HIDDEN, VOCAB_SIZE = 4, 64, 10


class Agent(nn.Linear):
    def forward(self, features, *_unused):
        return super().forward(features)


def loss(_sender_input, _message, _receiver_input, output, labels, _aux_input):
    guesses = output.view(-1, VALUES, 2)
    right = (guesses.argmax(1) == labels).float()
    return cross_entropy(guesses, labels, reduction="none").mean(1), {"acc_attr": right.mean(1)}


def train(params, with_plugins):
    options = core.init(params=["--random_seed=0", *params])
    labels = torch.cartesian_prod(torch.arange(VALUES), torch.arange(VALUES))
    inputs = one_hot(labels).flatten(1).float()
    train_data, test_data = [(inputs.repeat(4, 1), labels.repeat(4, 1))] * 50, [(inputs, labels)]

    sender = core.RnnSenderGS(Agent(2 * VALUES, HIDDEN), VOCAB_SIZE, 16, HIDDEN, 2, 1.0, "gru")
    receiver = core.RnnReceiverGS(Agent(HIDDEN, 2 * VALUES), VOCAB_SIZE, 16, HIDDEN, "gru")
    game = core.SenderReceiverRnnGS(sender, receiver, loss)
    callbacks = [core.ConsoleLogger(as_json=True)]

    if with_plugins:
        game.sender = NoisySender(game.sender, MatrixNoise(VOCAB_SIZE, noise=0.05))
        game = TopographicPressure(game, ct=0.1)
        callbacks.append(CompositionalityLogger())

    optimizer = core.build_optimizer(game.parameters())
    trainer = core.Trainer(
        game, optimizer, train_data, validation_data=test_data, callbacks=callbacks
    )
    trainer.train(options.n_epochs)


if __name__ == "__main__":
    for title, with_plugins in [("Before", False), ("After", True)]:
        print(title, file=sys.stderr)
        train(sys.argv[1:], with_plugins)
