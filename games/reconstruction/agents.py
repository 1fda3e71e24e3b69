"""The speaker and the listeners of the pressure paper's Algorithm 1."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from compolab import senders
from compolab.engine.streams import Streams
from games.reconstruction.options import ReconstructionOptions
from games.shared.gumbel import GumbelSender
from games.shared.layers import AttributeLogits, BatchNorm, Dense, Dropout, LSTMCell, drawn


class Sender(GumbelSender):
    """Attributes' one-hots (R, B, N) -> symbols (R, B, L, V), one after another, without EOS."""

    def __init__(self, options: ReconstructionOptions, n_in: int, streams: Streams) -> None:
        super().__init__(options, streams)
        assert options.max_len is not None
        rngs, size = streams.generators("sender"), options.hidden_size
        self.max_len, self.vocab_size = options.max_len, options.vocab_size
        # Its output is h0, which `TopographicPressure` finds by this name.
        self.hidden_layer = nn.Sequential(Dense(rngs, n_in, size), BatchNorm(len(rngs), size))
        self.embedding = drawn(
            rngs, lambda rng: rng.normal(size=(self.vocab_size, options.embed_dim))
        )
        self.lstm = LSTMCell(rngs, options.embed_dim, size)
        self.dropout = Dropout(options.dropout, streams["sender_dropout"])
        self.output = Dense(rngs, size, self.vocab_size)

    @property
    def logits_layer(self) -> nn.Module:
        return self.output

    def forward(self, sender_input: Tensor, aux_input: Any = None) -> Tensor:
        hidden = cell = self.hidden_layer(sender_input)
        weight = self.lstm.joint_weight(self.embedding)
        n_runs, batch_size, _ = hidden.shape
        previous = hidden.new_zeros(n_runs, batch_size, self.vocab_size)
        previous[..., 0].fill_(1)
        noise = self.gumbel_noise((n_runs, self.max_len, batch_size, self.vocab_size))
        scores = []
        for gumbel in noise.unbind(1):
            hidden, cell = self.lstm.step(weight, previous, hidden, cell)
            scores.append(self.output(self.dropout(hidden)) + gumbel)
            # The next step sees the symbol's index, so no gradient goes back this way.
            previous = senders.harden(scores[-1].detach())
        return self.symbols(torch.stack(scores, dim=2))


class Listener(nn.Module):
    """Symbols (R, B, L, V) -> logits (R, B, A, values), read all at once or by an LSTM."""

    def __init__(
        self, options: ReconstructionOptions, n_values: Sequence[int], streams: Streams
    ) -> None:
        super().__init__()
        assert options.max_len is not None
        rngs, recurrent = streams.generators("receiver"), options.receiver == "recurrent"
        self.size = options.hidden_size if recurrent else options.max_len * options.vocab_size
        self.lstm = LSTMCell(rngs, options.vocab_size, self.size) if recurrent else None
        self.dropout = Dropout(options.dropout, streams["receiver_dropout"])
        self.output = AttributeLogits(rngs, self.size, n_values)

    def forward(self, message: Tensor, receiver_input: Any = None, aux_input: Any = None) -> Tensor:
        if self.lstm is None:
            return self.output(message.flatten(2))
        hidden = cell = message.new_zeros(*message.shape[:2], self.size)
        weight = self.lstm.joint_weight()
        for symbol in message.unbind(2):
            hidden, cell = self.lstm.step(weight, symbol, hidden, cell)
        return self.output(self.dropout(hidden))
