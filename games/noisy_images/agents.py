"""The sender and the receiver of Kuciński et al. 2021, appendix B.1."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from compolab.engine.streams import Streams
from compolab.kernels import conv_features, n_features
from games.noisy_images.options import ImageOptions
from games.shared.gumbel import GumbelSender
from games.shared.layers import AttributeLogits, Dense, Rngs, uniform

WIDTH = 64
SHIFT_AND_SCALE = {"unit": (0.0, 1.0), "centred": (0.5, 4.0)}


class Vision(nn.Module):
    """Twice a 3×3 convolution, ELU and 2×2 max pool: uint8 (R, B, H, W, C) -> (R, B, N)."""

    def __init__(self, rngs: Rngs, options: ImageOptions, channels: int, kernel: str) -> None:
        super().__init__()
        self.kernel = kernel
        self.shift, self.scale = SHIFT_AND_SCALE[options.pixels]
        self.w1, self.b1 = _glorot_filters(rngs, channels, options.filters)
        self.w2, self.b2 = _glorot_filters(rngs, options.filters, options.filters)

    def forward(self, images: Tensor) -> Tensor:
        weights = (self.w1, self.b1, self.w2, self.b2)
        return conv_features(
            images, *weights, shift=self.shift, scale=self.scale, kernel=self.kernel
        )


class Sender(GumbelSender):
    """Images, or attributes' one-hots, (R, B, ...) -> symbols (R, B, L, V), drawn independently."""

    def __init__(
        self, options: ImageOptions, input_shape: Sequence[int], streams: Streams, kernel: str
    ) -> None:
        super().__init__(options, streams)
        assert options.max_len is not None
        rngs = streams.generators("sender")
        sees_images = len(input_shape) == 3
        n_in = n_features(input_shape, options.filters) if sees_images else input_shape[0]
        self.agent = nn.Sequential(
            Vision(rngs, options, input_shape[-1], kernel) if sees_images else nn.Identity(),
            _elu_layers(rngs, n_in, depth=2),
            Dense(rngs, WIDTH, options.max_len * options.vocab_size, glorot=True),
            nn.Unflatten(-1, (options.max_len, options.vocab_size)),
        )

    @property
    def hidden_layer(self) -> nn.Module:
        """What `TopographicPressure` compares messages with."""
        return self.agent[1]

    @property
    def logits_layer(self) -> nn.Module:
        return self.agent

    def forward(self, sender_input: Tensor, aux_input: Any = None) -> Tensor:
        return self.sample(self.agent(sender_input))


class Receiver(nn.Module):
    """Symbols (R, B, L, V) -> logits (R, B, A, values)."""

    def __init__(self, options: ImageOptions, n_values: Sequence[int], streams: Streams) -> None:
        super().__init__()
        assert options.max_len is not None
        rngs, n_in = streams.generators("receiver"), options.max_len * options.vocab_size
        self.present = Dense(rngs, n_in, WIDTH, glorot=True)
        self.absent = Dense(rngs, n_in, WIDTH, glorot=True)
        self.layers = _elu_layers(rngs, WIDTH, options.receiver_layers)
        self.output = AttributeLogits(rngs, WIDTH, n_values, glorot=True)

    def forward(self, message: Tensor, receiver_input: Any = None, aux_input: Any = None) -> Tensor:
        symbols = message.flatten(2)
        embedded = nn.functional.elu(self.present(symbols) + self.absent(1 - symbols))
        return self.output(self.layers(embedded))


def _elu_layers(rngs: Rngs, n_in: int, depth: int) -> nn.Sequential:
    layers = nn.Sequential()
    for index in range(depth):
        layers += nn.Sequential(Dense(rngs, WIDTH if index else n_in, WIDTH, glorot=True), nn.ELU())
    return layers


def _glorot_filters(rngs: Rngs, n_in: int, n_out: int) -> tuple[nn.Parameter, nn.Parameter]:
    weight = uniform(rngs, math.sqrt(6 / (9 * (n_in + n_out))), n_out, n_in, 3, 3)
    return weight, nn.Parameter(torch.zeros(len(rngs), n_out))
