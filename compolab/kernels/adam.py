"""Torch's Adam, without the bookkeeping that costs more than the arithmetic on small networks."""

import ctypes
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from compolab.kernels.library import layer_library, serves

VARIATIONS = ("amsgrad", "maximize", "differentiable", "decoupled_weight_decay")
Settings = ctypes.c_double * 5  # As in adam.c.


class Adam(torch.optim.Adam):
    """`torch.optim.Adam(fused=True)`, with the same state. On one CPU thread it steps in C."""

    def __init__(self, parameters: Iterable[Any], lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(parameters, lr, weight_decay=weight_decay, fused=True)

    def step(self, closure: Any = None) -> Any:
        calls = None if closure or hasattr(self, "found_inf") else self._calls()
        if calls is None or (library := layer_library()) is None:
            return super().step(closure)
        for weight, settings, addresses in calls:
            library.adam(weight.numel(), settings, *addresses)
        torch.autograd.graph.increment_version([weight for weight, _, _ in calls])
        return None

    def zero_grad(self, set_to_none: bool = True) -> None:
        if not set_to_none:
            return super().zero_grad(set_to_none)
        for group in self.param_groups:
            for weight in group["params"]:
                weight.grad = None

    def _calls(self) -> list[tuple[Tensor, Any, list[int]]] | None:
        """The arguments for each weight, or None if torch must step, as it does the first time."""
        if not serves():
            return None
        calls = []
        # Weights and moments stay where they are, so they are checked once.
        checked = vars(self).setdefault("_checked", {})
        for group in self.param_groups:
            if any(group.get(name) for name in VARIATIONS):
                return None
            settings = Settings(group["lr"], *group["betas"], group["eps"], group["weight_decay"])
            for weight in group["params"]:
                if (gradient := weight.grad) is None:
                    continue
                if not (state := self.state.get(weight)) or gradient.layout is not torch.strided:
                    return None
                kept = weight, state["exp_avg"], state["exp_avg_sq"], state["step"]
                at = [each.data_ptr() for each in kept]
                if checked.get(id(weight)) != (key := (at, gradient.shape, gradient.dtype)):
                    fit = all(x.shape == gradient.shape and x.is_contiguous() for x in kept[:3])
                    if not (fit and serves(gradient, *kept)):
                        return None
                    checked[id(weight)] = key
                if not gradient.is_contiguous():
                    return None
                calls.append((weight, settings, [at[0], gradient.data_ptr(), *at[1:]]))
        return calls
