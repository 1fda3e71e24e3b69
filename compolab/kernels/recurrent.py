"""An LSTM and a GRU's step with a run axis: in C where that applies, and else in torch."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from compolab.kernels.layers import MAX_WEIGHTS
from compolab.kernels.library import call, needs_torch, serves, torch_gradients, try_fused


def lstm_states(
    w_x: Tensor, w_h: Tensor, inputs: Tensor, hidden: Tensor | None, cell: Tensor
) -> Iterator[Tensor]:
    """The hidden state (R, B, size) after each of `inputs`: rows (L, R, B, V), or ids (L, R, B).

    A step reads its input only when its state is asked for, so a sender can fill in ids as it
    speaks. w_x is (R, V, 4 size) and w_h (R, size, 4 size), with the gates in the order input,
    forget, output and candidate. A first `hidden` of None stands for zeros, and saves work.
    """
    if not _fusable(w_x, w_h, inputs, hidden, cell):
        return torch_lstm(w_x, w_h, inputs, hidden, cell)
    try:
        gates, cells, *states = FusedLSTM.apply(w_x, w_h, inputs, hidden, cell)
    except RuntimeError:  # `torch.func` and forward-mode autograd refuse it.
        return torch_lstm(w_x, w_h, inputs, hidden, cell)
    return _fill(w_x, w_h, inputs, [hidden, *states], [cell, *cells], gates)


def torch_lstm(
    w_x: Tensor, w_h: Tensor, inputs: Tensor, hidden: Tensor | None, cell: Tensor
) -> Iterator[Tensor]:
    runs, size = torch.arange(len(w_x), device=w_x.device)[:, None], cell.shape[-1]
    for x in inputs:
        sums = x.bmm(w_x) if x.is_floating_point() else w_x[runs, x.clone()]
        sums = sums if hidden is None else sums.baddbmm(hidden, w_h)
        switches, candidate = sums.split([3 * size, size], dim=-1)
        write, keep, show = switches.sigmoid().chunk(3, dim=-1)
        cell = torch.addcmul(keep * cell, write, candidate.tanh())
        hidden = show * cell.tanh()
        yield hidden


def _fusable(w_x: Tensor, w_h: Tensor, inputs: Tensor, hidden: Tensor | None, cell: Tensor) -> bool:
    """C trusts its pointers, so shapes that don't fit go to torch, which names the mistake."""
    is_ids, hidden = inputs.dtype is torch.int64, cell if hidden is None else hidden
    if not (serves(w_x, w_h, hidden, cell, *[inputs] * (not is_ids)) and inputs.is_cpu):
        return False
    (runs, batch, size), n_in = cell.shape, w_x.shape[1]
    found = w_x.shape, w_h.shape, hidden.shape, inputs.shape[1:]
    wanted = (runs, n_in, 4 * size), (runs, size, 4 * size), cell.shape, (runs, batch, n_in)
    return found == (*wanted[:3], wanted[3][: 3 - is_ids]) and 4 * size**2 <= MAX_WEIGHTS


def _rows_and_ids(inputs: Tensor) -> tuple[Tensor | None, Tensor | None]:
    return (inputs, None) if inputs.is_floating_point() else (None, inputs)


def _fill(
    w_x: Tensor, w_h: Tensor, inputs: Tensor, hiddens: Sequence[Any], cells: Any, gates: Tensor
) -> Iterator[Tensor]:
    sizes = (*cells[0].shape[:2], w_x.shape[1], w_h.shape[1])
    for t, x in enumerate(inputs.detach()):
        arrays = *_rows_and_ids(x), hiddens[t], cells[t], gates[t], hiddens[t + 1], cells[t + 1]
        if call("lstm_forward", sizes, w_x, w_h, *arrays):
            raise IndexError(f"an LSTM for {w_x.shape[1]} symbols got an id out of range")
        yield hiddens[t + 1]


