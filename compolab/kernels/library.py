"""Finds and loads the builds of the C code that this CPU can run."""

import ctypes
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from compolab.errors import print_notes

INTERFACE_VERSION = 3
SIGNATURES = {  # Each function takes so many integers, and then so many arrays.
    "dense_forward": (5, 4),
    "dense_backward": (4, 8),
    "lstm_forward": (4, 8),
    "lstm_backward": (4, 13),
    "softmax_forward": (3, 2),
    "softmax_backward": (3, 3),
    "one_hot_of_largest": (2, 2),
    "cross_entropy": (2, 5),
    "adam": (1, 6),
}

PLAIN = (Tensor, nn.Parameter)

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


@cache
def layer_library() -> ctypes.CDLL | None:
    """The fastest build, unless there is none, or it was compiled from older source."""
    library = next(iter(variants().values()), None)
    if library is None:
        return None
    if getattr(library, "interface_version", int)() != INTERFACE_VERSION:
        print_notes(["the fused layers are of older source, and left unused: reinstall compolab"])
        return None
    for name, (integers, arrays) in SIGNATURES.items():
        getattr(library, name).argtypes = [ctypes.c_long] * integers + [ctypes.c_void_p] * arrays
    return library


def serves(*tensors: Tensor) -> bool:
    """Whether the C code can take these tensors. It has one thread, so more are left to torch."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return False
    for each in tensors:
        plain = type(each) in PLAIN and each.layout is torch.strided
        if not (plain and each.is_cpu and each.dtype is torch.float32 and each.numel()):
            return False
    alone = torch.get_num_threads() == 1
    return alone and not torch.is_autocast_enabled("cpu") and layer_library() is not None


def try_fused(fused: Any, in_torch: Callable[..., Any], *args: Any) -> Any:
    """Apply an autograd function, unless `torch.func` or forward-mode autograd refuses it."""
    try:
        return fused.apply(*args)
    except RuntimeError:
        return in_torch(*args)


def needs_torch(*gradients: Tensor) -> bool:
    """Whether a backward pass is itself differentiated or batched, which the C code can't be."""
    try:
        return torch.is_grad_enabled() or not all(each.data_ptr() for each in gradients)
    except RuntimeError:  # A batched gradient has no address.
        return True


def call(name: str, integers: tuple[int, ...], *arrays: Tensor | None) -> int:
    """Call one of `SIGNATURES`. The arrays that it writes must be contiguous already."""
    kept = [None if array is None else array.contiguous() for array in arrays]
    addresses = [None if array is None else array.data_ptr() for array in kept]
    return getattr(layer_library(), name)(*integers, *addresses)
