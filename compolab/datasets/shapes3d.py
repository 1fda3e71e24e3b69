"""Shapes3D (Burgess and Kim 2018): its factors, and reading the published images."""

import math
import sys
from collections.abc import Iterable, Sequence
from itertools import chain, compress
from pathlib import Path

import numpy as np
import torch

from compolab.datasets.array_files import list_arrays
from compolab.datasets.cache import cached, file_stamp, read_pixels, write_array, write_pixels
from compolab.datasets.images import ImageSet
from compolab.datasets.world import World, check_features
from compolab.errors import InputError

NAME, FILE_NAME = "shapes3d", "3dshapes.h5"
URL = f"https://storage.googleapis.com/3d-shapes/{FILE_NAME}"
SHA256 = "0a0f6ed98baff276a50f3a081a7434d788da63cb135a98189b2a5b5769be1785"

HUES = np.arange(10) / 10
SCALES = np.linspace(0.75, 1.25, 8)
SHAPES = ("cube", "cylinder", "sphere", "capsule")
ORIENTATIONS = np.linspace(-30, 30, 15)
_COLOURS = ("red", "orange", "yellow", "green", "mint", "cyan", "blue", "indigo", "violet", "pink")
FACTORS = {
    "floor_hue": _COLOURS,
    "wall_hue": _COLOURS,
    "object_hue": _COLOURS,
    "scale": tuple(f"{scale:.2f}" for scale in SCALES),
    "shape": SHAPES,
    "orientation": tuple(f"{degrees:.0f}" for degrees in ORIENTATIONS),
}
"""Value names, in the order of the published file: the first factor changes slowest."""
DEFAULT_FEATURES = ("object_hue", "shape")
KEPT_HUES = 4

_LEVELS = (HUES, HUES, HUES, SCALES, np.arange(len(SHAPES)), ORIENTATIONS)
_USE_THE_FILE = f"put {URL} in a folder and pass that as --data_dir"


def kept_values(dataset: str, features: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Every factor's values, with the object's hue and any hue among `features` cut to four."""
    check_features(dataset, features, FACTORS)
    cut = {"object_hue", *(feature for feature in features if feature.endswith("_hue"))}
    return {name: values[:KEPT_HUES] if name in cut else values for name, values in FACTORS.items()}


def open_shapes3d(features: Sequence[str], data_dir: Path | None) -> ImageSet:
    sizes = [len(values) for values in kept_values(NAME, features).values()]
    folder = _cache_folder(data_dir)
    factors = np.load(folder / "factors.npy")
    # TFDS shuffles its records. Sorted, both sources give the same run for a seed.
    rows = np.lexsort(factors.T[::-1])
    rows = rows[(factors[rows] < sizes).all(axis=1)]
    if not len(rows):
        raise InputError(f"--features: this copy of {NAME} has no image in the first four hues")
    if len(rows) != math.prod(sizes):
        print(
            f"warning: this copy of {NAME} has {len(rows):,} of these images, "
            f"but the published set has {math.prod(sizes):,}",
            file=sys.stderr,
        )
    world = World.from_columns(NAME, dict(zip(FACTORS, factors[rows].T, strict=True)))
    for name, indices in world.attributes.items():
        world.attributes[name] = tuple(FACTORS[name][int(index)] for index in indices)
    return ImageSet(world.keep(features), read_pixels(folder), rows)


def _cache_folder(data_dir: Path | None) -> Path:
    if data_dir is None:
        return cached(NAME, None, None, _download)
    file = data_dir if data_dir.is_file() else data_dir / FILE_NAME
    if file.is_file():
        return cached(NAME, file, file_stamp(file), lambda folder: _from_h5(file, folder))
    if stamps := [file_stamp(path) for path in sorted(data_dir.glob(f"{NAME}/*/*"))]:
        return cached(NAME, data_dir, stamps, lambda folder: _from_tfds(data_dir, folder))
    raise InputError(
        f"--data_dir {data_dir} holds neither {FILE_NAME} nor a {NAME} folder of "
        f"tensorflow-datasets: put {URL} there, or drop the flag to download it"
    )


def _download(folder: Path) -> None:
    print(f"Downloading {URL}", file=sys.stderr)
    try:
        torch.hub.download_url_to_file(URL, str(folder / FILE_NAME), SHA256, sys.stderr.isatty())
    except (OSError, RuntimeError) as error:  # A RuntimeError means a wrong checksum.
        raise InputError(f"can't download {NAME} ({error}): {_USE_THE_FILE}") from None
    _from_h5(folder / FILE_NAME, folder)
    (folder / FILE_NAME).unlink()


def _from_h5(path: Path, folder: Path) -> None:
    arrays = list_arrays(path)
    images, labels = arrays.get("images"), arrays.get("labels")
    if not (
        images
        and labels
        and (images.shape[1:], images.dtype) == ((64, 64, 3), np.uint8)
        and (labels.shape, labels.dtype.kind) == ((images.shape[0], len(FACTORS)), "f")
    ):
        raise InputError(
            f"{path} is not Shapes3D, which has uint8 'images' (N, 64, 64, 3) and float 'labels' "
            "(N, 6): to read other arrays, give the file as --dataset"
        )
    _store(folder, labels.read(), chain.from_iterable(images.blocks()))


def _from_tfds(data_dir: Path, folder: Path) -> None:
    try:
        from tensorflow_datasets import decode
        from tensorflow_datasets.datasets.shapes3d.shapes3d_dataset_builder import Builder

        builder = Builder(data_dir=data_dir)
        records = builder.as_data_source("train", decoders={"image": decode.SkipDecoding()})
        # Not label_*, which are ranks among the values present.
        labels = np.array([[record[f"value_{name}"] for name in FACTORS] for record in records])
    except Exception as error:  # TFDS and array_record share no narrower base.
        raise InputError(
            f"can't read {NAME} from {data_dir} ({error!s:.300}): a tensorflow-datasets folder "
            f"needs the extra [tfds] and Linux. If it still fails, {_USE_THE_FILE}"
        ) from None
    _store(folder, labels, (record["image"] for record in builder.as_data_source("train")))


def _store(folder: Path, labels: np.ndarray, images: Iterable[np.ndarray]) -> None:
    """Cache only the paper's four object hues, since no choice of features uses the others."""
    factors = _indices(labels)
    is_kept = factors[:, list(FACTORS).index("object_hue")] < KEPT_HUES
    blocks = (image[None] for image in compress(images, is_kept))
    write_pixels(folder, NAME, blocks, int(is_kept.sum()))
    write_array(folder / "factors.npy", factors[is_kept])


def _indices(values: np.ndarray) -> np.ndarray:
    """(N, 6) factor values -> (N, 6) uint8 indices into each factor's evenly spaced values."""
    first, last = np.array([(levels[0], levels[-1]) for levels in _LEVELS]).T
    steps = np.array([len(levels) - 1 for levels in _LEVELS])
    indices = np.rint((values - first) / (last - first) * steps)
    for row, column in np.argwhere(~((indices >= 0) & (indices <= steps)))[:1]:
        raise InputError(
            f"--data_dir doesn't hold Shapes3D: a {list(FACTORS)[column]} is "
            f"{values[row, column]:g}, outside {first[column]:g} to {last[column]:g}"
        )
    return indices.astype(np.uint8)