class FusedLSTM(torch.autograd.Function):
    """One backward pass for all steps. `forward` only makes room for what `_fill` computes."""

    @staticmethod
    def forward(
        ctx: Any, w_x: Tensor, w_h: Tensor, inputs: Tensor, hidden: Tensor | None, cell: Tensor
    ) -> tuple[Tensor, ...]:
        steps, (runs, batch, size) = len(inputs), cell.shape
        gates = cell.new_empty(steps, runs, batch, 4 * size)
        cells = cell.new_empty(steps, runs, batch, size)
        states = [cell.new_empty(cell.shape) for _ in range(steps)]
        ctx.save_for_backward(w_x, w_h, hidden, cell, gates, cells, *states)
        ctx.inputs = inputs  # `save_for_backward` would refuse ids that are filled in later.
        ctx.mark_non_differentiable(gates, cells)
        ctx.set_materialize_grads(False)
        return gates, cells, *states

    @staticmethod
    def backward(ctx: Any, _d_gates: None, _d_cells: None, *d_states: Any) -> tuple[Any, ...]:
        w_x, w_h, hidden, cell, gates, cells, *states = ctx.saved_tensors
        inputs, (rows, ids) = ctx.inputs, _rows_and_ids(ctx.inputs)
        if needs_torch(*(each for each in d_states if each is not None)):

            def in_torch(w_x: Tensor, w_h: Tensor, x: Tensor, *first: Tensor) -> list[Tensor]:
                return list(torch_lstm(w_x, w_h, x if ids is None else ids, *first))

            given = w_x, w_h, rows, hidden, cell, *d_states
            filled = [torch.zeros_like(cell) if each is None else each for each in given]
            found = torch_gradients(in_torch, filled[:5], filled[5:])
        else:
            d_x = rows.new_empty(rows.shape) if rows is not None and rows.requires_grad else None
            d_w_x, d_w_h, d_hidden, d_cell = (x.new_empty(x.shape) for x in (w_x, w_h, cell, cell))
            found = d_w_x, d_w_h, d_x, d_hidden, d_cell
            sizes = (*cell.shape[:2], w_x.shape[1], w_h.shape[1], len(inputs))
            kept = rows, ids, [hidden, *states], [cell, *cells], gates, list(d_states)
            call("lstm_backward", sizes, w_x, w_h, *kept, gates.new_empty(gates.shape[2:]), *found)
        return tuple(x if ctx.needs_input_grad[i] else None for i, x in enumerate(found))


def gru_step(from_x: Tensor, from_hidden: Tensor, hidden: Tensor) -> Tensor:
    """The next state (..., size), from the input's and the state's sums (..., 3 size)."""
    fit = from_x.shape == from_hidden.shape == (*hidden.shape[:-1], 3 * hidden.shape[-1])
    if fit and serves(from_x, from_hidden, hidden):
        return try_fused(FusedGRUStep, torch_gru_step, from_x, from_hidden, hidden)
    return torch_gru_step(from_x, from_hidden, hidden)


def torch_gru_step(from_x: Tensor, from_hidden: Tensor, hidden: Tensor) -> Tensor:
    x_reset, x_keep, x_candidate = from_x.chunk(3, -1)
    h_reset, h_keep, h_candidate = from_hidden.chunk(3, -1)
    candidate = (x_candidate + (x_reset + h_reset).sigmoid() * h_candidate).tanh()
    return candidate.lerp(hidden, (x_keep + h_keep).sigmoid())


class FusedGRUStep(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        new = inputs[2].new_empty(inputs[2].shape)
        ctx.sizes = new.shape[:-1].numel(), new.shape[-1]
        call("gru_step", ctx.sizes, *inputs, new, *[None] * 4)
        ctx.save_for_backward(*inputs)
        return new

    @staticmethod
    def backward(ctx: Any, d_new: Tensor) -> tuple[Tensor, ...]:
        inputs = ctx.saved_tensors
        if needs_torch(d_new):
            return torch_gradients(torch_gru_step, inputs, d_new)
        gradients = tuple(each.new_empty(each.shape) for each in inputs)
        call("gru_step", ctx.sizes, *inputs, None, d_new, *gradients)
        return gradients
