"""Two games in plain torch modules, beside examples/my_game.py, whose clocks they describe."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor, nn

from games import Estimator, Game, Message, Sender, flag

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import my_game


@dataclass(frozen=True, kw_only=True)
class Options(my_game.ClockOptions):
    agents: str = flag("gru", ("gru", "attention"), "the kind of both agents")


class GruSender(nn.Module):
    """Says one symbol after another, and hears each before it says the next."""

    stepwise = True

    def __init__(self, options: Options, estimator: Estimator) -> None:
        super().__init__()
        self.hidden_layer = nn.Linear(4, options.hidden)
        self.embedding = nn.Embedding(options.vocab_size, 16)
        self.cell = nn.GRUCell(16, options.hidden)
        self.logits_layer = nn.Linear(options.hidden, options.vocab_size)
        self.estimator, self.shape = estimator, (options.max_len, options.vocab_size)

    def forward(self, hands: Tensor, aux_input: None = None) -> Message:
        state, logits = self.hidden_layer(hands), []
        ids = torch.zeros(len(hands), dtype=torch.long)
        noise = self.estimator.noise((len(hands), *self.shape))
        for gumbel in noise.unbind(1):
            state = self.cell(self.embedding(ids), state)
            logits.append(self.logits_layer(state))
            ids = (logits[-1] + gumbel).argmax(-1)
        return self.estimator.sample(torch.stack(logits, 1), noise)


class GruReceiver(nn.Module):
    def __init__(self, options: Options, n_logits: int) -> None:
        super().__init__()
        self.cell = nn.GRUCell(options.vocab_size, options.hidden)
        self.output = nn.Linear(options.hidden, n_logits)

    def forward(self, message: Tensor, *_: None) -> Tensor:
        state = None
        for symbol in message.unbind(1):
            state = self.cell(symbol, state)
        return self.output(state)


class AttentionReceiver(nn.Module):
    """One Transformer layer, with torch's default dropout of 0.1."""

    def __init__(self, options: Options, n_logits: int) -> None:
        super().__init__()
        width = options.hidden // 2
        self.embedding = nn.Linear(options.vocab_size, width, bias=False)
        self.positions = nn.Parameter(torch.randn(options.max_len, width))
        self.layer = nn.TransformerEncoderLayer(width, 2, options.hidden, batch_first=True)
        self.output = nn.Linear(width, n_logits)

    def forward(self, message: Tensor, *_: None) -> Tensor:
        return self.output(self.layer(self.embedding(message) + self.positions).mean(1))


def build(options: Options, setup) -> Game:
    n_logits = len(setup.n_values) * max(setup.n_values)
    if options.agents == "gru":
        sender = GruSender(options, setup.estimator())
        return Game(sender, GruReceiver(options, n_logits), setup.task.loss)
    sender: Sender = my_game.build(options, setup).sender
    return Game(sender, AttentionReceiver(options, n_logits), setup.task.loss)


GAME = replace(my_game.GAME, options=Options, build=build, name="own_games")
