"""Images with their meanings, served in batches on any device."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from compolab.datasets.world import World
from compolab.errors import InputError

_UPLOAD_BYTES = 2**26


@dataclass(frozen=True, eq=False)
class Layer:
    pixels: np.ndarray
    """(M, H, W, C) uint8, usually mapped from a cache that all runs share."""
    rows: np.ndarray
    """(N,) int64: each object's row of `pixels`."""


class ImageSet:
    """An image for each object of `world`: the sum of that object's rows of the layers.

    A stored set has one layer. A rendered one may compose many images from few rows.
    """

    def __init__(self, world: World, layers: Sequence[Layer]) -> None:
        self.world = world
        height, width, channels = layers[0].pixels.shape[1:]
        self.image_shape: tuple[int, int, int] = (height, width, channels)
        self._layers = layers
        self._resident: dict[torch.device, list[tuple[torch.Tensor, torch.Tensor]]] = {}

    def images(self, index: torch.Tensor) -> torch.Tensor:
        """Objects' numbers (...) -> uint8 images (..., H, W, C), on the device of `index`."""
        flat = index.reshape(-1)
        if index.device.type == "cpu":
            parts = (
                torch.from_numpy(layer.pixels.take(layer.rows[flat.numpy()], axis=0))
                for layer in self._layers
            )
        else:
            parts = (pixels[rows[flat]] for pixels, rows in self._on(index.device))
        total = next(parts)
        for part in parts:
            total += part
        return total.view(*index.shape, *self.image_shape)

    def _on(self, device: torch.device) -> list[tuple[torch.Tensor, torch.Tensor]]:
        if device not in self._resident:
            try:
                self._resident[device] = [_upload(layer, device) for layer in self._layers]
            except torch.OutOfMemoryError:
                raise InputError(
                    f"--dataset {self.world.name} doesn't fit in the free memory of {device}: "
                    "use fewer or smaller images, or --no_cuda"
                ) from None
        return self._resident[device]


def _upload(layer: Layer, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Copy the rows in use, a block at a time, so that the host never holds them all."""
    used, rows = np.unique(layer.rows, return_inverse=True)
    pixels = torch.empty(len(used), *layer.pixels.shape[1:], dtype=torch.uint8, device=device)
    step = max(1, _UPLOAD_BYTES // layer.pixels[0].nbytes)
    for start in range(0, len(used), step):
        pixels[start : start + step] = torch.from_numpy(layer.pixels[used[start : start + step]])
    return pixels, torch.from_numpy(rows).to(device)
