"""Adam without the bookkeeping that, on networks this small, costs more than the arithmetic."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn


class Adam(torch.optim.Optimizer):
    """`torch.optim.Adam(fused=True)` for weights on one device that all get a gradient each step."""

    def __init__(self, weights: Iterable[nn.Parameter], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})
        for values in self.param_groups[0]["params"]:
            self.state[values] = {name: torch.zeros_like(values) for name in ("mean", "square")}
        first = self.param_groups[0]["params"][0]
        self.state[first]["steps"] = first.new_zeros(())  # One count serves all the weights.

    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[0]
        weights = group["params"]
        states = [self.state[values] for values in weights]
        with torch.no_grad():
            torch._fused_adam_(
                weights,
                [values.grad for values in weights],
                [state["mean"] for state in states],
                [state["square"] for state in states],
                [],
                [states[0]["steps"].add_(1)] * len(weights),
                lr=group["lr"],
                beta1=0.9,
                beta2=0.999,
                weight_decay=group["weight_decay"],
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )

    def zero_grad(self, set_to_none: bool = True) -> None:
        for values in self.param_groups[0]["params"]:
            values.grad = None
