"""Reading picture files, and bringing pictures of any size to one shape of uint8 pixels."""

import io
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from compolab.errors import InputError

MAX_SIDE = 128
"""Larger images are scaled down. The paper's largest have this size."""

FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM")

# What makes a picture upright, for each value of EXIF's orientation tag. 5 to 8 swap the sides.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_CHANNELS = [(), (1,), (3,), (4,)]
_TIFF_WHITE_IS_ZERO, _TIFF_UNSIGNED = 0, 1


def read_picture(file: Path | bytes, side: int, name: str | None = None) -> Image.Image:
    """The picture, upright and in 8 bits, with enough detail to be scaled down to `side` pixels."""
    with _opened(name or str(file), file) as picture:
        picture.draft(None, (2 * side, 2 * side))  # Decodes a large JPEG faster.
        return _upright(picture)


def is_picture(thing: Any) -> bool:
    """Whether `as_picture` takes `thing` as one picture."""
    if isinstance(thing, str | Path | Image.Image):
        return True
    is_uint8 = hasattr(thing, "dtype") and np.asarray(thing).dtype == np.uint8
    return is_uint8 and thing.ndim >= 2 and tuple(thing.shape[2:]) in _CHANNELS


def as_picture(thing: Any, side: int) -> Image.Image:
    """A picture from a file's path, a Pillow image or uint8 pixels, read as a data set would."""
    if isinstance(thing, str | Path):
        return read_picture(Path(thing).expanduser(), side)
    return _upright(thing) if isinstance(thing, Image.Image) else from_pixels(np.asarray(thing))


def read_pixel_blocks(files: Mapping[str, Path | bytes]) -> Iterator[np.ndarray]:
    """Each file as (1, H, W, C), all in one shape. Errors name a file by its key."""
    sizes, grey = set(), True
    for name, file in files.items():
        with _opened(name, file) as picture:
            if picture.format == "TIFF":
                picture.load()  # Pillow turns a TIFF as it loads, and then drops the tag.
            sizes.add(picture.size[::-1] if 5 <= _orientation(picture) <= 8 else picture.size)
            grey &= picture.mode != "P" and Image.getmodebase(picture.mode) == "L"
    size = common_size(sizes)
    for name, file in files.items():
        yield fit(read_picture(file, MAX_SIDE, name), size, grey)[None]


def from_pixels(pixels: np.ndarray) -> Image.Image:
    """A picture from uint8 (H, W), or (H, W, C) with 1, 3 or 4 channels."""
    if not is_picture(pixels):
        raise InputError(
            "a picture must be uint8 of shape (H, W) or (H, W, C), with C of 1, 3 or 4, "
            f"not {pixels.dtype} of shape {pixels.shape}"
        )
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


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
    # ImageOps.exif_transpose also rewrites all other tags, and fails if any has the wrong type.
    turn = _TURNS.get(_orientation(picture))
    picture = _in_8_bits(picture).convert("RGBA")
    return picture if turn is None else picture.transpose(turn)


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
def _opened(name: str, file: Path | bytes) -> Iterator[Image.Image]:
    try:
        # Given a path, Pillow maps uncompressed files into memory, and scrambles rotated TIFFs.
        with (
            io.BytesIO(file) if isinstance(file, bytes) else file.open("rb") as handle,
            Image.open(handle, formats=FORMATS) as picture,
        ):
            yield picture
    except Image.UnidentifiedImageError:
        raise InputError(f"{name} is not an image in any of {', '.join(FORMATS)}") from None
    except (
        OSError,
        EOFError,
        ValueError,
        TypeError,
        SyntaxError,
        struct.error,
        Image.DecompressionBombError,
    ) as error:
        raise InputError(f"{name} can't be read: {error}") from None
