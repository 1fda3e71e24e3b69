"""Sampling symbols from a run's own random streams."""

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
        """softmax((logits + g) / τ), or its one-hot with that gradient: (R, ..., V)."""
        if self.training or self.samples_in_eval:
            logits = logits - self.gumbel(logits.shape, peek).log().neg_().log_()
        if not self.training:
            return senders.harden(logits)
        soft = (logits if self.temperature == 1 else logits / self.temperature).softmax(-1)
        with torch.no_grad():
            to_one_hot = senders.harden(soft).sub_(soft)
            if self.straight_through < 1:
                one_per_run = (len(soft), *[1] * (soft.dim() - 1))
                to_one_hot *= self.coin(one_per_run, peek) < self.straight_through
        return soft + to_one_hot

    def preview(self, logits: Tensor) -> Tensor:
        """The next sample, without using up its draws. `NoisySender` logs it as sent."""
        return self.sample(logits, peek=True)
