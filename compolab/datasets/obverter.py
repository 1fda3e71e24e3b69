"""The obverter set (Bogin et al. 2018), from its folder or archive."""

import gzip
import re
import tarfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from compolab.datasets.cache import cached, file_stamp, read_pixels, write_pixels
from compolab.datasets.images import ImageSet
from compolab.datasets.pictures import MAX_SIDE, read_pixel_blocks
from compolab.datasets.world import World, numbered
from compolab.errors import InputError

NAME = "obverter"
FACTORS: dict[str, tuple[str, ...]] = {
    "color": ("blue", "cyan", "gray", "green"),
    "shape": ("box", "cylinder", "ellipsoid", "sphere"),
}
"""The four colours and shapes that the paper keeps."""
COMBINATIONS = list(product(*FACTORS.values()))

_ARCHIVE = "dataset.tar.gz"
_MAX_FILE_BYTES = 10_000_000
_FILE_NAME = re.compile(r"({})-({})-(\d{{1,9}})\.png".format(*map("|".join, FACTORS.values())))


def obverter_world(name: str, features: Sequence[str] | None, per_combination: int) -> World:
    """The first image of each combination, then the second of each, and so on."""
    meanings = World.grid(name, {"number": numbered(per_combination)} | FACTORS).meanings
    return World(name, FACTORS, meanings[:, 1:]).keep(features)


def open_obverter(
    features: Sequence[str] | None, data_dir: Path | None, per_combination: int | None
) -> ImageSet:
    if data_dir is None:
        raise InputError(
            f"--dataset obverter needs --data_dir with assets/{_ARCHIVE} of "
            "github.com/benbogin/obverter, or its images; rendered_obverter needs no files"
        )
    paths = sorted(path for path in data_dir.rglob("*.png") if _FILE_NAME.fullmatch(path.name))
    archive = data_dir if data_dir.is_file() else data_dir / _ARCHIVE
    if not paths and not archive.is_file():
        raise InputError(
            f"--data_dir {data_dir} holds neither {_ARCHIVE} nor images such as blue-box-0.png"
        )

    def build(folder: Path) -> None:
        with TemporaryDirectory(dir=folder) as scratch:
            files = _in_order(data_dir, paths or _unpacked(archive, Path(scratch)))
            write_pixels(folder, NAME, read_pixel_blocks(files), len(files))

    stamps = [file_stamp(path) for path in paths or [archive]]
    pixels = read_pixels(cached(NAME, data_dir, (MAX_SIDE, stamps), build))
    available = len(pixels) // len(COMBINATIONS)
    if per_combination and per_combination > available:
        raise InputError(
            f"--images_per_combination is {per_combination}, but {data_dir} has only {available}"
        )
    world = obverter_world(NAME, features, per_combination or available)
    return ImageSet(world, pixels[: len(world)], stamps=stamps)


def _unpacked(path: Path, folder: Path) -> Iterator[Path]:
    """Write the images that the paper uses into `folder`. The archive's own paths are not used."""
    try:
        with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                file = folder / PurePosixPath(member.name).name
                is_wanted = member.isfile() and _FILE_NAME.fullmatch(file.name)
                if is_wanted and member.size > _MAX_FILE_BYTES:
                    raise InputError(f"{path}: {file.name} is over the limit of 10 MB")
                if is_wanted and (content := archive.extractfile(member)):
                    file.write_bytes(content.read())
                    yield file
            stream.read()  # gzip checks its sum at the end.
    except (gzip.BadGzipFile, EOFError, tarfile.TarError, zlib.error) as error:
        raise InputError(f"{path} is not a complete .tar.gz archive: {error}") from None


def _in_order(data_dir: Path, paths: Iterable[Path]) -> list[Path]:
    """The files in the order of `obverter_world`. Every combination must have every number."""
    files: dict[str, Path] = {}
    for path in paths:
        if path.name in files:
            raise InputError(f"--data_dir {data_dir} holds {path.name} twice")
        files[path.name] = path
    numbers = sorted({path.stem.rpartition("-")[2] for path in files.values()} or {"0"}, key=int)
    names = [f"{colour}-{shape}-{n}.png" for n, (colour, shape) in product(numbers, COMBINATIONS)]
    if missing := [name for name in names if name not in files]:
        raise InputError(f"--data_dir {data_dir}: the image {missing[0]} is missing")
    return [files[name] for name in names]
