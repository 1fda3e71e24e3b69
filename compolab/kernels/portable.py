"""The two layers in torch: any shape, any floating type, any device."""

import torch
from torch import Tensor
from torch.nn import functional


def torch_features(
    images: Tensor, w1: Tensor, b1: Tensor, w2: Tensor, b2: Tensor, scale: float, shift: float
) -> Tensor:
    """Images (R, B, H, W, C) to features (R, B, N), in the type of the weights."""
    if images.device.type != "cpu" or len(images) == 1:
        return grouped_features(images, w1, b1, w2, b2, scale, shift)
    # On a CPU, groups are no faster than a loop, and their rounding varies with the stack's size.
    runs = zip(*(tensor.split(1) for tensor in (images, w1, b1, w2, b2)), strict=True)
    return torch.cat([grouped_features(x, w, b, v, c, scale, shift) for x, w, b, v, c in runs])


def grouped_features(
    images: Tensor, w1: Tensor, b1: Tensor, w2: Tensor, b2: Tensor, scale: float, shift: float
) -> Tensor:
    """One grouped convolution per layer, with a group for each run."""
    runs = len(images)
    pixels = images.permute(1, 2, 3, 0, 4).flatten(3).to(w1.dtype)  # (B, H, W, R·C)
    maps = pixels.div_(255).sub_(shift).mul_(scale).permute(0, 3, 1, 2)
    for weight, bias in ((w1, b1), (w2, b2)):
        maps = functional.conv2d(maps, weight.flatten(0, 1), bias.flatten(), groups=runs)
        # ELU is increasing, so pooling first gives the same values from a quarter of the work.
        maps = functional.elu(functional.max_pool2d(maps, 2))
    return maps.unflatten(1, (runs, -1)).permute(1, 0, 3, 4, 2).flatten(2)
