"""Noise by random permutations (Kuciński et al. 2021, appendix C.2)."""

import torch
from torch import Tensor

from channels.base import Channel


class PermutationNoise(Channel):
    """With probability `noise`, a symbol is multiplied by a uniformly drawn permutation matrix.

    That matrix may leave the symbol in place, so symbols change at the rate noise (V − 1) / V.
    """

    stacks = True

    def corrupt(self, symbols: Tensor) -> Tensor:
        permuted = symbols.gather(-1, self.uniform(symbols).argsort(-1))
        return torch.where(self.hits(symbols), permuted, symbols)

    def errors(self) -> Tensor:
        return torch.full((self.vocab_size, self.vocab_size), 1 / self.vocab_size)
