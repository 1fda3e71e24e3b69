"""A user's embeddings, in an npy, npz or HDF5 file. Needs no torch."""

from pathlib import Path

import numpy as np

from compolab.datasets.array_files import ARRAY_SUFFIXES, list_arrays
from compolab.errors import InputError
from compolab.metrics.embeddings import read_embeddings

KEY = "embeddings"
# These count as embeddings too, so that they are refused with advice.
_OTHER_SUFFIXES = (".pt", ".pth", ".pkl", ".pickle", ".safetensors")


def holds_embeddings(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return list_arrays(path).keys().isdisjoint(("images", "imgs"))
    return path.suffix.lower() in (".npy", *_OTHER_SUFFIXES)


def load_embeddings(path: Path) -> np.ndarray:
    """(N, D) float32, all finite. An npy file of that type is mapped, and not copied."""
    if path.suffix.lower() in ARRAY_SUFFIXES:
        array = _only_matrix(path)
    elif path.suffix.lower() == ".npy":
        try:  # Copy-on-write, because torch takes no read-only array.
            array = np.lib.format.open_memmap(path, mode="c")
        except (OSError, ValueError) as error:
            raise InputError(f"{path} can't be read as an array of numbers: {error}") from None
    else:
        raise InputError(f"{path} is not an npy, npz or HDF5 file: save it with numpy.save")
    return read_embeddings(array, f"the embeddings in {path}")


def _only_matrix(path: Path) -> np.ndarray:
    arrays = list_arrays(path)
    matrices = [name for name, x in arrays.items() if len(x.shape) == 2 and x.dtype.kind == "f"]
    if KEY not in arrays and len(matrices) != 1:
        found = ", ".join(map(repr, arrays)) or "none"
        raise InputError(
            f"{path} needs an array named 'images' or {KEY!r}; its non-empty arrays: {found}"
        )
    return arrays[KEY if KEY in arrays else matrices[0]].read()
