"""Memory that is lent again, because touching fresh pages costs as much as the kernel's work."""

import weakref
from collections import deque

import torch
from torch import Tensor

_returned: deque[Tensor] = deque(maxlen=2)


def borrow(size: int) -> Tensor:
    """`size` bytes, aligned to 64. They come back by themselves once no tensor uses them."""
    try:
        memory = _returned.pop()
    except IndexError:
        memory = None
    if memory is None or len(memory) < size:
        memory = torch.empty(size, dtype=torch.uint8, device="cpu")
    loan = memory.numpy()[:size]
    weakref.finalize(loan, _returned.append, memory)
    return torch.from_numpy(loan)
