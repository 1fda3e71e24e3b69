"""Finds and loads the builds of convolution.c that this CPU can run."""

import ctypes
from functools import cache
from importlib.util import find_spec

import torch

ADDRESSES = ("images", "features", "tape", "work")
WEIGHTS = ("w1", "b1", "w2", "b2")
GRADIENTS = ("d_w1", "d_b1", "d_w2", "d_b2")


class Call(ctypes.Structure):
    """The struct of the same name in convolution.c."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in ("batch", "side", "filters", "training")),
        *((name, ctypes.c_double) for name in ("scale", "shift")),
        *((name, ctypes.c_void_p) for name in ADDRESSES + WEIGHTS + GRADIENTS),
    )


@cache
def variants() -> dict[str, ctypes.CDLL]:
    """The installed builds that this CPU can run, by name, fastest first."""
    wide = {"AVX512": ["avx512", "avx2"], "AVX2": ["avx2"]}
    names = [*wide.get(torch.backends.cpu.get_cpu_capability(), []), "baseline"]
    specs = {name: find_spec(f"compolab.kernels._{name}") for name in names}
    return {name: _load(spec.origin) for name, spec in specs.items() if spec and spec.origin}


def _load(path: str) -> ctypes.CDLL:
    library = ctypes.CDLL(path)
    library.workspace_bytes.restype = library.tape_bytes.restype = ctypes.c_size_t
    for function in (library.tape_bytes, library.forward, library.backward):
        function.argtypes = [ctypes.POINTER(Call)]
    return library
