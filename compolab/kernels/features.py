"""Twice (3×3 convolution, 2×2 max pool, ELU), and the choice of the kernel that computes it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from compolab.errors import InputError
from compolab.kernels.fused import fused_features, obstacle
from compolab.kernels.portable import torch_features

KERNELS = {"fused": fused_features, "torch": torch_features}
SMALLEST_SIDE = 10


def conv_features(
    images: Tensor,
    w1: Tensor,
    b1: Tensor,
    w2: Tensor,
    b2: Tensor,
    *,
    scale: float,
    shift: float,
    kernel: str,
) -> Tensor:
    """Features (R, B, N) of uint8 images (R, B, H, W, C), for a stack of R runs.

    Pixels enter as (x / 255 − shift) · scale. The weights are w1 (R, F, C, 3, 3), b1 (R, F),
    w2 (R, F, F, 3, 3) and b2 (R, F). Both kernels order the features by row, column and filter.
    """
    if kernel not in KERNELS:
        raise InputError(f"kernel must be fused or torch, not {kernel!r}")
    return KERNELS[kernel](images, w1, b1, w2, b2, scale, shift)


def n_features(image_shape: Sequence[int], filters: int) -> int:
    """The number of features of an (H, W, C) image.

    >>> n_features((64, 64, 3), filters=8)
    1568
    """
    height, width, _ = image_shape
    if min(height, width) < SMALLEST_SIDE:
        raise InputError(
            f"images of {height}×{width} pixels are too small for two convolutional layers: "
            f"use at least {SMALLEST_SIDE}×{SMALLEST_SIDE}"
        )
    return (height - 6) // 4 * ((width - 6) // 4) * filters


def choose_kernel(
    requested: str, image_shape: Sequence[int], filters: int, device: torch.device | str
) -> tuple[str, str | None]:
    """The kernel to use, and the reason if "auto" had to fall back to torch."""
    if requested not in ("auto", *KERNELS):
        raise InputError(f"--kernel must be auto, fused or torch, not {requested!r}")
    if requested == "torch":
        return "torch", None
    device = torch.device(device)
    reason = obstacle(image_shape, filters, device)
    if reason is None:
        return "fused", None
    if requested == "fused":
        raise InputError(f"--kernel fused: {reason}; use --kernel auto")
    return "torch", reason
