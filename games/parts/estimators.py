"""How a sender draws discrete symbols, and still gets a gradient.

Tensors lead with (R, B) in a stack of R runs, and with (B,) in a game of plain modules.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from compolab.engine.messages import EOS, as_ids, unfinished
from compolab.errors import InputError
from compolab.stacked.streams import Streams
from compolab.stacked.symbols import gumbel, harden, largest, log_softmax, relaxed_symbols, softmax
from losses.extra import score_function

NEEDS_INDEPENDENT_SYMBOLS = (
    "--estimator exact needs a sender that says all its symbols at once, and this one is "
    "recurrent: use --estimator gumbel or reinforce"
)


class Message(NamedTuple):
    """What a sender says. Time is axis −2 of `symbols` and `logits`."""

    symbols: Tensor
    """(..., L, V), one-hot or relaxed, or ids (..., L). A closing EOS makes the length L + 1."""
    logits: Tensor
    """(..., L, V), before any noise."""
    lengths: Tensor | None = None
    """(...,): the symbols up to and with the first EOS, or None at fixed length."""
    log_prob: Tensor | None = None
    """(...,): of the symbols up to there, if they have no gradient of their own."""


class Estimator(nn.Module):
    """Samples by the Gumbel-max trick, from each run's own random stream."""

    entropy_bonus = 0.0
    prefers_ids = False
    """Whether a message is ids wherever its symbols would have no gradient."""

    def __init__(
        self, streams: Streams, variable_length: bool = False, samples_in_eval: bool = False
    ) -> None:
        super().__init__()
        self.streams, self.samples_in_eval = streams, samples_in_eval
        self.eos = EOS if variable_length else None

    def noise(self, shape: Sequence[int], peek: bool = False) -> Tensor:
        """g = −log(−log u), or zeros where evaluation takes the likeliest symbol."""
        if self.training or self.samples_in_eval:
            return self.streams.uniform("gumbel", shape, peek, then=gumbel)
        return torch.zeros((), device=self.streams.device).expand(shape)

    def sample(self, logits: Tensor, noise: Tensor | None = None) -> Message:
        """A message from logits (..., L, V). A sender that has drawn its `noise` passes it."""
        scores = logits + (self.noise(logits.shape) if noise is None else noise)
        gives_ids = self.prefers_ids and not (self.training and isinstance(self, Gumbel))
        return self.message(largest(scores) if gives_ids else self.symbols(scores), logits)

    def message(self, symbols: Tensor, logits: Tensor) -> Message:
        """With variable length, an EOS closes the symbols (..., L, V) or ids (..., L)."""
        if self.eos is None:
            return Message(symbols, logits)
        if symbols.is_floating_point():
            symbols = pad(symbols, (0, 0, 0, 1))
            symbols[..., -1, EOS] = 1
        else:
            symbols = pad(symbols, (0, 1), value=EOS)
        return Message(symbols, logits, lengths_of(as_ids(symbols)))

    def preview(self, logits: Tensor) -> Tensor:
        """The symbols that the next draws would make of `logits`. They are not used up."""
        return self.symbols(logits + self.noise(logits.shape, peek=True), peek=True)

    def symbols(self, scores: Tensor, peek: bool = False) -> Tensor:
        """From logits + g to symbols: (..., V) -> (..., V)."""
        return harden(scores)

    def surrogate(self, losses: Tensor, message: Message) -> Tensor:
        """Equal to `losses` (..., B), with a gradient that estimates that of their expectation.

        The gradient also has that of −`entropy_bonus` × the message's entropy.
        """
        if not (self.entropy_bonus and message.logits.requires_grad):
            return losses
        return _with_gradient_of(losses, -self.entropy_bonus * self.entropy(message))

    def entropy(self, message: Message) -> Tensor:
        """In nats, summed over the symbols up to the EOS: (..., B)."""
        return _sum_until_eos(symbol_entropy(message.logits), message.lengths)


class Gumbel(Estimator):
    """Gumbel-Softmax. In the share `straight_through` of updates, its symbols are one-hot."""

    temperature = 1.0
    straight_through = 1.0

    def symbols(self, scores: Tensor, peek: bool = False) -> Tensor:
        if not self.training:
            return harden(scores)
        if self.straight_through == 1:
            return relaxed_symbols(scores, self.temperature, hard=True)
        coin = self.streams.uniform("straight_through", [len(self.streams.seeds)], peek)
        return relaxed_symbols(scores, self.temperature, hard=coin < self.straight_through)


class Exact(Gumbel):
    """The `Game` averages its loss over all messages. See `exact.expected_loss`.

    A straight-through message is still drawn, for the pressure and for other extra losses.
    """

    def sample(self, logits: Tensor, noise: Tensor | None = None) -> Message:
        if noise is not None:
            raise InputError(NEEDS_INDEPENDENT_SYMBOLS)
        return super().sample(logits)

    def entropy(self, message: Message) -> Tensor:
        if message.lengths is None:
            return super().entropy(message)
        is_reached = unfinished(softmax(message.logits)[..., EOS])
        return (is_reached * symbol_entropy(message.logits)).sum(-1)


class Reinforce(Estimator):
    """The score function. An example's baseline is the mean loss of the others in its batch."""

    def sample(self, logits: Tensor, noise: Tensor | None = None) -> Message:
        message = super().sample(logits, noise)
        chosen = as_ids(message.symbols)[..., : logits.shape[-2], None]
        log_probs = log_softmax(logits).gather(-1, chosen).squeeze(-1)
        return message._replace(log_prob=_sum_until_eos(log_probs, message.lengths))

    def surrogate(self, losses: Tensor, message: Message) -> Tensor:
        if message.log_prob is None:  # A frozen sender's message.
            return losses
        term = score_function(losses, message.log_prob)
        if self.entropy_bonus:  # For the mean entropy of the symbols, as in EGG.
            n_symbols = message.logits.shape[-2] if message.lengths is None else message.lengths
            term = term - self.entropy_bonus * self.entropy(message) / n_symbols
        return _with_gradient_of(losses, term)


def symbol_entropy(logits: Tensor) -> Tensor:
    """−Σ p log p, in nats: (..., V) -> (...)."""
    log_p = log_softmax(logits)
    return -(log_p.exp() * log_p).sum(-1)


def _with_gradient_of(losses: Tensor, term: Tensor) -> Tensor:
    return losses + (term - term.detach())


def lengths_of(ids: Tensor) -> Tensor:
    """The number of symbols up to and with the first EOS: (..., L + 1) -> (...,)."""
    return (ids != EOS).cumprod(-1).sum(-1) + 1


def _sum_until_eos(values: Tensor, lengths: Tensor | None) -> Tensor:
    if lengths is not None:
        values = values * (
            torch.arange(values.shape[-1], device=values.device) < lengths[..., None]
        )
    return values.sum(-1)
