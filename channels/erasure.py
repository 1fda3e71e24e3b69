"""Noise that blanks symbols."""

import torch
from torch import Tensor

from channels.base import Channel, Draws, Noise
from compolab.engine.messages import widened
from compolab.errors import InputError


class ErasureNoise(Channel):
    """With probability `noise`, a symbol is replaced by `blank`, by default the last symbol.

    `blank=vocab_size` is a symbol that no sender can say, so every erasure is recognisable. The
    receiver then needs a vocabulary larger by one.

    >>> ErasureNoise(vocab_size=5, noise=1.0)(torch.tensor([1, 2]))
    tensor([4, 4])
    """

    stacks = True

    def __init__(
        self, vocab_size: int, noise: Noise, blank: int | None = None, *, draws: Draws | None = None
    ) -> None:
        super().__init__(vocab_size, noise, draws=draws)
        self.blank = vocab_size - 1 if blank is None else blank
        if not 0 <= self.blank <= vocab_size:
            raise InputError(f"blank must be between 0 and {vocab_size}, not {blank}")

    def forward(self, message: Tensor) -> Tensor:
        return widened(super().forward(message), self.blank + 1)

    def corrupt(self, symbols: Tensor) -> Tensor:
        symbols = widened(symbols, self.blank + 1)
        blank = torch.arange(symbols.shape[-1], device=symbols.device) == self.blank
        return torch.where(self.hits(symbols), blank.to(symbols), symbols)

    def corrupt_ids(self, ids: Tensor) -> Tensor:
        return ids.masked_fill(self.hits(ids.unsqueeze(-1)).view_as(ids), self.blank)

    def errors(self) -> Tensor:
        """(V, V), or (V, V + 1) with a blank beyond the vocabulary."""
        errors = torch.zeros(self.vocab_size, max(self.vocab_size, self.blank + 1))
        errors[:, self.blank] = 1
        return errors
