"""Torch functions that vmap can't batch, or only slowly, written out for one run.

Each takes the `PlainStack`, and then the arguments of the function that it stands for. It may
return `NotImplemented`, to leave a call to vmap after all. The torch functions that it calls get
their own formulas only inside `with stack`, which makes every call slower.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from compolab.kernels.layers import dense, elu
from compolab.kernels.recurrent import gru_step

State = tuple[Tensor, ...]


def _linear(stack: Any, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """By way of `dense`, which is faster than the product and the sum that vmap makes of it."""

    def for_all(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        bias = weight.new_zeros(weight.shape[:-1]) if bias is None else bias
        bias = bias.view(len(x), 1, -1)
        if x.dim() == weight.dim() == 3:
            return dense(x, weight.mT, bias)
        rows, matrix = (each.reshape(len(x), -1, x.shape[-1]) for each in (x, weight))
        return dense(rows, matrix.mT, bias).view(*x.shape[:-1], *weight.shape[1:-1])

    return stack.for_all_runs(for_all)(x, weight, bias)


def _elu(stack: Any, x: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return stack.for_all_runs(elu)(x) if alpha == 1 and not inplace else NotImplemented


def _embedding(_stack: Any, ids: Tensor, weight: Tensor, padding_idx: Any, **more: Any) -> Tensor:
    """By itself, vmap keeps the gradient from the padding's row in the first run only."""
    if padding_idx is None:
        return NotImplemented
    rows = F.embedding(ids, weight, **more)
    return torch.where((ids == padding_idx % len(weight)).unsqueeze(-1), rows.detach(), rows)


def _dropout(
    stack: Any, x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """As torch does it on a CPU. Only the masks are drawn run by run."""
    if not (training and 0 < p < 1 and x.is_cpu):
        return NotImplemented

    def masks(x: Tensor) -> Tensor:
        own = torch.empty_like(x[0])  # Torch fills a mask in the order of x's memory.
        kept = x.new_empty_strided(x.shape, (own.numel(), *own.stride()))
        for row, generator in zip(kept, stack.streams.torch_generators, strict=True):
            row.bernoulli_(1 - p, generator=generator)
        return kept.div_(1 - p)

    mask = stack.for_all_runs(masks)(x)
    return x.mul_(mask) if inplace else x * mask


def _gru(stack: Any, x: Tensor, state: State, *weights: Any) -> State:
    return (stack.for_all_runs(gru_step)(*_sums(stack, x, state, *weights), state[0]),)


def _lstm(stack: Any, x: Tensor, state: State, *weights: Any) -> State:
    write, keep, new, show = torch.add(*_sums(stack, x, state, *weights)).chunk(4, -1)
    cell = keep.sigmoid() * state[1] + write.sigmoid() * new.tanh()
    return show.sigmoid() * cell.tanh(), cell


def _elman(squash: Any, stack: Any, x: Tensor, state: State, *weights: Any) -> State:
    return (squash(torch.add(*_sums(stack, x, state, *weights))),)


def _sums(
    stack: Any, x: Tensor, state: State, w_x: Tensor, w_h: Tensor, b_x: Any, b_h: Any
) -> tuple[Tensor, Tensor]:
    """What the gates get from the input, and what they get from the state."""
    return _linear(stack, x, w_x, b_x), _linear(stack, state[0], w_h, b_h)


def _cell(step: Any, stack: Any, x: Tensor, state: Any, *weights: Any) -> Any:
    """As `nn.GRUCell` and its kin call it. Only an LSTM's state is a pair."""
    if torch.is_tensor(state):
        return step(stack, x, (state,), *weights)[0]
    return step(stack, x, state, *weights)


def _recurrent(
    step: Any,
    stack: Any,
    x: Tensor,
    first: Any,
    weights: Sequence[Tensor],
    has_biases: bool,
    n_layers: int,
    dropout: float,
    training: bool,
    bidirectional: bool,
    batch_first: bool,
) -> State:
    """As `nn.GRU` and its kin call it: the top layer's outputs, and each layer's last state."""
    first, n_weights = (first,) if torch.is_tensor(first) else first, 4 if has_biases else 2
    x, last = x.transpose(0, 1) if batch_first else x, list[State]()
    for layer in range(n_layers):
        if layer:
            with stack:
                x = F.dropout(x, dropout, training)
        directions = []
        for order in (1, -1)[: 1 + bidirectional]:
            own = [*weights[len(last) * n_weights :][:n_weights], None, None][:4]
            states = [tuple(part[len(last)] for part in first)]
            for symbol in x.unbind()[::order]:
                states.append(step(stack, symbol, states[-1], *own))
            directions.append(torch.stack([state[0] for state in states[1:]][::order]))
            last.append(states[-1])
        x = torch.cat(directions, -1)
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*last, strict=True))


def _attention(
    stack: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """softmax(Q Kᵀ / √d + mask) V."""
    if enable_gqa:
        return NotImplemented
    scores = query @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
    if attn_mask is None:
        shares = scores.softmax(-1)
    else:
        is_bias = attn_mask.is_floating_point()
        scores = scores + attn_mask if is_bias else scores.masked_fill(~attn_mask, -math.inf)
        sees_nothing = scores.isneginf().all(-1, keepdim=True)  # As in torch, it then gets zeros.
        shares = scores.masked_fill(sees_nothing, 0).softmax(-1) * ~sees_nothing
    with stack:
        return F.dropout(shares, dropout_p) @ value


def _multi_head(stack: Any, *args: Any, **kwargs: Any) -> Any:
    """Torch's own Python code, opened so that the functions that it calls get their formulas."""
    # If query, key and value are one object, torch takes a path whose backward pass is slow.
    apart = [each.contiguous().view_as(each) for each in args[:3]]
    function = F.multi_head_attention_forward
    with stack:
        return torch.overrides.redispatch_function(function, (), (*apart, *args[3:]), kwargs)


_tanh, _relu = partial(_elman, torch.tanh), partial(_elman, torch.relu)

FORMULAS: dict[Any, Callable[..., Any]] = {
    F.linear: _linear,
    F.elu: _elu,
    F.embedding: _embedding,
    F.dropout: _dropout,
    torch.gru_cell: partial(_cell, _gru),
    torch.lstm_cell: partial(_cell, _lstm),
    torch.rnn_tanh_cell: partial(_cell, _tanh),
    torch.rnn_relu_cell: partial(_cell, _relu),
    torch.gru: partial(_recurrent, _gru),
    torch.lstm: partial(_recurrent, _lstm),
    torch.rnn_tanh: partial(_recurrent, _tanh),
    torch.rnn_relu: partial(_recurrent, _relu),
    F.scaled_dot_product_attention: _attention,
}
if hasattr(torch.overrides, "redispatch_function"):  # Without it, attention is only slower.
    FORMULAS[F.multi_head_attention_forward] = _multi_head
