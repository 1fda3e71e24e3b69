"""The two layers in C, as an autograd function."""

import ctypes
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from compolab.errors import InputError
from compolab.kernels.library import GRADIENTS, WEIGHTS, Call, variants
from compolab.kernels.scratch import borrow

IMAGE_SHAPES = ((64, 64, 3), (128, 128, 3))
FILTERS = (8, 16)


def obstacle(image_shape: Sequence[int], filters: int, device: torch.device) -> str | None:
    """Why the fused kernel can't serve this network, or None if it can."""
    if device.type != "cpu":
        return f"the fused kernel runs on the CPU, not on {device.type}"
    if tuple(image_shape) not in IMAGE_SHAPES:
        shape = "×".join(map(str, image_shape))
        return f"the fused kernel takes images of 64×64×3 or 128×128×3, not {shape}"
    if filters not in FILTERS:
        return f"the fused kernel takes 8 or 16 filters, not {filters}"
    if not variants():
        return "the fused kernel wasn't built (reinstall compolab with GCC or Clang present)"
    return None


def fused_features(
    images: Tensor, w1: Tensor, b1: Tensor, w2: Tensor, b2: Tensor, scale: float, shift: float
) -> Tensor:
    """Images (R, B, H, W, 3) to features (R, B, N), with the fastest build for this CPU."""
    weights = (w1, b1, w2, b2)
    _check(images, weights)
    training = torch.is_grad_enabled() and any(weight.requires_grad for weight in weights)
    library = next(iter(variants().values()))
    tensors = [tensor.contiguous() for tensor in (images, *weights)]
    return FusedLayers.apply(library, training, scale, shift, *tensors)


class FusedLayers(torch.autograd.Function):
    """One call into C per run, so that no run can touch another."""

    @staticmethod
    def forward(
        ctx: Any,
        library: ctypes.CDLL,
        training: bool,
        scale: float,
        shift: float,
        images: Tensor,
        *weights: Tensor,
    ) -> Tensor:
        runs, batch, side = images.shape[:3]
        filters = weights[0].shape[1]
        call = Call(batch, side, filters, training, scale, shift)
        features = weights[0].new_empty(runs, batch, (side // 4 - 2) ** 2 * filters)
        tapes = runs if training else 1
        scratch = borrow(library.workspace_bytes() + tapes * library.tape_bytes(call))
        stacked = dict(zip(WEIGHTS, weights, strict=True), images=images, features=features)
        for run in _each_run(library, call, scratch, stacked):
            library.forward(run)
        ctx.library, ctx.call, ctx.shapes = library, call, [weight.shape for weight in weights]
        ctx.save_for_backward(images, weights[2], scratch)
        return features

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        images, w2, scratch = ctx.saved_tensors
        gradients = [w2.new_empty(shape) for shape in ctx.shapes]
        stacked = dict(zip(GRADIENTS, gradients, strict=True))
        stacked.update(images=images, w2=w2, features=gradient.contiguous())
        for run in _each_run(ctx.library, ctx.call, scratch, stacked):
            ctx.library.backward(run)
        return None, None, None, None, None, *gradients


def _each_run(
    library: ctypes.CDLL, call: Call, scratch: Tensor, stacked: dict[str, Tensor]
) -> Iterator[Call]:
    """Point the call at each run in turn. `scratch` holds the workspace, then the tapes."""
    call.work = scratch.data_ptr()
    tapes = call.work + library.workspace_bytes()
    tape_stride = library.tape_bytes(call) if call.training else 0
    for run in range(len(stacked["images"])):
        call.tape = tapes + run * tape_stride
        for name, tensor in stacked.items():
            setattr(call, name, tensor.data_ptr() + run * tensor.stride(0) * tensor.itemsize)
        yield call


def _check(images: Tensor, weights: Sequence[Tensor]) -> None:
    """C trusts its pointers, so everything it assumes is checked here."""
    runs, filters = len(images), weights[1].shape[-1]
    if reason := obstacle(images.shape[2:], filters, images.device):
        raise InputError(reason)
    shapes = [
        (runs, filters, 3, 3, 3),
        (runs, filters),
        (runs, filters, filters, 3, 3),
        (runs, filters),
    ]
    if images.dtype != torch.uint8:
        raise InputError(f"the fused kernel takes uint8 images, not {images.dtype}")
    for name, weight, shape in zip(WEIGHTS, weights, shapes, strict=True):
        if weight.shape != shape or weight.dtype != torch.float32 or not weight.is_cpu:
            raise InputError(
                f"the fused kernel needs {name} as float32 {shape} on the CPU, "
                f"not {weight.dtype} {tuple(weight.shape)} on {weight.device}"
            )
