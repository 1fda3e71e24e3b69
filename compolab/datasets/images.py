"""Images with their meanings, served in batches on any device."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from compolab.datasets.cache import Stamp, cached, file_stamp, write_array
from compolab.datasets.pictures import Originals, from_pixels
from compolab.datasets.world import World
from compolab.errors import InputError, printable
from compolab.metrics.counting import renumber

_UPLOAD_BYTES = 2**26
_SHOWN_VALUES = 10


class ImageSet:
    """An image for each object of `world`.

    `strips` is (M, H / K, W, C) uint8, usually mapped from a cache that all runs share. `rows` is
    (N, K): the strips that make up each object's image, from the top. Images that share no parts
    are stored whole, with K = 1.

    A user's set also has `originals`, its pictures before they were scaled down, and `stamps`, for
    the files and folders that it was read from.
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

    @cached_property
    def first_copies(self) -> np.ndarray:
        """(N,): each image's first copy. Pixels are compared, so file formats don't matter."""
        if not self._stamps:  # The rendered sets and Shapes3D show each scene once.
            return np.arange(len(self.world))

        def build(folder: Path) -> None:
            write_array(folder / "first.npy", first_copies(self._strips[x] for x in self._rows))

        folder = cached("duplicates", self.originals.digest(), self.image_shape, build)
        return np.load(folder / "first.npy")

    @property
    def has_copies(self) -> bool:
        return bool((self.first_copies != np.arange(len(self.world))).any())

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
        used, rows = renumber(self._rows)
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
        return strips, torch.from_numpy(rows).to(device, torch.int32)


def first_copies(rows: Iterable[np.ndarray]) -> np.ndarray:
    """For each row, the number of the first row that equals it.

    >>> first_copies(np.array([[1, 2], [3, 4], [1, 2]])).tolist()
    [0, 1, 0]
    """
    first: dict[bytes, int] = {}
    digests = (hashlib.sha256(row.tobytes()).digest() for row in rows)
    return np.array([first.setdefault(digest, number) for number, digest in enumerate(digests)])
