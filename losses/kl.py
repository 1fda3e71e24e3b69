"""The regulariser that keeps all symbols in use (Kuciński et al. 2021, appendix C.1)."""

import math

from torch import Tensor

from compolab.stacked.symbols import log_softmax
from losses.extra import for_stacks
from losses.step import Step


def kl_to_uniform(logits: Tensor) -> Tensor:
    """KL(uniform ‖ softmax(logits)) in nats: (..., V) -> (...).

    >>> import torch
    >>> kl_to_uniform(torch.tensor([0.9, 0.1]).log())
    tensor(0.5108)
    """
    return -math.log(logits.shape[-1]) - log_softmax(logits).mean(-1)


@for_stacks
def uniform_symbols(step: Step, weight: float = 0.01) -> Tensor:
    """weight × that KL, summed over the positions of each message."""
    return weight * kl_to_uniform(step.logits).sum(-1)
