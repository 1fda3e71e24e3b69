"""The attributes of the images in an npz or HDF5 file."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from compolab.datasets.array_files import StoredArray
from compolab.datasets.features import combinations
from compolab.datasets.world import World
from compolab.errors import InputError

MAX_COLUMNS = 1000

_DSPRITES_FACTORS = ("color", "shape", "scale", "orientation", "x", "y")
_DSPRITES_SHAPES = ("square", "ellipse", "heart")


def _numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


_MPI3D = {
    "object_color": ("white", "green", "red", "blue", "brown", "olive"),
    "object_shape": ("cone", "cube", "cylinder", "hexagonal", "pyramid", "sphere"),
    "object_size": ("small", "large"),
    "camera_height": ("top", "center", "bottom"),
    "background_color": ("purple", "sea green", "salmon"),
    "horizontal_axis": _numbered(40),
    "vertical_axis": _numbered(40),
}
# MPI3D stores no labels: its rows run through every combination. The size of the smaller
# releases doesn't tell which four colours and shapes they show, so those are numbered.
_MPI3D_BY_SIZE = {
    1_036_800: _MPI3D,
    460_800: _MPI3D | {"object_color": _numbered(4), "object_shape": _numbered(4)},
}


def read_labels(path: Path, arrays: Mapping[str, StoredArray], count: int) -> World:
    """All the factors of `count` images. `arrays` are the file's other arrays."""
    name = f"file:{path.name}"
    columns = _columns(path, arrays, count)
    if not columns and count in _MPI3D_BY_SIZE:
        factors = _MPI3D_BY_SIZE[count]
        return World(name, factors, combinations([len(values) for values in factors.values()]))
    if not columns:
        raise InputError(
            f"{path} has no attributes: add 'labels' of shape ({count}, attributes), "
            f"or an array of {count} values per attribute"
        )
    attributes, meanings = {}, []
    for factor, column in columns.items():
        if column.dtype.kind not in "biufSU":
            raise InputError(f"{path}: {factor!r} must hold numbers or text, not {column.dtype}")
        if column.dtype.kind == "f" and np.isnan(column).any():
            raise InputError(f"{path}: {factor!r} is NaN in row {np.isnan(column).argmax()}")
        values, codes = np.unique(column, return_inverse=True)
        attributes[factor] = _as_text(values)
        meanings.append(codes)
    if "latents_classes" in arrays and attributes.get("shape") == _numbered(3):
        attributes["shape"] = _DSPRITES_SHAPES
    return World(name, attributes, np.stack(meanings, axis=1, dtype=np.int64))


def _columns(path: Path, arrays: Mapping[str, StoredArray], count: int) -> dict[str, np.ndarray]:
    key = next((key for key in ("latents_classes", "labels") if key in arrays), None)
    if key is None or arrays[key].shape == (count,):
        vectors = {name: array for name, array in arrays.items() if array.shape == (count,)}
        return {name: array.read() for name, array in vectors.items() if name != "label_names"}

    shape = arrays[key].shape
    if len(shape) != 2 or shape[0] != count or shape[1] > MAX_COLUMNS:
        raise InputError(
            f"{path}: {key!r} has shape {shape}, but needs a row for each of the {count} images "
            f"and at most {MAX_COLUMNS} columns"
        )
    if "label_names" in arrays:
        names = _as_text(arrays["label_names"].read().ravel())
    elif key == "latents_classes":
        # dSprites has one colour, and some copies leave out its column.
        names = _DSPRITES_FACTORS[1:] if shape[1] == 5 else _DSPRITES_FACTORS
    else:
        names = tuple(f"a{column}" for column in range(shape[1]))
    if not len(names) == len(set(names)) == shape[1]:
        raise InputError(f"{path}: {key!r} needs {shape[1]} different names in 'label_names'")
    return dict(zip(names, arrays[key].read().T, strict=True))


def _as_text(values: np.ndarray) -> tuple[str, ...]:
    if values.dtype.kind == "S":
        values = np.char.decode(values, "utf-8", "backslashreplace")
    suffix = ".0" if values.dtype.kind == "f" else ""
    return tuple(str(value).removesuffix(suffix) for value in values)
