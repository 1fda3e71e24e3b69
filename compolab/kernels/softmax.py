"""Softmax and its relatives over the last axis: in C where that is short, and else in torch."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from compolab.kernels.library import call, needs_torch, serves, try_fused

MAX_COLUMNS = 64  # As in softmax.c.
MIN_ENTRIES = 2048  # For a smaller softmax, a call of C from Python costs more than it saves.


def softmax(logits: Tensor) -> Tensor:
    return _softmax(logits, False)


def log_softmax(logits: Tensor) -> Tensor:
    return _softmax(logits, True)


def harden(scores: Tensor) -> Tensor:
    """The one-hot of the first largest entry, without a gradient: (..., V) -> (..., V)."""
    return torch.zeros_like(scores).scatter_(-1, largest(scores).unsqueeze(-1), 1.0)


def largest(scores: Tensor) -> Tensor:
    """`scores.argmax(-1)`, which torch finds slowly in short rows."""
    if _fusable(scores):
        with suppress(RuntimeError):  # Under `torch.func`, a tensor has no address.
            ids = scores.new_empty(scores.shape[:-1], dtype=torch.long)
            call("argmax", _rows_and_columns(scores), scores, ids)
            return ids
    return scores.argmax(-1)


def straight_through(scores: Tensor, hard: Tensor | None = None) -> Tensor:
    """The one-hot of the largest score, with the gradient of their softmax: (..., V) -> (..., V).

    In the runs for which `hard` (R,) is false, the value is the softmax too.
    """
    if _fusable(scores) and (hard is None or hard.shape[0] in (1, scores.shape[0])):
        return try_fused(FusedStraightThrough, _torch_straight_through, scores, hard)
    return _torch_straight_through(scores, hard)


def _torch_straight_through(scores: Tensor, hard: Tensor | None) -> Tensor:
    soft = scores.softmax(-1)
    to_one_hot = harden(scores) - soft.detach()
    return soft + (
        to_one_hot if hard is None else to_one_hot * hard.view(-1, *[1] * (soft.dim() - 1))
    )


def cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For A choices among N: logits (..., A, N) and the right ones (..., A) -> three of (...).

    They are the sum of the nats, 1 if all the likeliest are right, and the share that are.
    """
    fit = labels.shape == logits.shape[:-1] and labels.dtype is torch.int64 and labels.is_cpu
    if fit and _fusable(logits):
        return try_fused(FusedCrossEntropy, _torch_cross_entropy, logits, labels)
    return _torch_cross_entropy(logits, labels)


def _torch_cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    nats = -logits.log_softmax(-1).gather(-1, labels.unsqueeze(-1)).sum((-2, -1))
    right = logits.argmax(-1) == labels
    return nats, right.all(-1).float(), right.mean(-1, dtype=torch.float64)


def _softmax(x: Tensor, logarithm: bool) -> Tensor:
    if x.numel() >= MIN_ENTRIES and _fusable(x):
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
        rows, columns, _ = ctx.integers = (*_rows_and_columns(scores), False)
        soft, symbols = scores.new_empty(scores.shape), scores.new_empty(scores.shape)
        span = rows if hard is None else rows // hard.shape[0]
        call("straight_through", (rows, columns, span), scores, hard, soft, symbols)
        ctx.save_for_backward(scores, soft)
        return symbols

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
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        shape, slopes = labels.shape[:-1], logits.new_empty(logits.shape)
        nats, all_right = logits.new_empty(shape), logits.new_empty(shape)
        share_right = logits.new_empty(shape, dtype=torch.float64)
        sizes = *_rows_and_columns(logits), labels.shape[-1]
        if call("cross_entropy", sizes, logits, labels, nats, slopes, all_right, share_right):
            raise RuntimeError("a label is out of range")  # Torch then says which.
        ctx.save_for_backward(logits, labels, slopes)
        ctx.mark_non_differentiable(all_right, share_right)
        ctx.set_materialize_grads(False)
        return nats, all_right, share_right

    @staticmethod
    def backward(ctx: Any, d_nats: Tensor | None, *_d_scores: None) -> tuple[Tensor | None, None]:
        logits, labels, slopes = ctx.saved_tensors
        if d_nats is None:
            return None, None
        if torch.is_grad_enabled():
            slopes = logits.softmax(-1) - torch.nn.functional.one_hot(labels, logits.shape[-1])
        return slopes * d_nats.reshape(*d_nats.shape, 1, 1), None
