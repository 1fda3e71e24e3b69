"""Topographic similarity as a differentiable loss (the pressure paper's Algorithm 1)."""

import torch
from torch import Tensor

from compolab.errors import InputError
from compolab.kernels.correlation import fast_correlation, gram, pearson, unit_rows


def topographic_correlation(reference: Tensor, message: Tensor) -> tuple[Tensor, Tensor]:
    """Algorithm 1's ρ, and whether it is defined: rows (..., B, D) and (..., B, K) -> (...).

    Cosine distance is 1 − cosine on both sides, so the cosines have the same correlation.
    """
    cosines = torch.stack([gram(unit_rows(reference)), gram(unit_rows(message))], dim=-3)
    pairs = _off_diagonal(cosines)
    centred = pairs - pairs.detach().mean(-1, keepdim=True)  # ρ has no gradient by the means.
    xx, xy, _, yy = gram(centred).flatten(-2).unbind(-1)
    return pearson(xy, xx, yy, n_pairs=pairs.shape[-1])


def topographic_loss(
    reference: Tensor, message: Tensor, *, batch_dim: int = 0, undefined: float = 1.0
) -> Tensor:
    """1 − ρ, where ρ correlates the cosine distances of references and of messages.

    Both are (B, ...) and are flattened. With `batch_dim=1` they are (R, B, ...), and each run gets
    its own loss. Where all distances on one side are equal, the loss is `undefined`, and has no
    gradient.

    >>> code = torch.tensor([[1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])
    >>> topographic_loss(code, code) < 1e-6
    tensor(True)
    """
    references, messages = reference.shape[batch_dim], message.shape[batch_dim]
    if references != messages:
        raise InputError(f"there are {references} references for {messages} messages")
    if not message.is_floating_point():
        raise InputError("the loss needs one-hot or relaxed symbols, since ids have no gradient")
    x, y = (rows.reshape(*rows.shape[: batch_dim + 1], -1) for rows in (reference, message))
    rho, defined = fast_correlation(x, y, topographic_correlation)
    return torch.where(defined, 1 - rho, undefined)


def _off_diagonal(matrix: Tensor) -> Tensor:
    """The entries i ≠ j: (..., B, B) -> (..., B (B − 1))."""
    size = matrix.shape[-1]
    # In rows one longer than the matrix's own, the diagonal lines up in the last column.
    return matrix.flatten(-2)[..., 1:].unflatten(-1, (size - 1, size + 1))[..., :-1].flatten(-2)
