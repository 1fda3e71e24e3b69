"""Reading picture files, and bringing pictures of any size to one shape of uint8 pixels."""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import ExifTags, Image, ImageOps

from compolab.datasets.cache import content_digest
from compolab.errors import InputError

MAX_SIDE = 128
"""Larger images are scaled down. The paper's largest have this size."""
FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM")
CHANNELS = (1, 3, 4)

_TIFF_WHITE_IS_ZERO, _TIFF_UNSIGNED = 0, 1
_DAMAGE = (OSError, EOFError, ValueError, TypeError, SyntaxError, struct.error)


@dataclass(frozen=True)
class Originals:
    """Pictures at their own size, read one at a time so that memory never holds them all."""

    count: int
    digest: Callable[[], str]
    """Changes when any picture does."""
    read: Callable[[int, int], Iterator[Image.Image]]
    """`(start, side)` -> the pictures from number `start` on, to be scaled to `side` pixels."""

    @classmethod
    def from_files(cls, files: Sequence[Path]) -> Self:
        return cls(
            len(files),
            lambda: content_digest(files),
            lambda start, side: (read_picture(file, side) for file in files[start:]),
        )


def read_picture(file: Path, side: int) -> Image.Image:
    """The picture, upright and in 8 bits, with enough detail to be scaled down to `side` pixels."""
    with _opened(file) as picture:
        picture.draft(None, (2 * side, 2 * side))  # Decodes a large JPEG faster.
        return _upright(picture)


def is_picture(thing: Any) -> bool:
    """Whether `as_picture` takes `thing` as one picture."""
    if isinstance(thing, str | Path | Image.Image):
        return True
    is_uint8 = hasattr(thing, "dtype") and np.asarray(thing).dtype == np.uint8
    return is_uint8 and (thing.ndim == 2 or (thing.ndim == 3 and thing.shape[2] in CHANNELS))


def as_picture(thing: Any, side: int) -> Image.Image:
    """A picture from a file's path, a Pillow image or uint8 pixels, read as a data set would."""
    if isinstance(thing, str | Path):
        return read_picture(Path(thing).expanduser(), side)
    return _upright(thing) if isinstance(thing, Image.Image) else from_pixels(np.asarray(thing))


def from_pixels(pixels: np.ndarray) -> Image.Image:
    """A picture from uint8 (H, W) or (H, W, C)."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def read_pixel_blocks(files: Sequence[Path]) -> Iterator[np.ndarray]:
    """Each file as (1, H, W, C), all in one shape."""
    sizes, grey = set(), True
    for file in files:
        with _opened(file) as picture:
            if picture.format == "TIFF":
                picture.load()  # Pillow turns a TIFF as it loads, and then drops the tag.
            lies_on_its_side = 5 <= _orientation(picture) <= 8
            sizes.add(picture.size[::-1] if lies_on_its_side else picture.size)
            grey &= picture.mode != "P" and Image.getmodebase(picture.mode) == "L"
    size = common_size(sizes)
    for file in files:
        yield fit(read_picture(file, MAX_SIDE), size, grey)[None]


def common_size(sizes: Iterable[tuple[int, int]]) -> tuple[int, int]:
    """The (width, height) that holds each size, once it is scaled down to `MAX_SIDE`.

    >>> common_size([(4000, 3000), (50, 100)])
    (128, 100)
    """
    scaled = [_scaled(size, min(1, MAX_SIDE / max(size))) for size in sizes]
    return max(width for width, _ in scaled), max(height for _, height in scaled)


def fit(picture: Image.Image, size: tuple[int, int], grey: bool = False) -> np.ndarray:
    """(H, W, C): the picture, undistorted and as large as fits, centred on a white background."""
    factor = min(size[0] / picture.width, size[1] / picture.height)
    picture = picture.convert("RGBA").resize(_scaled(picture.size, factor))
    background = Image.new("RGB", size, "white")
    corner = (size[0] - picture.width) // 2, (size[1] - picture.height) // 2
    background.paste(picture, corner, picture)
    return np.asarray(background)[..., : 1 if grey else 3]


def _scaled(size: tuple[int, int], factor: float) -> tuple[int, int]:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def _upright(picture: Image.Image) -> Image.Image:
    """An opened picture as a viewer shows it: turned by its EXIF tag, with 8 bits a channel."""
    picture.load()
    copy = _in_8_bits(picture).convert("RGBA")
    copy.info = {}  # exif_transpose rewrites all other tags, and fails if any has the wrong type.
    copy.getexif()[ExifTags.Base.Orientation] = _orientation(picture)
    ImageOps.exif_transpose(copy, in_place=True)
    return copy


def _orientation(picture: Image.Image) -> int:
    orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
    if not isinstance(orientation, int):
        raise ValueError(f"its EXIF orientation is {orientation!r:.20}, not a number")
    return orientation


def _in_8_bits(picture: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep grey pixels to 255, where it should scale them."""
    tiff_tags = getattr(picture, "tag_v2", {})
    # Pillow opens a 16-bit PGM file as 32-bit integers from 0 to 65,535.
    deep = picture.mode.startswith("I;16") or (picture.format, picture.mode) == ("PPM", "I")
    signed = tiff_tags.get(ExifTags.Base.SampleFormat, [_TIFF_UNSIGNED])[0] != _TIFF_UNSIGNED
    if signed or (picture.mode in {"I", "F"} and not deep):
        raise ValueError("signed, 32-bit and float pixels have no fixed white; save it as PNG")
    if not deep:
        return picture
    values = np.asarray(picture)
    bits = tiff_tags.get(ExifTags.Base.BitsPerSample, [16])[0]
    grey = (values >> (bits - 8)).astype(np.uint8)
    if tiff_tags.get(ExifTags.Base.PhotometricInterpretation) == _TIFF_WHITE_IS_ZERO:
        grey = 255 - grey
    grey[values == picture.info.get("transparency")] = 255
    return Image.fromarray(grey)


@contextmanager
def _opened(file: Path) -> Iterator[Image.Image]:
    try:
        # Given a path, Pillow maps uncompressed files into memory, and scrambles rotated TIFFs.
        with file.open("rb") as handle, Image.open(handle, formats=FORMATS) as picture:
            yield picture
    except Image.UnidentifiedImageError:
        raise InputError(f"{file} is not an image in any of {', '.join(FORMATS)}") from None
    except (*_DAMAGE, Image.DecompressionBombError) as error:
        raise InputError(f"{file} can't be read: {error}") from None
