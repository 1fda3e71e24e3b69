"""A sender, and a receiver that compares the message with each candidate."""

import math
from typing import Any

from torch import Tensor, nn

from compolab.stacked.layers import BatchNorm, Dense, DenseBeforeNorm, LSTMCell
from games.parts.senders import RecurrentSender, Sender
from games.parts.setup import Setup
from games.parts.vision import WIDTH, FrozenVision, encoder, standardizer
from games.referential.options import ReferentialOptions


def perception(options: ReferentialOptions, setup: Setup, agent: str) -> tuple[nn.Module, int]:
    """An agent's layers from an object (R, B, ...) to features (R, B, N), and N."""
    if options.backbone or options.unlabelled:
        rngs, n_features = setup.rngs(agent), setup.input_shape[0]
        width = options.hidden_size if options.unlabelled else WIDTH
        dense = Dense(rngs, n_features, width, glorot=True, elu=True)
        return nn.Sequential(standardizer(rngs, n_features), dense), width
    if len(setup.input_shape) == 1:
        return nn.Identity(), setup.input_shape[0]
    vision = encoder(setup.rngs(agent), options, setup.input_shape, setup.streams.device)
    return FrozenVision(vision) if options.vision == "pretrained" else vision, WIDTH


def make_sender(options: ReferentialOptions, setup: Setup) -> Sender:
    assert options.max_len is not None
    rngs, size = setup.rngs("sender"), options.hidden_size
    features, n_features = perception(options, setup, "sender")
    hidden_layer = nn.Sequential(
        features, DenseBeforeNorm(rngs, n_features, size), BatchNorm(len(rngs), size)
    )
    if options.agents == "feedforward":
        shape = options.max_len, options.vocab_size
        logits_layer = nn.Sequential(Dense(rngs, size, math.prod(shape)), nn.Unflatten(-1, shape))
        return Sender(hidden_layer, logits_layer, setup.estimator())
    return RecurrentSender(
        rngs,
        hidden_layer,
        setup.estimator(),
        vocab_size=options.vocab_size,
        max_len=options.max_len,
        hidden_size=size,
        embed_dim=options.embed_dim,
        starts_cell=True,
    )


class Receiver(nn.Module):
    """Symbols (R, B, L, V) and C candidates (R, B, C, ...) -> a logit for each, (R, B, C).

    Candidates (R, 1, C, ...) are shared by the whole batch, and cost one matrix product.
    """

    shares_candidates = True
    reads_ids = True

    def __init__(self, options: ReferentialOptions, setup: Setup) -> None:
        super().__init__()
        rngs, size = setup.rngs("receiver"), options.hidden_size
        self.recurrent = options.agents == "recurrent"
        self.stepwise = self.recurrent and options.variable_length
        self.perception, n_features = perception(options, setup, "receiver")
        if self.recurrent:
            self.lstm = LSTMCell(rngs, options.vocab_size, size)
        else:
            self.hidden = Dense(rngs, setup.message_size, size, elu=True)
        self.output = Dense(rngs, size, n_features)

    def forward(self, message: Tensor, receiver_input: Tensor, aux_input: Any = None) -> Tensor:
        candidates = self.perception(receiver_input.flatten(1, 2))
        candidates = candidates.unflatten(1, receiver_input.shape[1:3])
        if self.recurrent:
            states = self.lstm(message, self.stepwise)
        else:
            states = self.hidden(message.flatten(2))
        queries = self.output(states.flatten(1, -2)).unflatten(1, (message.shape[1], -1))
        if candidates.shape[1] == 1:
            logits = (queries.flatten(1, 2) @ candidates[:, 0].mT).unflatten(1, queries.shape[1:3])
        else:
            logits = queries @ candidates.mT
        return logits if self.stepwise else logits.squeeze(2)
