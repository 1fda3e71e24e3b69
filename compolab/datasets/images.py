"""Images with their meanings, served in batches on any device."""

import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from compolab.datasets.cache import Stamp, cached_pixels, file_stamp
from compolab.datasets.originals import Originals, from_files
from compolab.datasets.pictures import MAX_SIDE, from_pixels, read_pixel_blocks
from compolab.datasets.world import World
from compolab.errors import InputError, printable

_UPLOAD_BYTES = 2**26
_SHOWN_VALUES = 10


class ImageSet:
    """An image for each object of `world`.

    `strips` is (M, H / K, W, C) uint8, usually mapped from a cache that all runs share. `rows` is
    (N, K): the strips that make up each object's image, from the top. Images that share no parts
    are stored whole, with K = 1.

    `originals` are the same pictures before they were scaled down, if they were. `stamps` are those
    of the files and folders that they were read from.
    """

    def __init__(
        self,
        world: World,
        strips: np.ndarray,
        rows: np.ndarray | None = None,
        *,
        originals: Originals | None = None,
        stamps: Sequence[Stamp] = (),
    ) -> None:
        self.world = world
        self.originals = originals or Originals(len(world), self._pixels_digest, self._pictures)
        self._stamps = stamps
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

    def is_outdated(self) -> bool:
        """Whether a file that it was read from has changed since."""
        try:
            return any(file_stamp(stamp[0]) != stamp for stamp in self._stamps)
        except OSError:
            return True

    def summary(self) -> str:
        """The number and shape of the images, then a line for each attribute with its values."""
        shape = "x".join(map(str, self.image_shape))
        lines = [f"{self.world.name}: {len(self.world):,} images of {shape}"]
        for name, values in self.world.attributes.items():
            more = ", ..." if len(values) > _SHOWN_VALUES else ""
            lines.append(f"  {name} ({len(values):,}): {', '.join(values[:_SHOWN_VALUES])}{more}")
        return "\n".join(map(printable, lines))

    def images(self, index: torch.Tensor) -> torch.Tensor:
        """Row numbers (...) -> uint8 images (..., H, W, C), on the device of `index`."""
        flat = index.reshape(-1)
        if index.device.type == "cpu":
            batch = torch.from_numpy(self._strips.take(self._rows[flat.numpy()], axis=0))
        else:
            if index.device not in self._resident:
                self._resident[index.device] = self._upload(index.device)
            strips, rows = self._resident[index.device]
            batch = strips.index_select(0, rows[flat].flatten())
        return batch.view(*index.shape, *self.image_shape)

    def _pixels_digest(self) -> str:
        strips, rows, _meanings = self.checksum
        return repr((self.image_shape, strips, rows))

    def _pictures(self, start: int, side: int) -> Iterator[Image.Image]:
        for rows in self._rows[start:]:
            yield from_pixels(self._strips[rows].reshape(self.image_shape))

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


def open_files(world: World, files: list[Path], source: object, listed_in: list[Path]) -> ImageSet:
    """A picture file for each object. `source` names the cache, and `listed_in` list the files."""
    try:
        stamps = [file_stamp(path) for path in files + listed_in]
    except OSError as error:  # Such as a link to a file that is gone.
        raise InputError(f"{error.filename} can't be read: {error.strerror}") from None
    blocks = read_pixel_blocks({str(file): file for file in files})
    pixels = cached_pixels("images", source, (MAX_SIDE, stamps[: len(files)]), blocks, len(files))
    return ImageSet(world, pixels, originals=from_files(files), stamps=stamps)
