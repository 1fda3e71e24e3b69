"""A user's embeddings, in an npy, npz or HDF5 file. Needs no torch."""

from pathlib import Path

import numpy as np

from compolab.datasets.array_files import ARRAY_SUFFIXES, list_arrays
from compolab.errors import InputError
from compolab.metrics.embeddings import read_embeddings


def load_embeddings(path: Path) -> np.ndarray:
    """(N, D) float32, all finite. An npy file of that type is mapped, and not copied."""
    if path.suffix.lower() in ARRAY_SUFFIXES:
        arrays = list_arrays(path)
        matrices = [x for x in arrays.values() if len(x.shape) == 2 and x.dtype.kind == "f"]
        if "embeddings" not in arrays and len(matrices) != 1:
            raise InputError(
                f"{path} needs an array named 'images' or 'embeddings', but has only {list(arrays)}"
            )
        array = (arrays.get("embeddings") or matrices[0]).read()
    elif path.suffix.lower() == ".npy":
        try:  # Copy-on-write, because torch takes no read-only array.
            array = np.lib.format.open_memmap(path, mode="c")
        except (OSError, ValueError) as error:
            raise InputError(f"{path} can't be read as an array of numbers: {error}") from None
    else:
        raise InputError(f"{path} is not an npy, npz or HDF5 file: save it with numpy.save")
    return read_embeddings(array, f"the embeddings in {path}")
