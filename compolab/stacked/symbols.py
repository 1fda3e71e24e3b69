"""From logits to symbols and losses. The last axis holds the choices, and the first the runs."""

from torch import Tensor

from compolab.kernels.softmax import (
    cross_entropy,
    harden,
    largest,
    log_softmax,
    softmax,
    straight_through,
)

__all__ = [
    "cross_entropy",
    "gumbel",
    "harden",
    "largest",
    "log_softmax",
    "relaxed_symbols",
    "softmax",
]


def gumbel(draws: Tensor) -> Tensor:
    """g = −log(−log u), for uniform draws u."""
    return draws.log().neg_().log_().neg_()


def relaxed_symbols(scores: Tensor, temperature: float, hard: Tensor | bool) -> Tensor:
    """softmax(scores / τ) or, where `hard`, its one-hot with that gradient: (..., V) -> (..., V).

    The scores are logits + g. A tensor `hard` (R,) decides for each run.
    """
    scores = scores if temperature == 1 else scores / temperature
    if hard is False:
        return softmax(scores)
    return straight_through(scores, None if hard is True else hard)
