import io
import struct

import numpy as np
import pytest
from PIL import ExifTags, Image

from compolab.datasets.catalog import open_images
from compolab.datasets.pictures import read_pixel_blocks
from compolab.errors import InputError

STORED = np.uint8([[0, 40, 80], [120, 160, 255]])
# From the EXIF standard, which says where the first stored row and column are in the picture.
UPRIGHT = {
    1: STORED,
    2: STORED[:, ::-1],
    3: STORED[::-1, ::-1],
    4: STORED[::-1],
    5: STORED.T,
    6: STORED.T[:, ::-1],
    7: STORED.T[::-1, ::-1],
    8: STORED.T[::-1],
}
ASCII, SHORT = 2, 3


@pytest.fixture
def read(tmp_path, cache, pixels_of):
    """The pixels of some pictures, saved with the same options."""

    def read_pictures(*pictures, suffix="png", **options):
        for number, picture in enumerate(pictures):
            picture.save(tmp_path / f"{number}.{suffix}", **options)
        rows = [f"{number}.{suffix},{number}" for number in range(len(pictures))]
        (tmp_path / "t.csv").write_text("\n".join(["file,kind", *rows]))
        return pixels_of(open_images(str(tmp_path)))

    return read_pictures


@pytest.fixture
def grey_of(tmp_path):
    """The first channel of a file with these bytes."""

    def read_file(content):
        (tmp_path / "picture").write_bytes(content)
        return next(read_pixel_blocks([tmp_path / "picture"]))[0, ..., 0]

    return read_file


def tiff_header(tags):
    """A TIFF header and one directory. A tag is a number, or up to four bytes of text."""
    entries = [
        struct.pack("<HHI4s", tag, ASCII, len(value), value)
        if isinstance(value, bytes)
        else struct.pack("<HHIHxx", tag, SHORT, 1, value)
        for tag, value in sorted(tags.items())
    ]
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + b"".join(entries) + bytes(4)


def grey_tiff(pixels, width, height, bits, photometric=1, orientation=1, sample_format=1):
    tags = {256: width, 257: height, 258: bits, 259: 1, 262: photometric, 273: 0}
    tags |= {274: orientation, 278: height, 279: len(pixels), 339: sample_format}
    return tiff_header(tags | {273: len(tiff_header(tags))}) + pixels


def saved(picture, file_format, **options):
    content = io.BytesIO()
    picture.save(content, file_format, **options)
    return content.getvalue()


def test_large_photos_of_mixed_sizes_are_fitted_undistorted(read):
    wide, tall = read(Image.new("RGB", (2000, 1000)), Image.new("L", (300, 1200)), suffix="jpg")
    assert wide.shape == tall.shape == (128, 128, 3)
    assert (wide[32:96] == 0).all() and (wide == 0).mean() == 1 / 2
    assert (tall[:, 48:80] == 0).all() and (tall == 255).mean() == 3 / 4


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp"])
def test_photos_are_turned_upright(read, suffix):
    picture = Image.new("RGB", (32, 16))
    picture.paste("white", (0, 0, 16, 16))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # The left side is the top.
    upright, _ = read(picture, picture, suffix=suffix, exif=exif)
    assert upright.shape == (32, 16, 3)
    assert upright[:12].min() > 240 and upright[20:].max() < 15


def test_grey_stays_grey_at_any_depth(read):
    deep = Image.fromarray(np.full((2, 2), 100 * 257, np.uint16))
    images = read(deep, Image.new("L", (2, 2), 7), Image.new("1", (2, 2), 1))
    assert images[:, 0, 0].tolist() == [[100], [7], [255]]


def test_palettes_are_colour_and_transparency_is_white(read):
    images = read(Image.new("RGB", (2, 2), "red").quantize(), Image.new("LA", (2, 2), (0, 0)))
    assert images[:, 0, 0].tolist() == [[255, 0, 0], [255, 255, 255]]


@pytest.mark.parametrize("orientation", UPRIGHT)
def test_every_orientation(grey_of, orientation):
    exif = tiff_header({274: orientation})
    deep = (STORED.astype("<u2") * 257).tobytes()
    for content in (
        grey_tiff(STORED.tobytes(), 3, 2, 8, orientation=orientation),
        grey_tiff(deep, 3, 2, 16, orientation=orientation),
        saved(Image.fromarray(STORED), "TIFF", exif=exif, compression="tiff_lzw"),
        saved(Image.fromarray(STORED), "PNG", exif=exif),
    ):
        np.testing.assert_array_equal(grey_of(content), UPRIGHT[orientation])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (grey_tiff(bytes.fromhex("fff800"), 2, 1, 12), [255, 128]),
        (grey_tiff(struct.pack("<2H", 0, 55 * 257), 2, 1, 16, photometric=0), [255, 200]),
        (grey_tiff(bytes([0, 55]), 2, 1, 8, photometric=0), [255, 200]),
        (b"P5 2 1 4095 " + struct.pack(">2H", 4095, 2048), [255, 128]),
        (saved(Image.fromarray(np.uint16([[300, 2570]])), "PNG", transparency=300), [255, 10]),
    ],
    ids=["12 bits", "16 bits, white is 0", "8 bits, white is 0", "12-bit PGM", "transparent"],
)
def test_white_is_white_at_every_depth(grey_of, content, expected):
    assert grey_of(content).tolist() == [expected]


def test_a_mistyped_exif_tag_does_not_stop_the_turn(grey_of):
    picture = Image.fromarray(STORED.repeat(8, 0).repeat(8, 1))
    exif = b"Exif\0\0" + tiff_header({274: 6, ExifTags.Base.XResolution: b"72\0"})
    pixels = grey_of(saved(picture, "JPEG", exif=exif, quality=100))
    np.testing.assert_allclose(pixels[4::8, 4::8], UPRIGHT[6], atol=1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (grey_tiff(bytes(2), 2, 1, 8, sample_format=2), "no fixed white"),
        (grey_tiff(bytes(4), 2, 1, 16, sample_format=2), "no fixed white"),
        (saved(Image.new("F", (2, 2)), "TIFF"), "no fixed white"),
        (saved(Image.new("L", (2, 2)), "PNG", exif=tiff_header({274: b"6\0"})), "orientation"),
        (b"", "is not an image"),
    ],
    ids=["signed 8", "signed 16", "float", "orientation as text", "empty"],
)
def test_unclear_pictures_are_refused(grey_of, content, cause):
    with pytest.raises(InputError, match=f"picture .*{cause}"):
        grey_of(content)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP"])
def test_damaged_files_never_end_in_a_traceback(grey_of, file_format, random_images):
    exif = b"Exif\0\0" + tiff_header({274: 6})
    whole = saved(Image.fromarray(random_images(6, 8, 3)), file_format, exif=exif)
    rng, refused = np.random.default_rng(0), 0
    for _ in range(40):
        content = np.frombuffer(whole, np.uint8).copy()
        content[rng.integers(len(whole) // 2, size=2)] = rng.integers(16, size=2)
        try:
            grey_of(content.tobytes())
        except InputError:
            refused += 1
    assert refused
