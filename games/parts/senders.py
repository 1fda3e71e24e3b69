"""Two senders: one that says all its symbols at once, and one that says them in turn.

Both declare their parts to the plugins, as `hidden_layer`, `logits_layer` and `eos`.
"""

from typing import Any

import torch
from torch import Tensor, nn

from compolab.stacked.layers import Dense, LSTMCell, Rngs, drawn
from compolab.stacked.symbols import largest
from games.parts.estimators import Estimator, Message


class Sender(nn.Module):
    """Input -> `hidden_layer` -> `logits_layer`, which gives (..., L, V) -> a `Message`."""

    def __init__(
        self, hidden_layer: nn.Module, logits_layer: nn.Module, estimator: Estimator
    ) -> None:
        super().__init__()
        self.hidden_layer = hidden_layer
        self.logits_layer = logits_layer
        self.estimator = estimator
        self.eos = estimator.eos

    def forward(self, sender_input: Tensor, aux_input: Any = None) -> Message:
        return self.estimator.sample(self.logits_layer(self.hidden_layer(sender_input)))

    def preview(self, logits: Tensor) -> Tensor:
        return self.estimator.preview(logits)

    @property
    def temperature(self) -> float:
        """Only with Gumbel-Softmax. EGG's `TemperatureUpdater` anneals it."""
        return self.estimator.temperature  # type: ignore[return-value]

    @temperature.setter
    def temperature(self, temperature: float) -> None:
        self.estimator.temperature = temperature  # type: ignore[assignment]


class RecurrentSender(Sender):
    """A stacked LSTM, whose first state (R, B, hidden_size) comes from `hidden_layer`.

    Each step's input is the embedding of the last symbol's index, so no gradient goes back that
    way. The first input is that of symbol 0.
    """

    stepwise = True

    def __init__(
        self,
        rngs: Rngs,
        hidden_layer: nn.Module,
        estimator: Estimator,
        *,
        vocab_size: int,
        max_len: int,
        hidden_size: int,
        embed_dim: int,
        dropout: nn.Module | None = None,
        starts_cell: bool = False,
    ) -> None:
        """With `starts_cell`, the first state also fills the LSTM's cell, which is otherwise 0."""
        embedding = drawn(rngs, lambda rng: rng.normal(size=(vocab_size, embed_dim)))
        lstm = LSTMCell(rngs, embed_dim, hidden_size)
        super().__init__(hidden_layer, Dense(rngs, hidden_size, vocab_size), estimator)
        self.embedding, self.lstm, self.dropout = embedding, lstm, dropout or nn.Identity()
        self.vocab_size, self.max_len, self.starts_cell = vocab_size, max_len, starts_cell

    def forward(self, sender_input: Tensor, aux_input: Any = None) -> Message:
        hidden = self.hidden_layer(sender_input)
        n_runs, batch_size, _ = hidden.shape
        noise = self.estimator.noise((n_runs, self.max_len, batch_size, self.vocab_size))
        heard = hidden.new_zeros(self.max_len, n_runs, batch_size, dtype=torch.long)
        cell, logits = hidden if self.starts_cell else None, []
        for step, state in enumerate(self.lstm.states(heard, hidden, cell, self.embedding)):
            logits.append(self.logits_layer(self.dropout(state)))
            if step + 1 < self.max_len:
                heard[step + 1] = largest(logits[-1].detach() + noise[:, step])
        return self.estimator.sample(torch.stack(logits, dim=-2), noise.transpose(1, 2))
