"""Topographic similarity as a differentiable loss (the pressure paper's Algorithm 1)."""

import torch
from torch import Tensor

from compolab.errors import InputError
from compolab.kernels.correlation import cosine_correlation

# Distances that vary less than this differ only by rounding, and their correlation is noise.
MIN_VARIANCE = 1e-10
MAX_PAIRWISE = 128  # Up to this batch size, listing the pairs is cheapest at any width.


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
    if messages > max(MAX_PAIRWISE, x.shape[-1] + y.shape[-1]):
        rho, defined = correlation_from_features(unit_rows(x), unit_rows(y))
    else:
        rho, defined = cosine_correlation(x, y, MIN_VARIANCE, correlation_from_pairs)
    return torch.where(defined, 1 - rho, undefined)


def correlation_from_pairs(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """ρ of the cosines among rows (..., B, D) and among rows (..., B, K)."""
    return pair_correlation(_gram(unit_rows(x)), _gram(unit_rows(y)))


def unit_rows(rows: Tensor) -> Tensor:
    """Rows whose products are cosines: (..., B, D) -> (..., B, D)."""
    rows = rows.to(torch.promote_types(rows.dtype, torch.float32))
    return rows * (rows.square().sum(-1, keepdim=True) + 1e-20).rsqrt()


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
    return _pearson(products, first_squares, second_squares, pairs.shape[-1])


def correlation_from_features(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """The same for the products of rows (..., B, D) and (..., B, K), at a cost linear in B.

    With rows μ + xᵢ and uᵢ = μ·xᵢ, a product is |μ|² + uᵢ + uⱼ + xᵢ·xⱼ. Since Σ xᵢ = 0, two such
    forms, less their constants, have the inner product 2B u·v + ‖XᵀY‖² over all i and j. Without
    the constants, the sums don't cancel when the rows are nearly alike.
    """
    size, width = first.shape[-2:]
    sides = []
    for rows in (first, second):
        mean = rows.mean(-2, keepdim=True)
        centred = rows - mean
        along = (centred * mean).sum(-1)
        sides.append((centred, along, 2 * along + centred.square().sum(-1)))
    (x, u, own_x), (y, v, own_y) = sides
    squares = _gram(torch.cat([x, y], dim=-1).mT).square()
    n_pairs = size * (size - 1)

    def covariance(block: Tensor, u: Tensor, v: Tensor, own_u: Tensor, own_v: Tensor) -> Tensor:
        every = 2 * size * (u * v).sum(-1) + block.sum((-2, -1))
        # Each form sums to 0 over all i and j, so over i ≠ j to minus its diagonal.
        return every - (own_u * own_v).sum(-1) - own_u.sum(-1) * own_v.sum(-1) / n_pairs

    return _pearson(
        covariance(squares[..., :width, width:], u, v, own_x, own_y),
        covariance(squares[..., :width, :width], u, u, own_x, own_x),
        covariance(squares[..., width:, width:], v, v, own_y, own_y),
        n_pairs,
    )


def _pearson(
    products: Tensor, first_squares: Tensor, second_squares: Tensor, n_pairs: int
) -> tuple[Tensor, Tensor]:
    defined = first_squares.minimum(second_squares) > MIN_VARIANCE * n_pairs
    scale = torch.where(defined, first_squares * second_squares, 1).rsqrt()
    return products * scale * defined, defined


def _gram(rows: Tensor) -> Tensor:
    """(..., N, D) -> (..., N, N), in full precision even under autocast."""
    with torch.autocast("cuda" if rows.is_cuda else "cpu", enabled=False):
        return rows @ rows.mT
