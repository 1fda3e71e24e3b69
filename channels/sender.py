"""Putting a channel behind a sender."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.distributions import Categorical
from torch.nn.functional import pad

from channels.base import Channel
from channels.chain import Chain
from channels.eos import credit_what_was_heard, restore_eos, without_eos_errors
from channels.matrix import MatrixNoise
from compolab.engine.messages import (
    as_ids,
    is_heard,
    join_steps,
    message_of,
    shifted,
    with_last_step,
    with_message,
    without_last_step,
)
from compolab.engine.senders import Parts, parts_of
from compolab.engine.taps import Tap, tap_of
from compolab.engine.wrapper import Wrapper
from compolab.errors import InputError


class NoisySender(Wrapper):
    """Any EGG sender, whose messages pass through `channel`.

    For a sender inside a wrapper that raises its ids, the channel has the inner vocabulary.

    Args:
        when: "before" sampling, on the logits, is the paper's main form and needs `MatrixNoise`.
            "after" suits every sender and channel. "auto" is "before" for a Gumbel-Softmax sender
            that isn't recurrent, if the channel allows it, and "after" otherwise.
        eos: "corrupt" lets noise make and destroy an EOS, except the one that the sender appends.
            "protect" lets it do neither, so a message's length is free of noise. "none" is for
            messages without EOS. "auto" is "corrupt" for a sender with an EOS, and else "none".
        in_eval: Whether noise applies in evaluation. There it always acts on the chosen symbols,
            because noise on logits vanishes under argmax.
    """

    own_attributes = ("channel", "when", "eos", "in_eval", "tap", "parts")

    def __init__(
        self,
        sender: nn.Module,
        channel: Channel | Chain,
        *,
        when: Literal["auto", "before", "after"] = "auto",
        eos: Literal["auto", "protect", "corrupt", "none"] = "auto",
        in_eval: bool = False,
    ) -> None:
        super().__init__(sender)
        if when not in ("auto", "before", "after"):
            raise InputError(f'when must be "auto", "before" or "after", not {when!r}')
        if eos not in ("auto", "protect", "corrupt", "none"):
            raise InputError(f'eos must be "auto", "protect", "corrupt" or "none", not {eos!r}')
        self._follows_noise = tap_of(sender) is not None
        if self._follows_noise and when == "before":
            raise InputError('when="before" must be the first noise that a sender gets')
        self.parts, self.channel, self.in_eval, self.tap = parts_of(sender), channel, in_eval, Tap()
        self._asked_when, self._asked_eos = when, eos
        self._resolve_auto()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        # A frozen sender takes the argmax even in training, which noisy logits wouldn't change.
        on_logits = self.when == "before" and self.training and self.parts.core.training
        if on_logits and not self.channel.silent:
            return self._sample_from_noisy_logits(*args, **kwargs)
        output = self._speak(*args, **kwargs)
        sent = self.tap(message_of(output))
        received = self.transmit(sent) if self.training or self.in_eval else self._pad(sent)
        if received is not sent and self.eos != "protect" and self.parts.eos is not None:
            in_place = all(channel.still_holds("errors") for channel in self._channels())
            output = credit_what_was_heard(output, received, in_place)
        return with_message(output, received)

    def transmit(self, symbols: Tensor) -> Tensor:
        """Ids (..., L) or symbols (..., L, V), through the channel and the rule for EOS."""
        if symbols.dim() - symbols.is_floating_point() == 1:  # A batch of single symbols.
            return self.transmit(symbols.unsqueeze(1)).squeeze(1)
        if self._shift:  # No symbol is an EOS then, and the channel must not make one.
            words = without_last_step(symbols) if self.parts.appends else symbols
            received = shifted(self.channel.transmit(shifted(words, -self._shift)), self._shift)
            return with_last_step(received, self._pad(symbols)) if self.parts.appends else received
        if self.eos == "corrupt" and self.parts.appends:
            words = without_last_step(symbols)
            received = self.channel.transmit(words)
            return symbols if received is words else with_last_step(received, self._pad(symbols))
        received = self.channel.transmit(symbols)
        if self.eos == "protect" and received is not symbols:
            return restore_eos(self._pad(symbols), received)
        return received

    def matrix(self) -> Tensor | None:
        """The channel's matrix under the rule for EOS, or None if it has none."""
        matrix = self.channel.matrix() if isinstance(self.channel, Channel) else None
        return (
            without_eos_errors(matrix) if matrix is not None and self.eos == "protect" else matrix
        )

    def symbols_changed(self, sent: Tensor, received: Tensor) -> Tensor:
        """The share of each message's symbols that arrived as another: (..., L[, V]) -> (...,).

        It counts the symbols up to and with the first EOS sent, but no appended one.
        """
        sent, received = as_ids(sent), as_ids(received)
        if sent.dim() == 1:
            return (sent != received).float()
        if self.parts.appends:
            sent, received = without_last_step(sent), without_last_step(received)
        counted = torch.ones_like(sent) if self.parts.eos is None else is_heard(sent)
        return ((sent != received) * counted).sum(-1) / counted.sum(-1)

    def _resolve_auto(self) -> None:
        """If the sender is in a wrapper, this is redone after its first message."""
        parts, channel, when, eos = self.parts, self.channel, self._asked_when, self._asked_eos
        self._is_resolved, self._shift = parts.is_known, parts.shift
        channels = self._channels()
        size = channels[0].vocab_size if channels and not self._follows_noise else None
        if size and parts.vocab_size and parts.is_known and size != parts.vocab_size:
            # Ids don't show their vocabulary, so a channel alone can't tell that it is too large.
            may_raise_ids = parts.logits_layer is None and eos == "protect"
            if size != parts.vocab_size + (parts.shift or may_raise_ids):
                own = parts.vocab_size
                raise InputError(f"the channel has vocab_size {size}, but the sender has {own}")
            # It has the vocabulary of the raised ids, in which symbol 0 must stay unused.
            self._shift, eos = 0, "protect" if eos == "auto" else eos
        if eos == "protect" and not self._shift and any(c.changes_length for c in channels):
            raise InputError(
                "deletion and insertion change a message's length, so its EOS can't be protected: "
                'use eos="corrupt" (--noise_eos corrupt)'
            )

        obstacle = _obstacle_to_noisy_logits(channel, parts)
        if when == "before" and obstacle:
            raise InputError(f'when="before" needs {obstacle}')
        suits = parts.is_gumbel and not (obstacle or parts.stepwise or self._follows_noise)
        self.when = when if when != "auto" else "before" if suits else "after"
        self.eos = eos if eos != "auto" else "none" if parts.eos is None else "corrupt"

    def _channels(self) -> list[Channel]:
        return [part for part in self.channel.modules() if isinstance(part, Channel)]

    def _speak(self, *args: Any, **kwargs: Any) -> Any:
        with self.parts.watching():
            output = self.wrapped(*args, **kwargs)
        if not self._is_resolved:
            self._resolve_auto()
        if not (self.parts.is_announced or getattr(self.channel, "silent", False)):
            self.parts.announce()
        return output

    def _sample_from_noisy_logits(self, *args: Any, **kwargs: Any) -> Any:
        """The message "sent" is then what the same random numbers make of the clean logits."""
        channel, parts, logits_layer = self.channel, self.parts, self.parts.logits_layer
        assert isinstance(channel, MatrixNoise) and logits_layer is not None
        clean, steps = [], []

        def add_noise(_module: nn.Module, _input: Any, logits: Tensor) -> Tensor:
            clean.append(logits)
            if self.tap.wanted:
                steps.append(parts.preview(logits))
            return channel.logits(logits, protect_eos=self.eos == "protect" and not parts.shift)

        with parts.opened(), logits_layer.register_forward_hook(add_noise):
            output = self._speak(*args, **kwargs)
        if not clean:
            raise InputError('the sender never called its `logits_layer`: use when="after"')
        received = message_of(output)
        if self.when == "after":  # The first message has shown that a wrapper rewrites it.
            self.tap(received)
            return output
        if steps:
            sent = join_steps(steps, received)
            sent = shifted(sent if received.is_floating_point() else as_ids(sent), parts.shift)
            self.tap(with_last_step(sent, received) if parts.appends else sent)
        return _with_clean_logits(output, join_steps(clean, received))

    def _pad(self, sent: Tensor) -> Tensor:
        """Make room for a blank that lies beyond the sender's vocabulary."""
        width = max(getattr(part, "blank", 0) + 1 for part in self.channel.modules()) + self._shift
        if not sent.is_floating_point() or width <= sent.shape[-1]:
            return sent
        return pad(sent, (0, width - sent.shape[-1]))


def _obstacle_to_noisy_logits(channel: Channel | Chain, parts: Parts) -> str:
    if not isinstance(channel, MatrixNoise) or parts.logits_layer is None:
        return "MatrixNoise, and a sender that declares its `logits_layer`"
    if not channel.still_holds("logits"):
        return f"{type(channel).__name__} to define `logits`, since it changes what errors do"
    return ""


def _with_clean_logits(output: Any, logits: Tensor) -> Any:
    """A sender's output with its own logits or entropy. The channel's entropy earns no bonus."""
    if "logits" in getattr(output, "_fields", ()):
        return output._replace(logits=logits)
    if not (type(output) is tuple and len(output) == 3):
        return output
    ids, log_prob, noisy_entropy = output
    entropy = Categorical(logits=logits).entropy()
    appended = noisy_entropy.shape[-1] - entropy.shape[-1]
    return ids, log_prob, pad(entropy, (0, appended))
