"""Layers with a weight for each run, written from matrix products so that runs stack."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from compolab.kernels.layers import dense, dense_layers
from compolab.kernels.recurrent import lstm_states
from compolab.stacked.streams import Stream

Rngs = Sequence[np.random.Generator]


def drawn(rngs: Rngs, draw: Callable[[np.random.Generator], np.ndarray]) -> nn.Parameter:
    """A parameter (R, ...) whose values come from each run's own generator."""
    return nn.Parameter(torch.from_numpy(np.stack([draw(rng) for rng in rngs])).float())


def uniform(rngs: Rngs, bound: float, *shape: int) -> nn.Parameter:
    return drawn(rngs, lambda rng: rng.uniform(-bound, bound, shape))


class Dense(nn.Module):
    """(R, B, n_in) -> (R, B, n_out), initialised as in torch or, with `glorot`, as in Keras.

    With `elu` it ends in that activation, for less than a layer of its own would cost.
    """

    def __init__(
        self, rngs: Rngs, n_in: int, n_out: int, glorot: bool = False, elu: bool = False
    ) -> None:
        super().__init__()
        self.elu = elu
        bound = math.sqrt(6 / (n_in + n_out) if glorot else 1 / n_in)
        self.weight = uniform(rngs, bound, n_in, n_out)
        self.bias = uniform(rngs, 0 if glorot else bound, 1, n_out)

    def forward(self, x: Tensor) -> Tensor:
        return dense(x, self.weight, self.bias, self.elu)


class DenseBeforeNorm(Dense):
    """A `Dense` whose bias gets a gradient of exactly 0, since a batch norm takes it off again.

    Otherwise that gradient is only rounding, which Adam turns into full steps. A run's test scores
    would then depend on the CPU, and on whether it is in a stack. Weight decay still acts.
    """

    def __init__(self, rngs: Rngs, n_in: int, n_out: int) -> None:
        super().__init__(rngs, n_in, n_out)  # No `elu`, through which the bias would matter.

    def forward(self, x: Tensor) -> Tensor:
        return dense(x, self.weight, self.bias.detach().add(self.bias, alpha=0))


class DenseLayers(nn.Sequential):
    """`Dense` layers, which in training pass as one call, so that hooks on them don't run."""

    def forward(self, x: Tensor) -> Tensor:
        return dense_layers(x, self.parts()) if self.training else super().forward(x)

    def parts(self) -> list[Any]:
        return [(layer.weight, layer.bias, layer.elu) for layer in self]


class BatchNorm(nn.Module):
    """(R, B, size) -> (R, B, size), with statistics for each run."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, n_runs: int, size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(n_runs, size))
        self.bias = nn.Parameter(torch.zeros(n_runs, size))
        self.register_buffer("running_mean", torch.zeros(n_runs, size))
        self.register_buffer("running_var", torch.ones(n_runs, size))

    def forward(self, x: Tensor) -> Tensor:
        side_by_side = x.transpose(0, 1)
        mean, var, weight, bias = (
            each.view(-1) for each in (self.running_mean, self.running_var, self.weight, self.bias)
        )
        normal = nn.functional.batch_norm(
            side_by_side.flatten(1), mean, var, weight, bias, self.training
        )
        return normal.view(side_by_side.shape).transpose(0, 1).contiguous()


class LSTMCell(nn.Module):
    """The gates are input, forget, output and candidate, in that order.

    It starts as in torch, but with the input's weights times `input_gain`, and with `forget_bias`
    added to the forget gates.
    """

    def __init__(
        self, rngs: Rngs, n_in: int, size: int, input_gain: float = 1.0, forget_bias: float = 0.0
    ) -> None:
        super().__init__()
        self.input_weight = uniform(rngs, input_gain * size**-0.5, n_in, 4 * size)
        self.hidden_weight = uniform(rngs, size**-0.5, size, 4 * size)
        self.bias = uniform(rngs, size**-0.5, 1, 4 * size)
        with torch.no_grad():
            self.bias[..., size : 2 * size] += forget_bias

    def states(
        self,
        symbols: Tensor,
        hidden: Tensor | None = None,
        cell: Tensor | None = None,
        embedding: Tensor | None = None,
    ) -> Iterator[Tensor]:
        """The state (R, B, size) after each of the symbols (L, R, B, V) or ids (L, R, B).

        A symbol sums to 1, so the bias and any `embedding` (R, V, n_in) fold into its weights.
        """
        if embedding is None:
            table = self.input_weight + self.bias
        else:
            table = dense(embedding, self.input_weight, self.bias)
        if cell is None:
            cell = table.new_zeros(*symbols.shape[1:3], self.hidden_weight.shape[1])
        return lstm_states(table, self.hidden_weight, symbols, hidden, cell)

    def forward(self, message: Tensor, every_step: bool) -> Tensor:
        """Read a message (R, B, L[, V]): the last state (R, B, size), or all (R, B, L, size)."""
        states = list(self.states(message.movedim(2, 0).contiguous()))
        return torch.stack(states, dim=2) if every_step else states[-1]


class Dropout(nn.Module):
    def __init__(self, rate: float, draws: Stream) -> None:
        super().__init__()
        self.rate, self.draws = rate, draws

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.rate == 0:
            return x
        return x * (self.draws(x.shape) >= self.rate) / (1 - self.rate)


class AttributeLogits(nn.Module):
    """(R, B, n_in) -> (R, B, A, most values). A value that an attribute lacks gets −∞."""

    lacking: Tensor

    def __init__(
        self, rngs: Rngs, n_in: int, n_values: Sequence[int], glorot: bool = False
    ) -> None:
        super().__init__()
        lacking = torch.arange(max(n_values)) >= torch.tensor(n_values)[:, None]
        self.register_buffer("lacking", lacking, persistent=False)
        self.ragged = len(set(n_values)) > 1
        self.dense = Dense(rngs, n_in, lacking.numel(), glorot)

    def forward(self, x: Tensor) -> Tensor:
        return self.by_attribute(self.dense(x))

    def by_attribute(self, logits: Tensor) -> Tensor:
        logits = logits.view(*logits.shape[:-1], *self.lacking.shape)
        return logits.masked_fill(self.lacking, -math.inf) if self.ragged else logits
