"""The pressure's ρ for a stack, with its gradient in closed form. Autograd's costs far more."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from compolab.kernels.layers import dense
from compolab.kernels.library import needs_torch, serves, try_fused

Correlation = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def cosine_correlation(
    x: Tensor, y: Tensor, min_variance: float, in_torch: Correlation
) -> tuple[Tensor, Tensor]:
    """What `in_torch` gives for rows (..., B, D) and (..., B, K), but faster for a stack.

    That is Pearson's ρ of their cosines over the pairs i ≠ j, or 0, and whether both sides vary.
    """
    if x.dim() == y.dim() == 3 and len(x) == len(y) and x.shape[1] > 2 and serves(x, y):
        fallback = lambda *_: in_torch(x, y)  # noqa: E731
        return try_fused(FusedCorrelation, fallback, x, y, min_variance, in_torch)
    return in_torch(x, y)


class FusedCorrelation(torch.autograd.Function):
    """For centred cosines, ρ = A·B / (|A| |B|), and ∂ρ/∂A = (B / |B| − ρ A / |A|) / |A|."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, y: Tensor, min_variance: float, in_torch: Correlation
    ) -> tuple[Tensor, Tensor]:
        first, second = _centred_cosines(x), _centred_cosines(y)
        a, b, n_pairs = first[0].flatten(1), second[0].flatten(1), x.shape[1] * (x.shape[1] - 1)
        norms = torch.stack([torch.linalg.vector_norm(each, dim=1) for each in (a, b)])
        defined = norms.amin(0) > (min_variance * n_pairs) ** 0.5
        inverses = torch.where(defined, norms.reciprocal(), 0)
        rho = torch.linalg.vecdot(a, b) * inverses.prod(0)
        ctx.save_for_backward(x, y, rho, inverses, *first, *second)
        ctx.in_torch = in_torch
        return rho, defined

    @staticmethod
    def backward(ctx: Any, d_rho: Tensor, _d_defined: Tensor) -> tuple[Tensor | None, ...]:
        x, y, rho, inverses, *saved = ctx.saved_tensors
        if needs_torch(d_rho):
            backward = torch.func.vjp(ctx.in_torch, x, y, has_aux=True)[1]
            return *backward(d_rho), None, None
        sides, twice = (saved[:3], saved[3:]), 2 * d_rho  # Each pair is in the matrix twice.
        of_other = (twice * inverses.prod(0))[:, None, None]
        of_own = (-twice * rho * inverses.square())[..., None, None]
        gradients: list[Tensor | None] = [None] * 4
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
