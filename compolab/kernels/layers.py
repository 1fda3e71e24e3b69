"""Dense layers with a run axis: in C where that applies, and else in torch."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import elu_, embedding_bag

from compolab.kernels.library import (
    call,
    has_avx512,
    needs_torch,
    serves,
    torch_gradients,
    try_fused,
)

MAX_WEIGHTS = 2**18  # Of one run's matrix. Larger products are better left to torch's BLAS.
MIN_LONE_WEIGHTS = 2**15  # With fewer, a lone run's call of C costs about what it saves.


def dense(x: Tensor, weight: Tensor, bias: Tensor, elu: bool = False) -> Tensor:
    """x (R, B, n_in) @ weight (R, n_in, n_out) + bias (R, 1, n_out), and then perhaps the ELU.

    Ids (R, B, L) stand for L one-hots side by side.
    """
    return dense_layers(x, [(weight, bias, elu)])


def dense_layers(x: Tensor, layers: Sequence[tuple[Tensor, Tensor, bool]]) -> Tensor:
    """`dense` for each of `layers` in turn. In C, a run passes them all while it is cached."""
    if x.shape[0] > 1 or _pays_for_one_run(layers):
        weights, biases, elus = zip(*layers, strict=True)
        if _fit(x, weights, biases) and serves(x, *weights, *biases):
            return try_fused(FusedDense, _flat_torch_dense, elus, x, *weights, *biases)
    return torch_dense(x, layers)


def _pays_for_one_run(layers: Sequence[tuple[Tensor, Tensor, bool]]) -> bool:
    """Without AVX-512, torch's BLAS is as fast on a single product, and costs less to call."""
    return has_avx512() and sum(weight.numel() for weight, _, _ in layers) >= MIN_LONE_WEIGHTS


def torch_dense(x: Tensor, layers: Iterable[tuple[Tensor, Tensor, bool]]) -> Tensor:
    for weight, bias, elu in layers:
        is_ids = not x.is_floating_point() and x.shape[-1] < weight.shape[1]
        x = bias + _rows(x, weight) if is_ids else torch.baddbmm(bias, x, weight)
        x = elu_(x) if elu else x
    return x


def _rows(ids: Tensor, weight: Tensor) -> Tensor:
    """The sum of the rows of `weight` (R, L V, n_out) that ids (R, B, L) choose."""
    (runs, batch, length), n_in = ids.shape, weight.shape[1]
    starts = torch.arange(0, runs * n_in, n_in // length, device=ids.device).view(runs, 1, length)
    sums = embedding_bag((ids + starts).flatten(0, 1), weight.flatten(0, 1), mode="sum")
    return sums.view(runs, batch, -1)


def _flat_torch_dense(elus: Sequence[bool], x: Tensor, *weights_and_biases: Tensor) -> Tensor:
    weights, biases = weights_and_biases[: len(elus)], weights_and_biases[len(elus) :]
    return torch_dense(x, zip(weights, biases, elus, strict=True))


def _fit(x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor]) -> bool:
    """C trusts its pointers, so shapes that don't fit go to torch, which names the mistake."""
    runs, n_in = x.shape[0], x.shape[-1]
    for weight, bias in zip(weights, biases, strict=True):
        n_out = bias.shape[-1]
        shapes = (runs, n_in, n_out), (runs, 1, n_out)
        if (weight.shape, bias.shape) != shapes or n_in * n_out > MAX_WEIGHTS:
            return False
        n_in = n_out
    return x.dim() == 3


class FusedDense(torch.autograd.Function):
    """A weight that is stored transposed, as `nn.Linear`'s is, is read and learned that way."""

    @staticmethod
    def forward(ctx: Any, elus: Sequence[bool], x: Tensor, *weights_and_biases: Tensor) -> Tensor:
        runs, batch, depth = ctx.sizes = (*x.shape[:2], len(elus))
        weights, biases = weights_and_biases[:depth], list(weights_and_biases[depth:])
        layers = zip(weights, elus, strict=True)
        ctx.layout = [(*w.shape[1:], not w.is_contiguous(), elu) for w, elu in layers]
        ys = [x.new_empty(runs, batch, n_out) for _, n_out, _, _ in ctx.layout]
        call("dense_forward", ctx.sizes, sum(ctx.layout, ()), x, _stored(ctx, weights), biases, ys)
        ctx.save_for_backward(x, *weights_and_biases, *ys[:-1], ys[-1] if elus[-1] else None)
        return ys[-1]

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        (_, batch, depth), saved = ctx.sizes, ctx.saved_tensors
        inputs, ys, x = saved[:-depth], list(saved[-depth:]), saved[0]
        if needs_torch(d_y):
            elus = [elu for *_, elu in ctx.layout]
            return None, *torch_gradients(partial(_flat_torch_dense, elus), inputs, d_y)
        weights = _stored(ctx, inputs[1 : 1 + depth])
        stored = zip([x, *weights, *inputs[1 + depth :]], ctx.needs_input_grad[1:], strict=True)
        d_x, *others = (each.new_empty(each.shape) if needed else None for each, needed in stored)
        work = x.new_empty(2 * batch * max(n_out for _, n_out, _, _ in ctx.layout))
        arrays = x, weights, ys, d_y, work, d_x, others[:depth], others[depth:]
        call("dense_backward", ctx.sizes, sum(ctx.layout, ()), *arrays)
        return None, d_x, *_stored(ctx, others[:depth]), *others[depth:]


def _stored(ctx: Any, weights: Sequence[Any]) -> list[Any]:
    """Transpose the matrices of the layers whose weight is flipped."""
    layers = zip(weights, ctx.layout, strict=True)
    return [w.mT if flipped and w is not None else w for w, (_, _, flipped, _) in layers]


def elu(x: Tensor) -> Tensor:
    in_torch = torch.nn.functional.elu
    return try_fused(FusedELU, in_torch, x) if x.is_contiguous() and serves(x) else in_torch(x)


class FusedELU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        y = torch.empty_like(x)
        call("elu_alone", (x.numel(),), x, y, None, None)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> Tensor:
        (y,) = ctx.saved_tensors
        if needs_torch(d_y):
            return d_y * (y.clamp_max(0) + 1)
        d_x = torch.empty_like(y)
        call("elu_alone", (y.numel(),), None, y, d_y, d_x)
        return d_x
