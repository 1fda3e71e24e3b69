"""Softmax and its relatives over the last axis: in C where that is short, and else in torch."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from compolab.kernels.library import call, needs_torch, serves, try_fused

MAX_COLUMNS = 64  # As in softmax.c.


def softmax(logits: Tensor) -> Tensor:
    return _softmax(logits, False)


def log_softmax(logits: Tensor) -> Tensor:
    return _softmax(logits, True)


def harden(scores: Tensor) -> Tensor:
    """The one-hot of the first largest entry, without a gradient: (..., V) -> (..., V)."""
    if _fusable(scores):
        with suppress(RuntimeError):  # Under `torch.func`, a tensor has no address.
            one_hot = scores.new_empty(scores.shape)
            call("one_hot_of_largest", _rows_and_columns(scores), scores, one_hot)
            return one_hot
    return torch.zeros_like(scores).scatter_(-1, scores.argmax(-1, keepdim=True), 1.0)


def straight_through(scores: Tensor, hard: Tensor | None = None) -> Tensor:
    """The one-hot of the largest score, with the gradient of their softmax: (..., V) -> (..., V).

    Where `hard`, which is broadcast against the scores, is false, the value is the softmax too.
    """
    if _fusable(scores):
        return try_fused(FusedStraightThrough, _torch_straight_through, scores, hard)
    return _torch_straight_through(scores, hard)


def _torch_straight_through(scores: Tensor, hard: Tensor | None) -> Tensor:
    soft = scores.softmax(-1)
    to_one_hot = harden(scores) - soft.detach()
    return soft + (to_one_hot if hard is None else to_one_hot * hard)


def cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Logits (..., N) and the right choices (...) -> nats, and whether the likeliest is right."""
    fit = labels.shape == logits.shape[:-1] and labels.dtype is torch.int64 and labels.is_cpu
    if fit and _fusable(logits):
        return try_fused(FusedCrossEntropy, _torch_cross_entropy, logits, labels)
    return _torch_cross_entropy(logits, labels)


def _torch_cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    nats = -logits.log_softmax(-1).gather(-1, labels.unsqueeze(-1)).squeeze(-1)
    return nats, logits.argmax(-1) == labels


def _softmax(x: Tensor, logarithm: bool) -> Tensor:
    if _fusable(x):
        return try_fused(FusedSoftmax, _torch_softmax, x, logarithm)
    return _torch_softmax(x, logarithm)


def _torch_softmax(x: Tensor, logarithm: bool) -> Tensor:
    return x.log_softmax(-1) if logarithm else x.softmax(-1)


def _fusable(x: Tensor) -> bool:
    return x.dim() > 0 and x.shape[-1] <= MAX_COLUMNS and serves(x)


def _rows_and_columns(x: Tensor) -> tuple[int, int]:
    columns = x.shape[-1]
    return x.numel() // columns, columns


class FusedSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, logarithm: bool) -> Tensor:
        ctx.integers = (*_rows_and_columns(x), logarithm)
        y = x.new_empty(x.shape)
        call("softmax_forward", ctx.integers, x, y)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor, None]:
        (y,) = ctx.saved_tensors
        if needs_torch(d_y):
            _, _, logarithm = ctx.integers
            weighted, p = (d_y, y.exp()) if logarithm else (d_y * y, y)
            return weighted - p * weighted.sum(-1, keepdim=True), None
        d_x = torch.empty_like(y)
        call("softmax_backward", ctx.integers, y, d_y, d_x)
        return d_x, None


class FusedStraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, hard: Tensor | None) -> Tensor:
        ctx.integers = (*_rows_and_columns(scores), False)
        soft, one_hot = scores.new_empty(scores.shape), scores.new_empty(scores.shape)
        call("softmax_forward", ctx.integers, scores, soft)
        call("one_hot_of_largest", ctx.integers[:2], scores, one_hot)
        ctx.save_for_backward(scores, soft)
        # A lerp gives either end exactly and keeps NaN, and costs less than `where`.
        return soft.lerp(one_hot, 1.0 if hard is None else hard.to(soft.dtype))

    @staticmethod
    def backward(ctx: Any, d_symbols: Tensor) -> tuple[Tensor, None]:
        scores, soft = ctx.saved_tensors
        if needs_torch(d_symbols):
            soft = scores.softmax(-1)
            return soft * (d_symbols - (d_symbols * soft).sum(-1, keepdim=True)), None
        d_scores = torch.empty_like(soft)
        call("softmax_backward", ctx.integers, soft, d_symbols, d_scores)
        return d_scores, None


class FusedCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        nats, slopes = logits.new_empty(labels.shape), logits.new_empty(logits.shape)
        right = labels.new_empty(labels.shape, dtype=torch.bool)
        if call("cross_entropy", _rows_and_columns(logits), logits, labels, nats, slopes, right):
            raise RuntimeError("a label is out of range")  # Torch then says which.
        ctx.save_for_backward(logits, labels, slopes)
        ctx.set_materialize_grads(False)
        return nats, right

    @staticmethod
    def backward(ctx: Any, d_nats: Tensor | None, _d_right: None) -> tuple[Tensor | None, None]:
        logits, labels, slopes = ctx.saved_tensors
        if d_nats is None:
            return None, None
        if torch.is_grad_enabled():
            slopes = logits.softmax(-1) - torch.nn.functional.one_hot(labels, logits.shape[-1])
        return slopes * d_nats.unsqueeze(-1), None
