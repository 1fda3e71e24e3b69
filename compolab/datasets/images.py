"""Images with their meanings, served in batches on any device."""

import zlib
from functools import cached_property

import numpy as np
import torch

from compolab.datasets.world import World
from compolab.errors import InputError

_UPLOAD_BYTES = 2**26


class ImageSet:
    """An image for each object of `world`.

    `strips` is (M, H / K, W, C) uint8, usually mapped from a cache that all runs share. `rows` is
    (N, K): the strips that make up each object's image, from the top. Images that share no parts
    are stored whole, with K = 1.
    """

    def __init__(self, world: World, strips: np.ndarray, rows: np.ndarray | None = None) -> None:
        self.world = world
        self._strips = strips
        self._rows = (np.arange(len(strips)) if rows is None else rows).reshape(len(world), -1)
        height, width, channels = strips.shape[1:]
        self.image_shape: tuple[int, int, int] = (height * self._rows.shape[1], width, channels)
        self._resident: dict[torch.device, tuple[torch.Tensor, torch.Tensor]] = {}

    @cached_property
    def checksum(self) -> tuple[int, ...]:
        """Changes when any pixel or meaning does. It reads all the strips, once."""
        parts = (self._strips, self._rows, self.world.meanings)
        return tuple(zlib.crc32(np.ascontiguousarray(part).data) for part in parts)

    def images(self, index: torch.Tensor) -> torch.Tensor:
        """Objects' numbers (...) -> uint8 images (..., H, W, C), on the device of `index`."""
        flat = index.reshape(-1)
        if index.device.type == "cpu":
            batch = torch.from_numpy(self._strips.take(self._rows[flat.numpy()], axis=0))
        else:
            if index.device not in self._resident:
                self._resident[index.device] = self._upload(index.device)
            strips, rows = self._resident[index.device]
            batch = strips.index_select(0, rows[flat].flatten())
        return batch.view(*index.shape, *self.image_shape)

    def _upload(self, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        """Copy the strips in use, a block at a time, so that the host never holds them all."""
        in_use = np.zeros(len(self._strips), dtype=bool)
        in_use[self._rows] = True
        used = np.flatnonzero(in_use)
        try:
            shape = (len(used), *self._strips.shape[1:])
            strips = torch.empty(shape, dtype=torch.uint8, device=device)
        except torch.OutOfMemoryError:
            raise InputError(
                f"--dataset {self.world.name} doesn't fit in the free memory of {device}: "
                "use fewer or smaller images, or --no_cuda"
            ) from None
        step = max(1, _UPLOAD_BYTES // self._strips[0].nbytes)
        for start in range(0, len(used), step):
            block = slice(start, start + step)
            strips[block] = torch.from_numpy(self._strips[used[block]])
        renumbered = in_use.cumsum(dtype=np.int32) - 1
        return strips, torch.from_numpy(renumbered[self._rows]).to(device)
