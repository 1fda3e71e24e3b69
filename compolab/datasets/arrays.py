"""A user's images in an npz or HDF5 file, such as dSprites and MPI3D."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from compolab.datasets.array_files import StoredArray, list_arrays
from compolab.datasets.array_labels import read_labels
from compolab.datasets.attribute_columns import check_attributes
from compolab.datasets.cache import cached_pixels, content_digest, file_stamp
from compolab.datasets.features import keep_features
from compolab.datasets.images import ImageSet
from compolab.datasets.originals import Originals
from compolab.datasets.pictures import MAX_SIDE, common_size, fit, from_pixels
from compolab.errors import InputError

_CHANNELS = (1, 3, 4)


def open_arrays(path: Path, features: Sequence[str] | None) -> ImageSet:
    arrays = list_arrays(path)
    key = next((key for key in ("images", "imgs") if key in arrays), None)
    if key is None:
        found = ", ".join(map(repr, arrays)) or "none"
        raise InputError(f"{path} needs an array named 'images'; its non-empty arrays: {found}")
    images = arrays.pop(key)
    _check_images(path, images)
    world = keep_features(read_labels(path, arrays, images.shape[0]), features)
    if features is None:
        check_attributes(world, path, "--features")
    stamp = (MAX_SIDE, file_stamp(path))
    blocks = map(_scaled_down, _uint8_blocks(path, images))
    originals = Originals(
        len(world),
        lambda: content_digest([path]),
        lambda start, side: map(
            from_pixels, islice(chain.from_iterable(_uint8_blocks(path, images)), start, None)
        ),
    )
    pixels = cached_pixels("arrays", path, stamp, blocks, len(world))
    return ImageSet(world, pixels, originals=originals)


def _check_images(path: Path, images: StoredArray) -> None:
    shape = images.shape
    has_channels = len(shape) == 4 and (shape[3] in _CHANNELS or shape[1] in _CHANNELS)
    if images.dtype.kind not in "biuf" or not (len(shape) == 3 or has_channels):
        raise InputError(
            f"{path}: the images are {images.dtype} of shape {shape}, but must be numbers of "
            "shape (N, H, W), (N, H, W, C) or (N, C, H, W), with C of 1, 3 or 4"
        )


def _uint8_blocks(path: Path, images: StoredArray) -> Iterator[np.ndarray]:
    """The images at their own size, in blocks of (n, H, W, C)."""
    white = _white_level(path, images)
    for block in images.blocks():
        if block.dtype == np.uint8:
            block = block * np.uint8(255 // white)
        else:
            block = np.rint(block.astype(np.float32) * (255 / white)).astype(np.uint8)
        if block.ndim == 3:
            block = block[..., None]
        elif block.shape[3] not in _CHANNELS:
            block = block.transpose(0, 2, 3, 1)
        yield block


def _scaled_down(block: np.ndarray) -> np.ndarray:
    _, height, width, channels = block.shape
    size = common_size([(width, height)])
    if size == (width, height) and channels != 4:
        return block
    return np.stack([fit(from_pixels(image), size, grey=channels == 1) for image in block])


def _white_level(path: Path, images: StoredArray) -> int:
    """The value of white: 1, 255 or 65535. The whole set decides, since a block may be dark."""
    low, high = np.inf, -np.inf
    for block in images.blocks():
        low, high = np.minimum(low, float(block.min())), np.maximum(high, float(block.max()))
        if images.dtype == np.uint8 and high > 1:
            break
    # Floats a little above 1 are more likely standardised than nearly black.
    unclear = images.dtype.kind == "f" and 1.001 < high < 16
    if low >= 0 and not unclear:
        if high <= 1.001:
            return 1
        if high <= 255:
            return 255
        if images.dtype.name == "uint16":
            return 65535
    raise InputError(f"{path}: pixels run from {low:g} to {high:g}; scale them to 0-1 or 0-255")
