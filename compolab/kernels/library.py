"""Finds and loads the builds of the C code that this CPU can run."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from compolab.errors import print_notes

INTERFACE_VERSION = 4
SIGNATURES = {  # Each function takes so many integers, and then so many arrays.
    "dense_forward": (3, 5),
    "dense_backward": (3, 9),
    "elu_alone": (1, 4),
    "lstm_forward": (4, 9),
    "lstm_backward": (5, 14),
    "gru_step": (2, 8),
    "correlation": (4, 8),
    "softmax_forward": (3, 2),
    "softmax_backward": (3, 3),
    "argmax": (2, 2),
    "straight_through": (3, 4),
    "cross_entropy": (3, 6),
    "adam": (1, 3),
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


def has_avx512() -> bool:
    return "avx512" in variants()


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
        return torch.is_grad_enabled() or not all(map(Tensor.data_ptr, gradients))
    except RuntimeError:  # A batched gradient has no address.
        return True


def torch_gradients(function: Callable[..., Any], inputs: Sequence[Tensor], incoming: Any) -> Any:
    """The backward pass of a fused function, by way of its torch version."""
    return torch.func.vjp(function, *inputs)[1](incoming)


def call(name: str, integers: tuple[int, ...], *arrays: Any) -> int:
    """Call one of `SIGNATURES` with tensors, lists of them, tuples of integers, or None.

    The arrays that it writes must be contiguous already.
    """
    kept: list[Tensor] = []  # A contiguous copy must outlive the call.
    return getattr(layer_library(), name)(*integers, *[_address(each, kept) for each in arrays])


def _address(array: Any, kept: list[Tensor]) -> Any:
    if array is None:
        return None
    if type(array) is tuple:
        return (ctypes.c_long * len(array))(*array)
    if type(array) is list:
        return (ctypes.c_void_p * len(array))(*[_address(each, kept) for each in array])
    kept.append(array.contiguous())
    return kept[-1].data_ptr()
