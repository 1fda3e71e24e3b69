"""Bringing pictures of any size and kind to one shape of uint8 pixels."""

import io
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from compolab.errors import InputError

MAX_SIDE = 128
"""Larger images are scaled down. The paper's largest have this size."""

_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM")
_QUARTER_TURNS = {5, 6, 7, 8}  # Of EXIF's orientations.


def read_pictures(files: Mapping[str, Path | bytes]) -> Iterator[np.ndarray]:
    """Each file as (1, H, W, C), all in one shape. Errors name a file by its key."""
    sizes, grey = set(), True
    for name, file in files.items():
        with _opened(name, file) as picture:
            if picture.format == "TIFF":
                picture.load()  # Pillow turns a TIFF as it loads, and then drops the tag.
            turned = picture.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
            sizes.add(picture.size[::-1] if turned else picture.size)
            grey &= picture.mode != "P" and Image.getmodebase(picture.mode) == "L"
    size = common_size(sizes)
    for name, file in files.items():
        with _opened(name, file) as picture:
            picture.draft(None, (2 * MAX_SIDE, 2 * MAX_SIDE))  # Decodes a large JPEG faster.
            pixels = fit(ImageOps.exif_transpose(picture), size, grey)
        yield pixels[None]


def common_size(sizes: Iterable[tuple[int, int]]) -> tuple[int, int]:
    """The (width, height) that holds each size, once it is scaled down to `MAX_SIDE`.

    >>> common_size([(4000, 3000), (50, 100)])
    (128, 100)
    """
    scaled = [_scaled(size, min(1, MAX_SIDE / max(size))) for size in sizes]
    return max(width for width, _ in scaled), max(height for _, height in scaled)


def fit(picture: Image.Image, size: tuple[int, int], grey: bool) -> np.ndarray:
    """(H, W, C): the picture, undistorted, as large as fits, in the middle of a white ground."""
    if picture.mode.startswith("I;16"):  # Pillow's conversion would clip, not scale.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    elif picture.mode in {"I", "F"}:
        raise ValueError("32-bit pixels have no fixed range; save it as PNG")
    factor = min(size[0] / picture.width, size[1] / picture.height)
    picture = picture.convert("RGBA").resize(_scaled(picture.size, factor))
    ground = Image.new("RGB", size, "white")
    ground.paste(
        picture, ((size[0] - picture.width) // 2, (size[1] - picture.height) // 2), picture
    )
    return np.asarray(ground)[..., : 1 if grey else 3]


def _scaled(size: tuple[int, int], factor: float) -> tuple[int, int]:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


@contextmanager
def _opened(name: str, file: Path | bytes) -> Iterator[Image.Image]:
    try:
        source = io.BytesIO(file) if isinstance(file, bytes) else file
        with Image.open(source, formats=_FORMATS) as picture:
            yield picture
    except Image.UnidentifiedImageError:
        raise InputError(f"{name} is not an image in any of {', '.join(_FORMATS)}") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{name} can't be read: {error}") from None
