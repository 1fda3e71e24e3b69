"""The obverter set (Bogin et al. 2018), from its folder or archive."""

import gzip
import re
import tarfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path, PurePosixPath

from compolab.datasets.cache import cached, file_stamp, read_pixels, write_pixels
from compolab.datasets.features import combinations, keep_features
from compolab.datasets.images import ImageSet
from compolab.datasets.pictures import MAX_SIDE, read_pixel_blocks
from compolab.datasets.world import World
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
    meanings = combinations([per_combination, *map(len, FACTORS.values())])[:, 1:]
    return keep_features(World(name, FACTORS, meanings), features)


def open_obverter(
    features: Sequence[str] | None, data_dir: Path | None, per_combination: int | None
) -> ImageSet:
    obverter_world(NAME, features, 1)  # Refuse bad features before the conversion.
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
        found = [(path.name, path) for path in paths] or _archived(archive)
        files = _in_order(data_dir if paths else archive, found)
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


def _archived(path: Path) -> Iterator[tuple[str, bytes]]:
    """The name and content of each image that the paper uses. Nothing is unpacked to disk."""
    try:
        with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                name = PurePosixPath(member.name).name
                wanted = member.isfile() and _FILE_NAME.fullmatch(name)
                if wanted and member.size > _MAX_FILE_BYTES:
                    raise InputError(f"{path}: {name} is over the limit of 10 MB")
                if wanted and (file := archive.extractfile(member)):
                    yield name, file.read()
            stream.read()  # gzip checks its sum at the end.
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        raise InputError(f"{path} is not a complete .tar.gz archive: {error}") from None


def _in_order(source: Path, found: Iterable[tuple[str, Path | bytes]]) -> dict[str, Path | bytes]:
    """The files in the order of `obverter_world`. Every combination must have every number."""
    files: dict[str, Path | bytes] = {}
    for name, file in found:
        if name in files:
            raise InputError(f"{source} holds {name} twice")
        files[name] = file
    numbers = {name.removesuffix(".png").rpartition("-")[2] for name in files} or {"0"}
    ordered = {}
    for number, (colour, shape) in product(sorted(numbers, key=int), COMBINATIONS):
        name = f"{colour}-{shape}-{number}.png"
        if name not in files:
            raise InputError(f"{source}: the image {name} is missing")
        ordered[f"{source}: {name}"] = files[name]
    return ordered
