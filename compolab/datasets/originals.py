"""Pictures at their own size and without labels, as a backbone reads them."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from compolab.datasets.cache import content_digest
from compolab.datasets.pictures import from_pixels, read_picture


@dataclass(frozen=True)
class Originals:
    """Pictures that are read one at a time, so that memory never holds them all."""

    count: int
    digest: Callable[[], str]
    """Changes when any picture does."""
    read: Callable[[int, int], Iterator[Image.Image]]
    """`(start, side)` -> the pictures from number `start` on, to be scaled to `side` pixels."""


def from_files(files: Sequence[Path]) -> Originals:
    return Originals(
        len(files),
        lambda: content_digest(files),
        lambda start, side: (read_picture(file, side) for file in files[start:]),
    )


def from_array(images: np.ndarray) -> Originals:
    """`images` is uint8 (N, H, W) or (N, H, W, C), and may be a memory map."""

    def digest() -> str:
        checksum = hashlib.sha256(repr(images.shape).encode())
        for image in images:
            checksum.update(image.tobytes())
        return checksum.hexdigest()

    return Originals(len(images), digest, lambda start, side: map(from_pixels, images[start:]))
