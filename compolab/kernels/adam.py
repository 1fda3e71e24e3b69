"""Torch's Adam, without the bookkeeping that costs more than the arithmetic on small networks."""

import ctypes
from array import array
from collections.abc import Iterable
from functools import wraps
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from compolab.kernels.library import layer_library, serves

VARIATIONS = ("amsgrad", "maximize", "differentiable", "decoupled_weight_decay")
Settings = ctypes.c_double * 5  # As in adam.c.


class Adam(torch.optim.Adam):
    """`torch.optim.Adam(fused=True)`, with the same state. On one CPU thread it steps in C."""

    has_hooks = False

    def __init__(self, parameters: Iterable[Any], lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(parameters, lr, weight_decay=weight_decay, fused=True)

    @staticmethod
    def profile_hook_step(step: Any) -> Any:  # type: ignore[override]
        """Torch's wrapper costs as much as a small step, so it runs only if there are hooks."""
        with_hooks = torch.optim.Adam.profile_hook_step(step)

        @wraps(step)
        def either(self: Adam, *args: Any, **kwargs: Any) -> Any:
            return (with_hooks if self.has_hooks else step)(self, *args, **kwargs)

        return either

    def register_step_pre_hook(self, hook: Any) -> Any:
        self.has_hooks = True
        return super().register_step_pre_hook(hook)

    def register_step_post_hook(self, hook: Any) -> Any:
        self.has_hooks = True
        return super().register_step_post_hook(hook)

    def step(self, closure: Any = None) -> Any:
        usable = not (closure or hasattr(self, "found_inf")) and serves()
        calls = [usable and self._arguments(group) for group in self.param_groups]
        if not all(calls) or (library := layer_library()) is None:
            return super().step(closure)
        for weights, *arguments in calls:  # type: ignore[misc]
            library.adam(len(weights), *arguments)
            torch.autograd.graph.increment_version(weights)
        return None

    def zero_grad(self, set_to_none: bool = True) -> None:
        if not set_to_none:
            return super().zero_grad(set_to_none)
        for group in self.param_groups:
            for weight in group["params"]:
                weight.grad = None

    def _arguments(self, group: dict[str, Any]) -> tuple[Any, ...] | None:
        """The weights and C's arguments, or None if torch must step, as it does at first."""
        weights = [weight for weight in group["params"] if weight.grad is not None]
        gradients = [weight.grad for weight in weights]
        unusual = any(map(group.get, VARIATIONS)) or any(each.is_sparse for each in gradients)
        if unusual or not all(map(Tensor.is_contiguous, gradients)):
            return None
        # Weights and moments mostly stay where they are, and are checked only when one has moved.
        tensors = chain(weights, *map(dict.values, self.state.values()))
        places = *map(Tensor.data_ptr, tensors), *map(Tensor.numel, gradients)
        if vars(self).get("_places") != places:
            self._places, self._table = places, self._checked_table(weights)
        if self._table is None:
            return None
        settings = Settings(group["lr"], *group["betas"], group["eps"], group["weight_decay"])
        addresses = array("q", map(Tensor.data_ptr, gradients))
        return weights, settings, self._table, addresses.tobytes()

    def _checked_table(self, weights: list[Tensor]) -> bytes | None:
        """For each weight, a `Weight` of adam.c. C trusts these, so they are checked here."""
        table = array("q")
        for weight in weights:
            if not (state := self.state.get(weight)):
                return None
            kept = weight, state["exp_avg"], state["exp_avg_sq"], state["step"]
            fit = all(each.shape == weight.shape and each.is_contiguous() for each in kept[:3])
            if not (fit and serves(*kept)):
                return None
            table.extend([weight.numel(), *map(Tensor.data_ptr, kept)])
        return table.tobytes()
