"""Noise that adds symbols."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from channels.base import Channel


class InsertionNoise(Channel):
    """With probability `noise`, a uniformly drawn symbol is added after a symbol.

    The message keeps its size, so what is pushed past the end is lost.
    """

    stacks = changes_length = True

    def corrupt(self, symbols: Tensor) -> Tensor:
        new = one_hot(self.choices(symbols[..., 0], self.vocab_size), self.vocab_size)
        return self._insert(symbols, new.to(symbols))

    def corrupt_ids(self, ids: Tensor) -> Tensor:
        new = self.choices(ids, self.vocab_size)
        return self._insert(ids.unsqueeze(-1), new.unsqueeze(-1)).squeeze(-1)

    def _insert(self, symbols: Tensor, new: Tensor) -> Tensor:
        """Put a new symbol after each one, and then take out those that weren't hit."""
        added = self.hits(symbols)
        both = torch.stack([symbols, new], dim=-2).flatten(-3, -2)
        unused = torch.stack([torch.zeros_like(added), ~added], dim=-2).flatten(-3, -2)
        used_first = unused.byte().argsort(dim=-2, stable=True)
        return both.take_along_dim(used_first[..., : symbols.shape[-2], :], -2)
