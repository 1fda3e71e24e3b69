"""Sampling symbols from a run's own random streams."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from compolab import senders
from compolab.engine.streams import Streams
from games.shared.options import Options


class GumbelSender(nn.Module):
    """The base of both games' senders."""

    def __init__(self, options: Options, streams: Streams) -> None:
        super().__init__()
        self.temperature = options.temperature
        self.straight_through = options.straight_through
        self.samples_in_eval = options.eval_messages == "sample"
        self.gumbel, self.coin = streams["gumbel"], streams["straight_through"]

    def sample(self, logits: Tensor, peek: bool = False) -> Tensor:
        """Logits (R, ..., V) -> symbols (R, ..., V)."""
        return self.symbols(logits + self.gumbel_noise(logits.shape, peek), peek)

    def gumbel_noise(self, shape: Sequence[int], peek: bool = False) -> Tensor:
        """g = −log(−log u), or zeros where evaluation takes the likeliest symbol."""
        draws = self.gumbel(shape, peek)
        if not (self.training or self.samples_in_eval):
            return torch.zeros_like(draws)
        return draws.log().neg_().log_().neg_()

    def symbols(self, scores: Tensor, peek: bool = False) -> Tensor:
        """From logits + g to softmax(scores / τ), or to its one-hot with that gradient."""
        one_hot = senders.harden(scores.detach())
        if not self.training:
            return one_hot
        soft = (scores if self.temperature == 1 else scores / self.temperature).softmax(-1)
        to_one_hot = one_hot.sub_(soft.detach())
        if self.straight_through < 1:
            one_per_run = (len(soft), *[1] * (soft.dim() - 1))
            to_one_hot *= self.coin(one_per_run, peek) < self.straight_through
        return soft + to_one_hot

    def preview(self, logits: Tensor) -> Tensor:
        """The next sample, without using up its draws. `NoisySender` logs it as sent."""
        return self.sample(logits, peek=True)
