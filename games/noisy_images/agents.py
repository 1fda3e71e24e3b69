"""The sender and the receiver of Kuciński et al. 2021, appendix B.1."""

from typing import Any

import torch
from torch import Tensor, nn

from compolab.stacked.layers import AttributeLogits, Dense, DenseLayers, Rngs, dense_layers
from games.noisy_images.options import NoisyImageOptions
from games.parts.senders import Sender
from games.parts.setup import Setup
from games.parts.vision import WIDTH, FrozenVision, Vision, encoder, standardizer


def make_sender(options: NoisyImageOptions, setup: Setup) -> Sender:
    """Images or one-hots (R, B, ...) -> two dense layers -> a softmax for each symbol."""
    assert options.max_len is not None
    rngs, length, vocab_size = setup.rngs("sender"), options.max_len, options.vocab_size
    if options.sender_layers == "separate":
        branches = Branches(_hidden_layer(options, setup, rngs) for _ in range(length))
        heads = Heads(Dense(rngs, WIDTH, vocab_size, glorot=True) for _ in range(length))
        return Sender(branches, heads, setup.estimator())
    hidden = _hidden_layer(options, setup, rngs)
    logits = nn.Sequential(
        Dense(rngs, WIDTH, length * vocab_size, glorot=True),
        nn.Unflatten(-1, (length, vocab_size)),
    )
    return Sender(hidden, logits, setup.estimator())


def _hidden_layer(options: NoisyImageOptions, setup: Setup, rngs: Rngs) -> nn.Module:
    """The sender up to its last hidden layer: (R, B, ...) -> (R, B, WIDTH)."""
    shape, device = setup.input_shape, setup.streams.device
    if options.backbone:
        return nn.Sequential(standardizer(rngs, shape[0]), _elu_layers(rngs, shape[0], depth=2))
    if options.dataset == "symbolic":
        return nn.Sequential(nn.Identity(), _elu_layers(rngs, shape[0], depth=2))
    if options.vision == "pretrained":
        frozen = FrozenVision(encoder(setup.rngs("vision"), options, shape, device))
        return nn.Sequential(frozen, _elu_layers(rngs, WIDTH, depth=1))
    vision = Vision(rngs, options, shape, device)
    return nn.Sequential(vision, _elu_layers(rngs, vision.size, depth=2))


class Branches(nn.ModuleList):
    """One network for each symbol. All see the same input: (R, B, ...) -> (R, B, L × WIDTH)."""

    def forward(self, sender_input: Tensor) -> Tensor:
        return torch.cat([branch(sender_input) for branch in self], dim=-1)


class Heads(nn.ModuleList):
    """Each symbol's logits from its own branch: (R, B, L × WIDTH) -> (R, B, L, V)."""

    def forward(self, hidden: Tensor) -> Tensor:
        parts = hidden.split(WIDTH, dim=-1)
        return torch.stack([head(part) for head, part in zip(self, parts, strict=True)], dim=-2)


class Receiver(nn.Module):
    """Symbols (R, B, L, V) -> logits (R, B, A, values)."""

    reads_ids = True

    def __init__(self, setup: Setup, depth: int) -> None:
        super().__init__()
        rngs = setup.rngs("receiver")
        self.present = Dense(rngs, setup.message_size, WIDTH, glorot=True)
        self.absent = Dense(rngs, setup.message_size, WIDTH, glorot=True)
        self.layers = _elu_layers(rngs, WIDTH, depth)
        self.output = AttributeLogits(rngs, WIDTH, setup.n_values, glorot=True)

    def forward(self, message: Tensor, receiver_input: Any = None, aux_input: Any = None) -> Tensor:
        # The paper's first layer is ELU(present(s) + absent(1 − s)). One matrix product gives it.
        present, absent, last = self.present, self.absent, self.output.dense
        weight = present.weight - absent.weight
        bias = present.bias + absent.bias + absent.weight.sum(1, keepdim=True)
        layers = [(weight, bias, True), *self.layers.parts(), (last.weight, last.bias, False)]
        return self.output.by_attribute(dense_layers(message.flatten(2), layers))


def _elu_layers(rngs: Rngs, n_in: int, depth: int) -> DenseLayers:
    layers = DenseLayers()
    for index in range(depth):
        layer = Dense(rngs, WIDTH if index else n_in, WIDTH, glorot=True, elu=True)
        layers.add_module(str(2 * index), layer)  # Stored checkpoints name them 0, 2, 4...
    return layers
