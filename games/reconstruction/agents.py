"""The speaker and the listeners of the pressure paper's Algorithm 1."""

from typing import Any

from torch import Tensor, nn

from compolab.stacked.layers import AttributeLogits, BatchNorm, DenseBeforeNorm, Dropout, LSTMCell
from games.parts.senders import RecurrentSender
from games.parts.setup import Setup
from games.reconstruction.options import ReconstructionOptions


def make_sender(options: ReconstructionOptions, setup: Setup) -> RecurrentSender:
    """Attributes' one-hots (R, B, N) -> h0 = c0 -> symbols, one after another."""
    assert options.max_len is not None
    rngs, size = setup.rngs("sender"), options.hidden_size
    return RecurrentSender(
        rngs,
        nn.Sequential(
            DenseBeforeNorm(rngs, setup.input_shape[0], size), BatchNorm(len(rngs), size)
        ),
        setup.estimator(),
        vocab_size=options.vocab_size,
        max_len=options.max_len,
        hidden_size=size,
        embed_dim=options.embed_dim,
        dropout=Dropout(options.dropout, setup.streams["sender_dropout"]),
        starts_cell=True,
    )


class Listener(nn.Module):
    """Symbols (R, B, L, V) -> logits (R, B, A, values), read all at once or by an LSTM."""

    reads_ids = True

    def __init__(self, options: ReconstructionOptions, setup: Setup) -> None:
        super().__init__()
        rngs, recurrent = setup.rngs("receiver"), options.receiver == "recurrent"
        size = options.hidden_size if recurrent else setup.message_size
        self.stepwise = recurrent and options.variable_length
        start = options.input_gain, options.forget_bias
        self.lstm = LSTMCell(rngs, options.vocab_size, size, *start) if recurrent else None
        self.dropout = Dropout(options.dropout, setup.streams["receiver_dropout"])
        self.output = AttributeLogits(rngs, size, setup.n_values)

    def forward(self, message: Tensor, receiver_input: Any = None, aux_input: Any = None) -> Tensor:
        if self.lstm is None:
            return self.output(message.flatten(2))
        states = self.dropout(self.lstm(message, self.stepwise))
        return self.output(states.flatten(1, -2)).unflatten(1, states.shape[1:-1])
