"""A game and a channel of one's own: tell the time in two symbols, down a line that slips.

python examples/own_game.py --n_epochs 10
"""

import sys

import torch
from egg import core
from torch import nn
from torch.nn.functional import cross_entropy, one_hot

from callbacks import CompositionalityLogger
from channels import Channel, NoiseSchedule, NoisySender
from losses import TopographicPressure

HOURS, QUARTERS, VOCAB_SIZE, HIDDEN = 6, 4, 8, 64


class Slip(Channel):
    """With probability `noise`, a symbol becomes the next one."""

    def corrupt(self, symbols):
        return torch.where(self.hits(symbols), symbols.roll(1, dims=-1), symbols)


class Speaker(nn.Module):
    """Times, as quarters since noon (B,) -> logits (B, 2, V)."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(HOURS * QUARTERS, HIDDEN)
        self.output = nn.Linear(HIDDEN, 2 * VOCAB_SIZE)

    def forward(self, times, _aux_input=None):
        return self.output(self.embedding(times)).view(-1, 2, VOCAB_SIZE)


class ClockGame(nn.Module):
    """The plugins ask for a `sender`, this signature, and an interaction with the message."""

    def __init__(self):
        super().__init__()
        self.sender = core.GumbelSoftmaxWrapper(Speaker())
        self.receiver = nn.Sequential(nn.Flatten(), nn.Linear(2 * VOCAB_SIZE, HOURS * QUARTERS))

    def forward(self, times, labels, receiver_input=None, aux_input=None):
        message = self.sender(times)
        guesses = self.receiver(message)
        logs = core.Interaction.empty()
        logs.sender_input, logs.message = times, message.detach()
        logs.aux = {"acc": (guesses.argmax(1) == times).float()}
        return cross_entropy(guesses, times), logs


def hour_and_quarter(times):
    return torch.stack([times // QUARTERS, times % QUARTERS], dim=1)


def main(params):
    options = core.init(params=["--random_seed=0", *params])
    game, channel = ClockGame(), Slip(VOCAB_SIZE, noise=0.05)
    game.sender = NoisySender(game.sender, channel)
    game = TopographicPressure(
        game, ct=2.0, reference=lambda times: one_hot(hour_and_quarter(times), HOURS)
    )
    callbacks = [
        NoiseSchedule(channel, warmup=100),
        CompositionalityLogger(meanings=lambda logs: hour_and_quarter(logs.sender_input)),
    ]

    times = torch.arange(HOURS * QUARTERS)
    optimizer = core.build_optimizer(game.parameters())
    trainer = core.Trainer(
        game, optimizer, [(times.repeat(4),)] * 50, validation_data=[(times,)], callbacks=callbacks
    )
    trainer.train(options.n_epochs)


if __name__ == "__main__":
    main(sys.argv[1:])
