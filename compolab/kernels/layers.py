"""A dense layer and an LSTM step with a run axis: in C where that applies, and else in torch."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from compolab.kernels.library import call, needs_torch, serves, try_fused

MAX_WEIGHTS = 2**18  # Of one run's matrix. Larger products are better left to torch's BLAS.


def dense(x: Tensor, weight: Tensor, bias: Tensor, elu: bool = False) -> Tensor:
    """x (R, B, n_in) @ weight (R, n_in, n_out) + bias (R, 1, n_out), and then perhaps the ELU."""
    # For a lone run, a call of C from Python costs more than it saves.
    if weight.shape[:1] != (1,) and _fusable(x, weight, bias):
        runs, n_in, n_out = weight.shape
        if x.shape[::2] == (runs, n_in) and bias.shape == (runs, 1, n_out):
            return try_fused(FusedDense, torch_dense, x, weight, bias, elu)
    return torch_dense(x, weight, bias, elu)


def torch_dense(x: Tensor, weight: Tensor, bias: Tensor, elu: bool) -> Tensor:
    y = torch.baddbmm(bias, x, weight)
    return torch.nn.functional.elu(y) if elu else y


def lstm_step(
    weight: Tensor, x: Tensor, hidden: Tensor | None, cell: Tensor
) -> tuple[Tensor, Tensor]:
    """The next hidden and cell states, each (R, B, size), for an input x (R, B, n_in).

    `weight` is (R, n_in + size, 4 size). The gates are input, forget, output and candidate.
    A `hidden` of None stands for zeros, and spares most of the work.
    """
    states = [cell] if hidden is None else [hidden, cell]
    if _fusable(x, weight, *states):
        runs, batch, n_in, size = *x.shape, cell.shape[-1]
        states_fit = states[0].shape == cell.shape == (runs, batch, size)
        if states_fit and weight.shape == (runs, n_in + size, 4 * size):
            return try_fused(FusedLSTMStep, torch_lstm_step, weight, x, hidden, cell)
    return torch_lstm_step(weight, x, hidden, cell)


def torch_lstm_step(
    weight: Tensor, x: Tensor, hidden: Tensor | None, cell: Tensor
) -> tuple[Tensor, Tensor]:
    size = cell.shape[-1]
    sums = x.bmm(weight[:, :-size]) if hidden is None else torch.cat([x, hidden], -1).bmm(weight)
    switches, candidate = sums.split([3 * size, size], dim=-1)
    write, keep, show = switches.sigmoid().chunk(3, dim=-1)
    cell = torch.addcmul(keep * cell, write, candidate.tanh())
    return show * cell.tanh(), cell


class FusedDense(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, elu: bool) -> Tensor:
        runs, batch, _, n_out = ctx.sizes = (*x.shape, weight.shape[2])
        y = x.new_empty(runs, batch, n_out)
        call("dense_forward", (*ctx.sizes, elu), x, weight, bias, y)
        ctx.save_for_backward(x, weight, bias, y if elu else None)
        return y

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, bias, y = ctx.saved_tensors
        if needs_torch(d_y):
            in_torch = partial(torch_dense, elu=y is not None)
            return *_torch_gradients(in_torch, (x, weight, bias), [d_y]), None
        work = None if y is None else y.new_empty(y.shape[1:])
        gradients = _room_for_gradients(ctx, x, weight, bias)
        call("dense_backward", ctx.sizes, x, weight, y, d_y, work, *gradients)
        return *gradients, None


class FusedLSTMStep(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, weight: Tensor, x: Tensor, hidden: Tensor | None, cell: Tensor
    ) -> tuple[Tensor, Tensor]:
        runs, batch, _, size = ctx.sizes = (*x.shape, cell.shape[2])
        gates, squashed = x.new_empty(runs, batch, 4 * size), x.new_empty(cell.shape)
        states = x.new_empty(cell.shape), x.new_empty(cell.shape)
        call("lstm_forward", ctx.sizes, weight, x, hidden, cell, gates, squashed, *states)
        ctx.save_for_backward(weight, x, hidden, cell, gates, squashed)
        return states

    @staticmethod
    def backward(ctx: Any, d_hidden: Tensor, d_cell: Tensor) -> tuple[Tensor | None, ...]:
        weight, x, hidden, cell, gates, _ = saved = ctx.saved_tensors
        if needs_torch(d_hidden, d_cell):
            inputs = weight, x, torch.zeros_like(cell) if hidden is None else hidden, cell
            found = _torch_gradients(torch_lstm_step, inputs, [d_hidden, d_cell])
            return *found[:2], None if hidden is None else found[2], found[3]
        gradients = (*_room_for_gradients(ctx, weight, x, hidden), x.new_empty(cell.shape))
        if hidden is None and gradients[0] is not None:
            gradients[0].zero_()
        work = gates.new_empty(gates.shape[1:])
        call("lstm_backward", ctx.sizes, *saved, d_hidden, d_cell, work, *gradients)
        return gradients


def _fusable(x: Tensor, weight: Tensor, *others: Tensor) -> bool:
    """C trusts its pointers, so shapes that don't fit go to torch, which names the mistake."""
    small = x.dim() == weight.dim() == 3 and weight.shape[1] * weight.shape[2] <= MAX_WEIGHTS
    return small and serves(x, weight, *others)


def _room_for_gradients(ctx: Any, *inputs: Tensor) -> list[Tensor | None]:
    needs = zip(inputs, ctx.needs_input_grad, strict=False)
    return [each.new_empty(each.shape) if needed else None for each, needed in needs]


def _torch_gradients(
    function: Callable[..., Any], inputs: Sequence[Tensor], incoming: Sequence[Tensor]
) -> tuple[Tensor, ...]:
    outputs, backward = torch.func.vjp(function, *inputs)[:2]
    return backward(tuple(incoming) if isinstance(outputs, tuple) else incoming[0])
