"""Reading npz and HDF5 files a block at a time, since a published set may not fit in memory."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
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
    path: Path
    key: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def read(self) -> np.ndarray:
        return np.concatenate(list(self.blocks()))

    def blocks(self) -> Iterator[np.ndarray]:
        rows = max(1, _BLOCK_BYTES // max(1, math.prod(self.shape[1:]) * self.dtype.itemsize))
        with _opened(self.path) as file:
            if isinstance(file, ZipFile):
                yield from self._npy_blocks(file.open(self.key), rows)
            elif h5py.check_string_dtype(self.dtype):
                yield file[self.key].asstr("utf-8")[:].astype(str)
            else:  # A block that cut through chunks would make the next one decompress them again.
                chunk = (file[self.key].chunks or [1])[0]
                rows = chunk * max(1, rows // chunk)
                for start in range(0, self.shape[0], rows):
                    yield file[self.key][start : start + rows]

    def _npy_blocks(self, file: IO[bytes], rows: int) -> Iterator[np.ndarray]:
        if self.dtype.hasobject:
            raise InputError(
                f"{self.path}: {self.key} holds Python objects, which are never unpickled; "
                "save it as numbers or with .astype(str)"
            )
        shape, column_major, dtype = _npy_header(file)
        rows = shape[0] if column_major else rows
        for start in range(0, shape[0], rows):
            block = (min(rows, shape[0] - start), *shape[1:])
            values = np.frombuffer(file.read(math.prod(block) * dtype.itemsize), dtype)
            yield values.reshape(block, order="F" if column_major else "C")


def list_arrays(path: Path) -> dict[str, StoredArray]:
    """The file's arrays by name, without scalars and empty arrays. No data is read yet.

    An HDF5 array in a group, such as latents/classes, is named as in npz files: latents_classes.
    """
    arrays = {}
    with _opened(path) as file:
        if isinstance(file, ZipFile):
            for key in (key for key in file.namelist() if key.endswith(".npy")):
                shape, _, dtype = _npy_header(file.open(key))
                arrays[key.removesuffix(".npy")] = StoredArray(path, key, shape, dtype)
        else:
            groups = [item for item in file.values() if isinstance(item, h5py.Group)]
            for key in [*file, *(f"{group.name[1:]}/{key}" for group in groups for key in group)]:
                if isinstance(item := file.get(key), h5py.Dataset):
                    shape = item.shape or ()
                    arrays[key.replace("/", "_")] = StoredArray(path, key, shape, item.dtype)
    return {name: array for name, array in arrays.items() if min(array.shape, default=0) > 0}


@contextmanager
def _opened(path: Path) -> Iterator[ZipFile | h5py.File]:
    try:
        with ZipFile(path) if path.suffix.lower() == ".npz" else h5py.File(path, "r") as file:
            yield file
    except InputError:
        raise
    except (OSError, EOFError, ValueError, KeyError, BadZipFile, zlib.error) as error:
        raise InputError(f"{path} can't be read, and may be incomplete: {error}") from None


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)
