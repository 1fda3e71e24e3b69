"""Adam without the bookkeeping that, on networks this small, costs more than the arithmetic."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class Adam:
    """`torch.optim.Adam(fused=True)`, for weights on one device that all get a gradient.

    It is no `torch.optim.Optimizer`, whose first use takes seconds to import torch's compiler.
    """

    def __init__(self, weights: Iterable[nn.Parameter], lr: float, weight_decay: float) -> None:
        self.weights: list[Tensor] = list(weights)
        self.lr, self.weight_decay = lr, weight_decay
        self.param_groups = [{"params": self.weights}]  # For mixed precision's gradient scaler.
        self.state = {
            weight: {"mean": torch.zeros_like(weight), "square": torch.zeros_like(weight)}
            for weight in self.weights
        }
        self.state[self.weights[0]]["steps"] = self.weights[0].new_zeros(())  # One count for all.

    @torch.no_grad()
    def step(self) -> None:
        states = list(self.state.values())
        torch._fused_adam_(
            self.weights,
            [weight.grad for weight in self.weights],  # type: ignore[misc]
            [state["mean"] for state in states],
            [state["square"] for state in states],
            [],
            [states[0]["steps"].add_(1)] * len(states),
            lr=self.lr,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self.weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )

    def zero_grad(self) -> None:
        for weight in self.weights:
            weight.grad = None
