"""The expected loss over all messages, for `--estimator exact`.

Tensors lead with a run axis in a stack, and have none in a game of plain modules.
"""

from functools import lru_cache

import torch
from torch import Tensor

from compolab.stacked.symbols import softmax


def expected_loss(logits: Tensor, matrix: Tensor | None, losses: Tensor) -> Tensor:
    """Σ_m (p W)(m | x) loss(m, x), for a sender whose symbols are independent: (..., B).

    Args:
        logits: (..., B, L, V), the sender's. Their softmax is p.
        matrix: (..., V, V), the channel's W, or None without noise.
        losses: (..., B, V^L), if each of `all_messages` were received.
    """
    received = softmax(logits)
    if matrix is not None:
        received = (received.flatten(-3, -2) @ matrix.to(received)).view_as(received)
    # Average over the last symbol, then over the one before it, and so on.
    for symbol in reversed(received.unbind(-2)):
        losses = (losses.unflatten(-1, (-1, symbol.shape[-1])) * symbol.unsqueeze(-2)).sum(-1)
    return losses.squeeze(-1)


@lru_cache(maxsize=8)
def all_messages(length: int, vocab_size: int, device: torch.device) -> Tensor:
    """The one-hots (V^L, L, V) of every message. The last symbol changes fastest."""
    ids = torch.cartesian_prod(*[torch.arange(vocab_size)] * length).view(-1, length)
    return torch.eye(vocab_size)[ids].to(device)


def message_numbers(symbols: Tensor) -> Tensor:
    """Each message's position in `all_messages`: (..., L, V) -> (...)."""
    length, vocab_size = symbols.shape[-2:]
    place_values = vocab_size ** torch.arange(length - 1, -1, -1, device=symbols.device)
    return (symbols.argmax(-1) * place_values).sum(-1)
