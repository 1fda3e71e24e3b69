"""Topographic similarity as a differentiable loss (the pressure paper's Algorithm 1)."""

import torch
from torch import Tensor

from compolab.errors import InputError

# Distances that vary less than this differ only by rounding, and their correlation is noise.
MIN_VARIANCE = 1e-10


def topographic_loss(reference: Tensor, message: Tensor) -> Tensor:
    """1 − ρ, where ρ correlates the cosine distances of references and of messages.

    Both are (B, ...) and are flattened. Where ρ is undefined, because all distances on one side
    are equal, the loss is 1 and has no gradient.

    >>> code = torch.tensor([[1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])
    >>> topographic_loss(code, code) < 1e-6
    tensor(True)
    """
    if len(reference) != len(message):
        raise InputError(f"there are {len(reference)} references for {len(message)} messages")
    if not message.is_floating_point():
        raise InputError("the loss needs one-hot or relaxed symbols, since ids have no gradient")
    rho, _ = pair_correlation(cosine_similarities(reference), cosine_similarities(message))
    return 1 - rho


def cosine_similarities(rows: Tensor, batch_dim: int = 0) -> Tensor:
    """All pairs, from one Gram matrix: (B, ...) -> (B, B), or (R, B, ...) -> (R, B, B)."""
    rows = rows.reshape(*rows.shape[: batch_dim + 1], -1)
    rows = rows.to(torch.promote_types(rows.dtype, torch.float32))
    return _gram(rows * (rows.square().sum(-1, keepdim=True) + 1e-20).rsqrt())


def attribute_similarities(meanings: Tensor) -> Tensor:
    """The cosines of the meanings' one-hots: (..., B, A) integers -> (..., B, B)."""
    columns = meanings.unbind(-1)
    shared = sum((column.unsqueeze(-1) == column.unsqueeze(-2)).float() for column in columns)
    return torch.as_tensor(shared) / len(columns)


def pair_correlation(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Pearson's ρ over pairs i ≠ j, or 0, and whether it is defined: (..., B, B) -> (...).

    Distance is 1 − similarity on both sides, so similarities give the same ρ.
    """
    size = first.shape[-1]
    # In rows one longer than the matrix's own, the diagonal lines up in the last column.
    both = torch.stack([first, second], dim=-3).flatten(-2)[..., 1:]
    pairs = both.unflatten(-1, (size - 1, size + 1))[..., :-1].flatten(-2)
    centred = pairs - pairs.detach().mean(-1, keepdim=True)  # ρ has no gradient by the means.
    first_squares, products, _, second_squares = _gram(centred).flatten(-2).unbind(-1)
    defined = first_squares.minimum(second_squares) > MIN_VARIANCE * pairs.shape[-1]
    scale = torch.where(defined, first_squares * second_squares, 1).rsqrt()
    return products * scale * defined, defined


def _gram(rows: Tensor) -> Tensor:
    """(..., N, D) -> (..., N, N), in full precision even under autocast."""
    with torch.autocast("cuda" if rows.is_cuda else "cpu", enabled=False):
        return rows @ rows.mT
