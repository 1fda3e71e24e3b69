"""Layers with a weight for each run, written from matrix products so that runs stack."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from compolab.kernels.layers import dense, lstm_step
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

    def joint_weight(self, embedding: Tensor | None = None) -> Tensor:
        """One matrix (R, V + size, 4 size) for a symbol (R, B, V) beside the hidden state.

        A symbol sums to 1, so its embedding (R, V, n_in) and the bias fold into its weights.
        """
        if embedding is None:
            return torch.cat([self.input_weight + self.bias, self.hidden_weight], dim=1)
        symbol_weight = dense(embedding, self.input_weight, self.bias)
        return torch.cat([symbol_weight, self.hidden_weight], dim=1)

    @staticmethod
    def step(
        weight: Tensor, symbol: Tensor, hidden: Tensor | None, cell: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The next hidden and cell states, each (R, B, size). None is a cheaper zero `hidden`."""
        return lstm_step(weight, symbol, hidden, cell)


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
        logits = self.dense(x).unflatten(-1, self.lacking.shape)
        return logits.masked_fill(self.lacking, -math.inf) if self.ragged else logits
