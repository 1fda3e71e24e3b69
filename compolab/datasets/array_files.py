"""Reading npz and HDF5 files a block at a time, since a published set may not fit in memory."""

import math
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

import h5py
import numpy as np

from compolab.errors import InputError

ARRAY_SUFFIXES = (".npz", ".h5", ".hdf5")

_BLOCK_BYTES = 2**24


@dataclass(frozen=True)
class StoredArray:
    shape: tuple[int, ...]
    dtype: np.dtype
    blocks: Callable[[], Iterator[np.ndarray]]
    """Reads it a block of rows at a time."""

    def read(self) -> np.ndarray:
        return np.concatenate(list(self.blocks()))


def list_arrays(path: Path) -> dict[str, StoredArray]:
    """The file's arrays by name, without scalars and empty arrays. No data is read yet."""
    with _reading(path):
        arrays = _list_npz(path) if path.suffix.lower() == ".npz" else _list_h5(path)
    return {name: array for name, array in arrays.items() if min(array.shape, default=0) > 0}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, EOFError, ValueError, KeyError, BadZipFile, zlib.error) as error:
        raise InputError(f"{path} can't be read, and may be incomplete: {error}") from None


def _list_h5(path: Path) -> dict[str, StoredArray]:
    """An array in a group, such as latents/classes, gets its name in npz files: latents_classes."""
    with h5py.File(path, "r") as file:
        items = dict(file.items())
        for group in [item for item in items.values() if isinstance(item, h5py.Group)]:
            items |= {f"{group.name[1:]}/{name}": item for name, item in group.items()}
        return {
            name.replace("/", "_"): StoredArray(
                item.shape or (), item.dtype, partial(_h5_blocks, path, name)
            )
            for name, item in items.items()
            if isinstance(item, h5py.Dataset)
        }


def _h5_blocks(path: Path, name: str) -> Iterator[np.ndarray]:
    with _reading(path), h5py.File(path, "r") as file:
        array = file[name]
        # A block that cut through chunks would make the next one decompress them again.
        chunk = array.chunks[0] if array.chunks else 1
        step = chunk * max(1, _block_rows(array.shape, array.dtype) // chunk)
        if h5py.check_string_dtype(array.dtype):
            yield array.asstr("utf-8")[:].astype(str)
        else:
            for start in range(0, len(array), step):
                yield array[start : start + step]


def _list_npz(path: Path) -> dict[str, StoredArray]:
    arrays = {}
    with ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as file:
                    shape, _, dtype = _read_header(file)
                blocks = partial(_npz_blocks, path, member)
                arrays[member.removesuffix(".npy")] = StoredArray(shape, dtype, blocks)
    return arrays


def _npz_blocks(path: Path, member: str) -> Iterator[np.ndarray]:
    with _reading(path), ZipFile(path) as archive, archive.open(member) as file:
        shape, column_major, dtype = _read_header(file)
        if dtype.hasobject:
            raise InputError(
                f"{path}: {member} holds Python objects, which are never unpickled; "
                "save it as numbers or with .astype(str)"
            )
        if column_major:
            yield np.frombuffer(file.read(), dtype).reshape(shape, order="F")
            return
        step = _block_rows(shape, dtype)
        for start in range(0, shape[0], step):
            block = (min(step, shape[0] - start), *shape[1:])
            yield np.frombuffer(file.read(math.prod(block) * dtype.itemsize), dtype).reshape(block)


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


def _block_rows(shape: tuple[int, ...], dtype: np.dtype) -> int:
    return max(1, _BLOCK_BYTES // max(1, math.prod(shape[1:]) * dtype.itemsize))
