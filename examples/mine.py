"""A channel, a loss and a metric of your own. From this file's folder:

compolab sweep referential --variable_length --channel mine:Sticky --noise 0.1 \
    --loss mine:short_words --weight 0 0.1 --metric mine:distinct --seeds 5 --out_dir runs/mine
compolab report runs/mine
"""

import numpy as np
import torch

from channels import Channel


class Sticky(Channel):
    """With probability `noise`, a symbol repeats the one before it."""

    def forward(self, message):  # One-hot symbols (batch, length, vocabulary).
        previous = torch.cat([message[:, :1], message[:, :-1]], dim=1)
        return torch.where(self.hits(message), previous, message)


def short_words(step, weight: float = 0.1):
    """A cost for each symbol sent. `weight` becomes a flag."""
    return weight * step.sent.lengths


def distinct(meanings, messages):
    """The number of different messages."""
    return len(np.unique(messages, axis=0))
