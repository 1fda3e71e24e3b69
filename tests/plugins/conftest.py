"""Small games built from EGG's own classes, on a world of 3 × 3 objects."""

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, one_hot

HIDDEN = 24
KINDS = ["symbol_gs", "symbol_reinforce"] + [
    f"{cell}_{method}" for method in ("gs", "reinforce") for cell in ("rnn", "gru", "lstm")
]


class Speaker(nn.Module):
    def __init__(self, n_logits=None):
        super().__init__()
        self.layer = nn.Sequential(nn.Linear(6, HIDDEN), nn.BatchNorm1d(HIDDEN))
        self.head = nn.Linear(HIDDEN, n_logits) if n_logits else nn.Identity()

    def forward(self, objects, _aux_input=None):
        return self.head(self.layer(objects))


class Listener(nn.Linear):
    def forward(self, embedded, *_):
        return super().forward(embedded)


def task_loss(_sender_input, _message, _receiver_input, output, labels, _aux_input):
    guesses = output.view(-1, 3, 2)
    right = (guesses.argmax(1) == labels).float()
    return cross_entropy(guesses, labels, reduction="none").mean(1), {"acc": right.mean(1)}


class EggGames:
    """Builds and trains the games. Each has a vocabulary of `vocab_size`."""

    vocab_size = 8
    meanings = torch.cartesian_prod(torch.arange(3), torch.arange(3))
    inputs = one_hot(meanings).flatten(1).float()

    def __init__(self, core):
        self.core = core

    def batch(self, copies=8):
        return self.inputs.repeat(copies, 1), self.meanings.repeat(copies, 1)

    def game(self, kind, seed=0, max_len=2, heard=vocab_size, **sender_options):
        """`heard` is the receiver's vocabulary."""
        torch.manual_seed(seed)
        core, listener, (cell, method) = self.core, Listener(HIDDEN, 6), kind.split("_")
        if cell == "symbol":
            speaker = Speaker(self.vocab_size)
            receiver = core.SymbolReceiverWrapper(listener, heard, HIDDEN)
            if method == "gs":
                sender = core.GumbelSoftmaxWrapper(speaker, **sender_options)
                return core.SymbolGameGS(sender, receiver, task_loss)
            receiver = core.ReinforceDeterministicWrapper(receiver)
            sender = core.ReinforceWrapper(speaker)
            return core.SymbolGameReinforce(sender, receiver, task_loss, 0.15)
        sizes = (Speaker(), self.vocab_size, 8, HIDDEN, max_len)
        if method == "gs":
            sender = core.RnnSenderGS(*sizes, temperature=1.0, cell=cell, **sender_options)
            receiver = core.RnnReceiverGS(listener, heard, 8, HIDDEN, cell)
            return core.SenderReceiverRnnGS(sender, receiver, task_loss)
        sender = core.RnnSenderReinforce(*sizes, cell=cell, **sender_options)
        receiver = core.RnnReceiverDeterministic(listener, heard, 8, HIDDEN, cell)
        return core.SenderReceiverRnnReinforce(sender, receiver, task_loss, 0.15)

    def reference(self, game, kind):
        return game.sender.agent.layer if kind.startswith("symbol") else "hidden"

    def trainer(self, game, callbacks=(), updates=3):
        optimizer = torch.optim.Adam(game.parameters(), lr=0.02)
        return self.core.Trainer(
            game,
            optimizer,
            [self.batch()] * updates,
            validation_data=[self.batch(1)],
            callbacks=list(callbacks),
        )


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def egg_games(egg):
    return EggGames(egg)


@pytest.fixture(params=KINDS)
def every_kind(request):
    return request.param


@pytest.fixture(params=["symbol_gs", "symbol_reinforce", "lstm_gs", "gru_reinforce"])
def kind(request):
    """Each of EGG's four games."""
    return request.param


@pytest.fixture
def ids():
    return lambda message: message.argmax(-1) if message.is_floating_point() else message
