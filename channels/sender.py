"""Putting a channel behind a sender."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from channels.base import Channel
from channels.chain import Chain
from channels.eos import credit_what_was_heard, restore_eos, without_eos_errors
from channels.logits import preview, with_clean_logits
from channels.matrix import MatrixNoise
from compolab.engine.messages import (
    as_ids,
    is_heard,
    join_steps,
    message_of,
    shifted,
    widened,
    with_last_step,
    with_message,
    without_last_step,
)
from compolab.engine.senders import parts_of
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
        self.parts, self.channel, self.in_eval = parts_of(sender), channel, in_eval
        # The message sent is the one before the first noise, so later ones share that tap.
        self.tap, self._is_first_noise = tap_of(sender) or Tap(), tap_of(sender) is None
        self._asked_when, self._asked_eos = when, eos
        self._fit_to_sender()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        channel, parts = self.channel, self.parts
        # A frozen sender takes the argmax even in training, which noisy logits wouldn't change.
        if self.when == "before" and self.training and parts.core.training and not channel.silent:
            output = self._noise_before_sampling(args, kwargs)
        else:
            output = self._noise_after_sampling(args, kwargs)
        if not (parts.is_announced or getattr(channel, "silent", False)):
            parts.announce()
        return output

    def transmit(self, message: Tensor) -> Tensor:
        """Pass ids (..., L) or symbols (..., L, V) through the channel and the rule for EOS."""
        if message.dim() - message.is_floating_point() == 1:  # A batch of single symbols.
            return self.transmit(message.unsqueeze(1)).squeeze(1)
        shift = self.parts.shift  # Raised ids have no EOS, and the channel must not make one.
        spares_last = self.parts.appends and (shift or self.eos == "corrupt")
        words = without_last_step(message) if spares_last else message
        received = shifted(self.channel.transmit(shifted(words, -shift)), shift)
        if received is words:
            return message
        if self.eos == "protect" and not shift:
            return restore_eos(widened(message, received.shape[-1]), received)
        return with_last_step(received, message) if spares_last else received

    def matrix(self) -> Tensor | None:
        """The channel's matrix under the rule for EOS, or None if it has none."""
        if isinstance(self.channel, Chain) or (matrix := self.channel.matrix()) is None:
            return None
        return without_eos_errors(matrix) if self.eos == "protect" else matrix

    def symbols_changed(self, sent: Tensor, received: Tensor) -> Tensor:
        """The share of each message's symbols that arrived as another: (..., L[, V]) -> (...,).

        It counts the symbols up to and including the first EOS sent, but no appended one.
        """
        sent, received = as_ids(sent), as_ids(received)
        if sent.dim() == 1:
            return (sent != received).float()
        if self.parts.appends:
            sent, received = without_last_step(sent), without_last_step(received)
        counted = torch.ones_like(sent) if self.parts.eos is None else is_heard(sent)
        return ((sent != received) * counted).sum(-1) / counted.sum(-1)

    def _noise_after_sampling(self, args: Any, kwargs: Any) -> Any:
        output = self._speak(args, kwargs)
        sent = self.tap(message_of(output)) if self._is_first_noise else message_of(output)
        if not (self.training or self.in_eval):
            # The receiver may expect a column for a blank that lies beyond the vocabulary.
            blank = max(getattr(part, "blank", 0) for part in self.channel.modules())
            return with_message(output, widened(sent, blank + 1 + self.parts.shift))
        received = self.transmit(sent)
        if received is not sent and self.eos != "protect" and self.parts.eos is not None:
            in_place = all(channel.still_holds("errors") for channel in self._channels())
            output = credit_what_was_heard(output, received, in_place)
        return with_message(output, received)

    def _noise_before_sampling(self, args: Any, kwargs: Any) -> Any:
        """The message "sent" is then what the same random numbers make of the clean logits."""
        channel, parts, tap, layer = self.channel, self.parts, self.tap, self.parts.logits_layer
        assert isinstance(channel, MatrixNoise) and layer is not None
        clean, steps = [], []

        def add_noise(_module: nn.Module, _input: Any, logits: Tensor) -> Tensor:
            clean.append(logits)
            if tap.wanted:
                steps.append(preview(parts.core, logits))
            return channel.logits(logits, protect_eos=self.eos == "protect" and not parts.shift)

        with parts.recording(), layer.register_forward_hook(add_noise):
            output = self._speak(args, kwargs)
        if not clean:
            raise InputError('the sender never called its `logits_layer`: use when="after"')
        received = message_of(output)
        if self.when == "after":  # The first message has shown that a wrapper rewrites it.
            tap(received)
            return output
        if steps:
            sent = join_steps(steps, received)
            sent = shifted(sent if received.is_floating_point() else as_ids(sent), parts.shift)
            tap(with_last_step(sent, received) if parts.appends else sent)
        return with_clean_logits(output, join_steps(clean, received))

    def _speak(self, args: Any, kwargs: Any) -> Any:
        if self._is_fitted:
            return self.wrapped(*args, **kwargs)
        with self.parts.recording():
            output = self.wrapped(*args, **kwargs)
        self._fit_to_sender()
        return output

    def _fit_to_sender(self) -> None:
        """Check the channel and decide "auto". Inside a wrapper, a sender must first speak once."""
        parts, when, eos, channels = self.parts, self._asked_when, self._asked_eos, self._channels()
        self._is_fitted = parts.is_known
        # Ids don't show their vocabulary, so a channel alone can't tell that it is too large.
        if parts.is_known and parts.vocab_size and self._is_first_noise and channels:
            size, own = channels[0].vocab_size, parts.vocab_size
            may_skip_0 = parts.logits_layer is None and eos == "protect"  # Its ids may be 1 to V.
            if size not in (own, own + may_skip_0):
                raise InputError(f"the channel has vocab_size {size}, but the sender has {own}")
        if eos == "protect" and not parts.shift and any(x.changes_length for x in channels):
            raise InputError(
                "deletion and insertion change a message's length, so its EOS can't be protected: "
                'use eos="corrupt" (--noise_eos corrupt)'
            )
        self.eos = eos if eos != "auto" else "none" if parts.eos is None else "corrupt"

        obstacle = self._obstacle_to_noisy_logits()
        if when == "before" and obstacle:
            raise InputError(f'when="before" {obstacle}')
        is_gumbel = getattr(parts.core, "temperature", None) is not None
        usual = "before" if is_gumbel and not (obstacle or parts.stepwise) else "after"
        self.when = usual if when == "auto" else when

    def _obstacle_to_noisy_logits(self) -> str:
        if not self._is_first_noise:
            return "must be the first noise that a sender gets"
        if not isinstance(self.channel, MatrixNoise) or self.parts.logits_layer is None:
            return "needs MatrixNoise, and a sender that declares its `logits_layer`"
        if not self.channel.still_holds("logits"):
            return f"needs {type(self.channel).__name__} to define `logits` for its own errors"
        return ""

    def _channels(self) -> list[Channel]:
        return [part for part in self.channel.modules() if isinstance(part, Channel)]
