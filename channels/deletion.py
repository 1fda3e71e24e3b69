"""Noise that drops symbols."""

import torch
from torch import Tensor

from channels.base import Channel
from compolab.engine.messages import EOS


class DeletionNoise(Channel):
    """With probability `noise`, a symbol is dropped. The rest close up, and symbol 0 fills the end.

    >>> DeletionNoise(vocab_size=5, noise=1.0)(torch.tensor([1, 2]))
    tensor([0, 0])
    """

    stacks = changes_length = True

    def corrupt(self, symbols: Tensor) -> Tensor:
        filler = torch.arange(self.vocab_size, device=symbols.device) == EOS
        return self._delete(symbols, filler.to(symbols))

    def corrupt_ids(self, ids: Tensor) -> Tensor:
        return self._delete(ids.unsqueeze(-1), ids.new_tensor(EOS)).squeeze(-1)

    def _delete(self, symbols: Tensor, filler: Tensor) -> Tensor:
        dropped = self.hits(symbols)
        kept_first = dropped.byte().argsort(dim=-2, stable=True)
        return torch.where(dropped, filler, symbols).take_along_dim(kept_first, -2)
