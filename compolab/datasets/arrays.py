"""A user's images and labels in an npz or HDF5 file, such as dSprites and MPI3D."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from compolab.datasets.array_files import StoredArray, list_arrays
from compolab.datasets.attribute_columns import check_attributes
from compolab.datasets.cache import cached_pixels, content_digest, file_stamp
from compolab.datasets.images import ImageSet
from compolab.datasets.pictures import CHANNELS, MAX_SIDE, Originals, common_size, fit, from_pixels
from compolab.datasets.world import World, numbered
from compolab.errors import InputError

IMAGE_KEYS = ("images", "imgs")
MAX_COLUMNS = 1000

_DSPRITES = ("color", "shape", "scale", "orientation", "x", "y")
_MPI3D = {
    "object_color": ("white", "green", "red", "blue", "brown", "olive"),
    "object_shape": ("cone", "cube", "cylinder", "hexagonal", "pyramid", "sphere"),
    "object_size": ("small", "large"),
    "camera_height": ("top", "center", "bottom"),
    "background_color": ("purple", "sea green", "salmon"),
    "horizontal_axis": numbered(40),
    "vertical_axis": numbered(40),
}
# MPI3D stores no labels: its rows run through every combination. The size of the smaller
# releases doesn't tell which four colours and shapes they show, so those are numbered.
_MPI3D_BY_SIZE = {
    1_036_800: _MPI3D,
    460_800: _MPI3D | {"object_color": numbered(4), "object_shape": numbered(4)},
}


def open_arrays(path: Path, features: Sequence[str] | None) -> ImageSet:
    stamp, arrays = file_stamp(path), list_arrays(path)
    if (key := next((key for key in IMAGE_KEYS if key in arrays), None)) is None:
        raise InputError(f"{path} needs an array named 'images', but has only {list(arrays)}")
    images = arrays.pop(key)
    shape = images.shape
    has_channels = len(shape) == 4 and (shape[3] in CHANNELS or shape[1] in CHANNELS)
    if images.dtype.kind not in "biuf" or not (len(shape) == 3 or has_channels):
        raise InputError(
            f"{path}: the images are {images.dtype} of shape {shape}, but must be numbers of "
            "shape (N, H, W), (N, H, W, C) or (N, C, H, W), with C of 1, 3 or 4"
        )
    world = _world(path, arrays, shape[0]).keep(features)
    if features is None:
        check_attributes(world, path, "--features")

    def read(start: int, side: int) -> Iterator[Image.Image]:
        return map(from_pixels, islice(chain.from_iterable(_uint8_blocks(images)), start, None))

    blocks = map(_scaled_down, _uint8_blocks(images))
    pixels = cached_pixels("arrays", path, (MAX_SIDE, stamp), blocks, len(world))
    originals = Originals(len(world), lambda: content_digest([path]), read)
    return ImageSet(world, pixels, originals=originals, stamps=[stamp])


def _world(path: Path, arrays: dict[str, StoredArray], count: int) -> World:
    name, columns = f"file:{path.name}", _label_columns(path, arrays, count)
    if not columns and count in _MPI3D_BY_SIZE:
        return World.grid(name, _MPI3D_BY_SIZE[count])
    if not columns:
        raise InputError(
            f"{path} has no attributes: add 'labels' of shape ({count}, attributes), "
            f"or an array of {count} values per attribute"
        )
    for key, column in columns.items():
        if column.dtype.kind not in "biufSU":
            raise InputError(f"{path}: {key!r} must hold numbers or text, not {column.dtype}")
        if column.dtype.kind == "f" and np.isnan(column).any():
            raise InputError(f"{path}: {key!r} is NaN in row {np.isnan(column).argmax()}")
    world = World.from_columns(name, columns, _as_text)
    if "latents_classes" in arrays and world.attributes.get("shape") == numbered(3):
        world.attributes["shape"] = ("square", "ellipse", "heart")
    return world


def _label_columns(path: Path, arrays: dict[str, StoredArray], count: int) -> dict[str, np.ndarray]:
    stored_names = arrays.pop("label_names", None)
    labels = arrays.get("latents_classes") or arrays.get("labels")
    if labels is None or labels.shape == (count,):
        return {key: array.read() for key, array in arrays.items() if array.shape == (count,)}
    width = labels.shape[-1]
    if labels.shape != (count, width) or width > MAX_COLUMNS:
        raise InputError(
            f"{path}: the labels have shape {labels.shape}, but need a row for each of the "
            f"{count} images and at most {MAX_COLUMNS} columns"
        )
    names: Sequence[str] = [f"a{column}" for column in range(width)]
    if stored_names:
        names = [_as_text(name) for name in stored_names.read().ravel()]
    elif "latents_classes" in arrays:  # Some copies of dSprites leave out its one colour.
        names = _DSPRITES[1:] if width == 5 else _DSPRITES
    if not len(names) == len(set(names)) == width:
        raise InputError(f"{path}: the labels need {width} different names in 'label_names'")
    return dict(zip(names, labels.read().T, strict=True))


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    return str(value).removesuffix(".0") if isinstance(value, np.floating) else str(value)


def _uint8_blocks(images: StoredArray) -> Iterator[np.ndarray]:
    """The images at their own size, in blocks of (n, H, W, C)."""
    white = _white_level(images)
    for block in images.blocks():
        if block.dtype == np.uint8:
            block = block * np.uint8(255 // white)
        else:
            block = np.rint(block.astype(np.float32) * (255 / white)).astype(np.uint8)
        block = block[..., None] if block.ndim == 3 else block
        yield block if block.shape[3] in CHANNELS else block.transpose(0, 2, 3, 1)


def _scaled_down(block: np.ndarray) -> np.ndarray:
    _, height, width, channels = block.shape
    size = common_size([(width, height)])
    if size == (width, height) and channels != 4:
        return block
    return np.stack([fit(from_pixels(image), size, grey=channels == 1) for image in block])


def _white_level(images: StoredArray) -> int:
    """The value of white: 1, 255 or 65535. The whole set decides, since a block may be dark."""
    low, high = np.inf, -np.inf
    for block in images.blocks():
        low, high = np.minimum(low, float(block.min())), np.maximum(high, float(block.max()))
        if images.dtype == np.uint8 and high > 1:
            break
    # Floats a little above 1 are more likely standardised than nearly black.
    unclear = images.dtype.kind == "f" and 1.001 < high < 16
    if unclear or not (low >= 0 and high <= (65535 if images.dtype.name == "uint16" else 255)):
        raise InputError(
            f"{images.path}: pixels run from {low:g} to {high:g}; scale them to 0-1 or 0-255"
        )
    return 1 if high <= 1.001 else 255 if high <= 255 else 65535
