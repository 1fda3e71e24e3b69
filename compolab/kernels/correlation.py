"""The fast form of the pressure's ρ. `losses.topographic` has the textbook form."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from compolab.kernels.library import call, serves, torch_gradients, try_fused

Correlation = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]

# Distances that vary less than this differ only by rounding, and their correlation is noise.
MIN_VARIANCE = 1e-10
MAX_PAIRWISE = 128  # Up to this batch size, listing the pairs is cheapest at any width.


def fast_correlation(x: Tensor, y: Tensor, textbook: Correlation) -> tuple[Tensor, Tensor]:
    """What `textbook` gives for rows (..., B, D) and (..., B, K).

    A large batch needn't list its pairs, and a stack gets its gradient in closed form.
    """
    if x.shape[-2] > max(MAX_PAIRWISE, x.shape[-1] + y.shape[-1]):
        return _without_pairs(unit_rows(x), unit_rows(y))
    if x.dim() == 3 and x.shape[:-1] == y.shape[:-1] and x.shape[1] > 2 and serves(x, y):
        return try_fused(FusedCorrelation, lambda *_: textbook(x, y), x, y, textbook)
    return textbook(x, y)


def unit_rows(rows: Tensor) -> Tensor:
    """Rows whose products are cosines: (..., B, D) -> (..., B, D)."""
    rows = rows.to(torch.promote_types(rows.dtype, torch.float32))
    return rows * (rows.square().sum(-1, keepdim=True) + 1e-20).rsqrt()


def gram(rows: Tensor) -> Tensor:
    """The products of all rows: (..., N, D) -> (..., N, N), in full precision under autocast."""
    with torch.autocast("cuda" if rows.is_cuda else "cpu", enabled=False):
        return rows @ rows.mT


def pearson(xy: Tensor, xx: Tensor, yy: Tensor, n_pairs: int) -> tuple[Tensor, Tensor]:
    """ρ from sums of centred products, or 0 if a side is constant, and whether it is defined."""
    defined = xx.minimum(yy) > MIN_VARIANCE * n_pairs
    return xy * torch.where(defined, xx * yy, 1).rsqrt() * defined, defined


def _without_pairs(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """ρ of the products among rows (..., B, D) and among rows (..., B, K), linear in B.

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
    squares = gram(torch.cat([x, y], dim=-1).mT).square()
    n_pairs = size * (size - 1)

    def covariance(block: Tensor, u: Tensor, v: Tensor, own_u: Tensor, own_v: Tensor) -> Tensor:
        every = 2 * size * (u * v).sum(-1) + block.sum((-2, -1))
        # Each form sums to 0 over all i and j, so over i ≠ j to minus its diagonal.
        return every - (own_u * own_v).sum(-1) - own_u.sum(-1) * own_v.sum(-1) / n_pairs

    return pearson(
        covariance(squares[..., :width, width:], u, v, own_x, own_y),
        covariance(squares[..., :width, :width], u, u, own_x, own_x),
        covariance(squares[..., width:, width:], v, v, own_y, own_y),
        n_pairs,
    )


class FusedCorrelation(torch.autograd.Function):
    """The C code finds ρ's gradient while a run's cosines are still in the cache."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor, textbook: Correlation) -> tuple[Tensor, Tensor]:
        runs, batch, width_x, width_y = sizes = (*x.shape, y.shape[2])
        least_norm = x.new_tensor((MIN_VARIANCE * batch * (batch - 1)) ** 0.5)
        work = x.new_empty(batch * (width_x + width_y + 3 * batch + 2))
        rho, defined = x.new_empty(runs), x.new_empty(runs, dtype=torch.bool)
        slopes = [rows.new_empty(rows.shape) if rows.requires_grad else None for rows in (x, y)]
        call("correlation", sizes, x, y, least_norm, work, rho, defined, *slopes)
        ctx.save_for_backward(x, y, *slopes)
        ctx.textbook = textbook
        return rho, defined

    @staticmethod
    def backward(ctx: Any, d_rho: Tensor, _d_defined: Tensor) -> tuple[Tensor | None, ...]:
        x, y, *slopes = ctx.saved_tensors
        if torch.is_grad_enabled():
            return *torch_gradients(lambda *rows: ctx.textbook(*rows)[0], (x, y), d_rho), None
        return *(None if each is None else each * d_rho[:, None, None] for each in slopes), None
