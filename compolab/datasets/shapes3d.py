"""The real Shapes3D, from its HDF5 file or through tensorflow-datasets."""

import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from compolab.datasets import shapes3d_tfds
from compolab.datasets.array_files import list_arrays
from compolab.datasets.cache import cached, file_stamp, read_pixels, write_array, write_pixels
from compolab.datasets.features import drop_absent_values, keep_features
from compolab.datasets.images import ImageSet
from compolab.datasets.shapes3d_factors import (
    FACTORS,
    HUES,
    KEPT_HUES,
    ORIENTATIONS,
    SCALES,
    SHAPES,
    kept_values,
)
from compolab.datasets.world import World
from compolab.errors import InputError

NAME = "shapes3d"
FILE_NAME = "3dshapes.h5"

_LEVELS = (HUES, HUES, HUES, SCALES, np.arange(len(SHAPES)), ORIENTATIONS)
_OBJECT_HUE = list(FACTORS).index("object_hue")

Blocks = Iterable[tuple[np.ndarray, np.ndarray]]
"""Images (n, 64, 64, 3) with the values (n, 6) of their factors."""


def open_shapes3d(features: Sequence[str], data_dir: Path | None) -> ImageSet:
    values = kept_values(NAME, features)
    sizes = [len(names) for names in values.values()]
    folder = _prepare(data_dir)
    factors = np.load(folder / "factors.npy").astype(np.int64)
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
    world = drop_absent_values(World(NAME, values, factors[rows]))
    return ImageSet(keep_features(world, features), read_pixels(folder), rows)


def _prepare(data_dir: Path | None) -> Path:
    if data_dir is None:
        return cached(NAME, None, None, lambda to: _store(to, *shapes3d_tfds.download()))
    file = data_dir if data_dir.is_file() else data_dir / FILE_NAME
    if file.is_file():
        return cached(NAME, file, file_stamp(file), lambda to: _store(to, *_read_h5(file)))
    stamp = [file_stamp(path) for path in sorted(data_dir.glob(f"{NAME}/*/*"))]
    if stamp:
        return cached(NAME, data_dir, stamp, lambda to: _store(to, *shapes3d_tfds.read(data_dir)))
    raise InputError(
        f"--data_dir {data_dir} holds neither {FILE_NAME} nor a {NAME} folder of "
        f"tensorflow-datasets: put {shapes3d_tfds.URL} there, or drop the flag to download it"
    )


def _read_h5(path: Path) -> tuple[Blocks, int]:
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
            "(N, 6); other arrays are read by --dataset PATH"
        )

    all_values = labels.read()
    _indices(all_values)  # Refuse bad labels before the conversion.

    def blocks() -> Blocks:
        values = all_values
        for block in images.blocks():
            yield block, values[: len(block)]
            values = values[len(block) :]

    return blocks(), images.shape[0]


def _store(folder: Path, blocks: Blocks, count: int) -> None:
    """Cache only the paper's four object hues, since no choice of features uses the others."""
    kept_factors = []

    def kept_images() -> Iterator[np.ndarray]:
        for images, values in blocks:
            factors = _indices(values)
            kept = factors[:, _OBJECT_HUE] < KEPT_HUES
            kept_factors.append(factors[kept])
            yield images[kept]

    write_pixels(folder, NAME, kept_images(), count * KEPT_HUES // len(HUES))
    write_array(folder / "factors.npy", np.concatenate(kept_factors))


def _indices(values: np.ndarray) -> np.ndarray:
    """(n, 6) factor values -> (n, 6) uint8 indices into each factor's evenly spaced values."""
    first, last = np.array([(levels[0], levels[-1]) for levels in _LEVELS]).T
    steps = np.array([len(levels) - 1 for levels in _LEVELS])
    indices = np.rint((values - first) / (last - first) * steps)
    for row, column in np.argwhere(~((indices >= 0) & (indices <= steps)))[:1]:
        raise InputError(
            f"--data_dir doesn't hold Shapes3D: a {list(FACTORS)[column]} is "
            f"{values[row, column]:g}, outside {first[column]:g} to {last[column]:g}"
        )
    return indices.astype(np.uint8)
