"""The fast form of the pressure's ρ. `losses.topographic` has the textbook form."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from compolab.kernels.layers import dense
from compolab.kernels.library import needs_torch, serves, try_fused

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
    if x.dim() == y.dim() == 3 and len(x) == len(y) and x.shape[1] > 2 and serves(x, y):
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
    """For centred cosines, ρ = A·B / (|A| |B|), and ∂ρ/∂A = (B / |B| − ρ A / |A|) / |A|."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor, textbook: Correlation) -> tuple[Tensor, Tensor]:
        first, second = _centred_cosines(x), _centred_cosines(y)
        a, b, n_pairs = first[0].flatten(1), second[0].flatten(1), x.shape[1] * (x.shape[1] - 1)
        norms = torch.stack([torch.linalg.vector_norm(each, dim=1) for each in (a, b)])
        defined = norms.amin(0) > (MIN_VARIANCE * n_pairs) ** 0.5
        inverses = torch.where(defined, norms.reciprocal(), 0)
        rho = torch.linalg.vecdot(a, b) * inverses.prod(0)
        ctx.save_for_backward(x, y, rho, inverses, *first, *second)
        ctx.textbook = textbook
        return rho, defined

    @staticmethod
    def backward(ctx: Any, d_rho: Tensor, _d_defined: Tensor) -> tuple[Tensor | None, ...]:
        x, y, rho, inverses, *saved = ctx.saved_tensors
        if needs_torch(d_rho):
            backward = torch.func.vjp(ctx.textbook, x, y, has_aux=True)[1]
            return *backward(d_rho), None
        sides, twice = (saved[:3], saved[3:]), 2 * d_rho  # Each pair is in the matrix twice.
        of_other = (twice * inverses.prod(0))[:, None, None]
        of_own = (-twice * rho * inverses.square())[..., None, None]
        gradients: list[Tensor | None] = [None] * 3
        for side, (cosines, units, scale) in enumerate(sides):
            if ctx.needs_input_grad[side]:
                slopes = (sides[1 - side][0] * of_other).addcmul_(cosines, of_own[side])
                d_units = _product(slopes, units)
                along = torch.linalg.vecdot(d_units, units).unsqueeze(-1)
                gradients[side] = d_units.addcmul_(units, along, value=-1).mul_(scale)
        return tuple(gradients)


def _centred_cosines(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The cosines (R, B, B) less their mean, with a diagonal of 0; the unit rows; their scale."""
    size = rows.shape[1]
    scale = torch.linalg.vector_norm(rows, dim=-1, keepdim=True).square_().add_(1e-20).rsqrt_()
    units = rows * scale
    cosines = _product(units, units.mT)
    diagonal = cosines.diagonal(dim1=1, dim2=2).zero_()
    cosines.sub_(cosines.sum((1, 2), keepdim=True), alpha=1 / (size * (size - 1)))
    diagonal.zero_()
    return cosines, units, scale


def _product(left: Tensor, right: Tensor) -> Tensor:
    return dense(left, right, right.new_zeros(len(right), 1, right.shape[2]))
