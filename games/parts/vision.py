"""How agents see images: the convolutions of Kuciński et al. 2021 (B.1), or a backbone."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from compolab.kernels import choose_kernel, conv_features, n_features
from compolab.stacked.layers import BatchNorm, Dense, Rngs, uniform
from games.parts.data_options import ImageOptions

WIDTH = 64
SHIFT_AND_SCALE = {"unit": (0.0, 1.0), "centred": (0.5, 4.0)}


class Vision(nn.Module):
    """Twice a 3×3 convolution, ELU and 2×2 max pool: uint8 (R, B, H, W, C) -> (R, B, size)."""

    def __init__(
        self, rngs: Rngs, options: ImageOptions, shape: Sequence[int], device: torch.device
    ) -> None:
        super().__init__()
        self.kernel, reason = choose_kernel(options.kernel, shape, options.filters, device)
        self.kernel_note = reason if device.type == "cpu" else None
        self.size = n_features(shape, options.filters)
        self.shift, self.scale = SHIFT_AND_SCALE[options.pixels]
        self.w1, self.b1 = _glorot_filters(rngs, shape[-1], options.filters)
        self.w2, self.b2 = _glorot_filters(rngs, options.filters, options.filters)

    def forward(self, images: Tensor) -> Tensor:
        weights = (self.w1, self.b1, self.w2, self.b2)
        return conv_features(
            images, *weights, shift=self.shift, scale=self.scale, kernel=self.kernel
        )


def encoder(
    rngs: Rngs, options: ImageOptions, shape: Sequence[int], device: torch.device
) -> nn.Sequential:
    """The convolutions and the first dense layer: uint8 (R, B, H, W, C) -> (R, B, WIDTH)."""
    vision = Vision(rngs, options, shape, device)
    return nn.Sequential(vision, Dense(rngs, vision.size, WIDTH, glorot=True, elu=True))


def standardizer(rngs: Rngs, n_features: int) -> nn.Module:
    """For a backbone's features (R, B, n_features), whose shared mean hides their differences.

    Each run gathers its statistics from its own training batches, so no test image affects them.
    """
    return BatchNorm(len(rngs), n_features)


class FrozenVision(nn.Module):
    """A pretrained encoder. Its cached features (R, B, 64) pass through, and images are encoded.

    The weights are kept in checkpoints, so that a trained run needs no cache to describe an image.
    """

    def __init__(self, layers: nn.Module) -> None:
        super().__init__()
        self.layers = layers
        for layer in layers.modules():
            for name, values in list(layer.named_parameters(recurse=False)):
                delattr(layer, name)
                layer.register_buffer(name, values.detach())

    def forward(self, sender_input: Tensor) -> Tensor:
        return sender_input if sender_input.is_floating_point() else self.layers(sender_input)

    def use(self, weights: Mapping[str, Tensor]) -> None:
        """Take the weights (1, ...) that the cached features were computed with."""
        for name, values in self.layers.named_buffers():
            values.copy_(weights[name])


def frozen_weights(model: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The weights of the first `FrozenVision` in a run's checkpoint, in the form `use` needs."""
    first = next((name for name in model if name.endswith(".layers.0.w1")), None)
    if first is None:
        return {}
    prefix = first.removesuffix("0.w1")
    return {
        name.removeprefix(prefix): values[None]
        for name, values in model.items()
        if name.startswith(prefix)
    }


def _glorot_filters(rngs: Rngs, n_in: int, n_out: int) -> tuple[nn.Parameter, nn.Parameter]:
    weight = uniform(rngs, math.sqrt(6 / (9 * (n_in + n_out))), n_out, n_in, 3, 3)
    return weight, nn.Parameter(torch.zeros(len(rngs), n_out))
