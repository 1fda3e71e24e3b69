"""Errors that come in bursts (the Gilbert–Elliott channel)."""

import math

import torch
from torch import Tensor

from channels.base import Channel, Noise
from compolab.errors import InputError


class BurstNoise(Channel):
    """Along each message the channel is good or bad. While bad, each symbol becomes another one.

    `noise` is the share of symbols that meet the bad state, and `burst_length` is the mean length
    of a burst. Above a noise of burst_length / (burst_length + 1), bursts have to be longer.
    """

    stacks = True

    def __init__(self, vocab_size: int, noise: Noise, burst_length: float = 3.0) -> None:
        super().__init__(vocab_size, noise)
        if not 1 <= burst_length < math.inf:
            raise InputError(f"burst_length must be a number from 1 up, not {burst_length}")
        self.burst_length = burst_length

    def hits(self, symbols: Tensor) -> Tensor:
        """The states of a Markov chain that starts in its long-run distribution: (..., L, 1)."""
        noise = self.level(symbols)
        turns_bad = noise / ((1 - noise) * self.burst_length)
        stays_bad = 1 - ((1 - noise) / noise).clamp_max(1 / self.burst_length)
        chance, states = noise, []
        for draw in self.uniform(symbols[..., :1]).split(1, dim=-2):
            states.append(draw < chance)
            chance = torch.where(states[-1], stays_bad, turns_bad)
        return torch.cat(states, dim=-2)

    def corrupt(self, symbols: Tensor) -> Tensor:
        columns = torch.arange(self.vocab_size, device=symbols.device)
        return symbols.gather(-1, (columns - self._offsets(symbols)) % self.vocab_size)

    def corrupt_ids(self, ids: Tensor) -> Tensor:
        return (ids + self._offsets(ids.unsqueeze(-1)).squeeze(-1)) % self.vocab_size

    def _offsets(self, symbols: Tensor) -> Tensor:
        """What is added to each id: 0 in the good state, and else 1 to V − 1."""
        return self.hits(symbols) * (1 + self.choices(symbols[..., :1], self.vocab_size - 1))
