"""Putting a channel behind a sender."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from channels.base import Channel
from channels.chain import Chain
from channels.matrix import MatrixNoise
from compolab.engine.messages import (
    EOS,
    as_ids,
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
        eos: "protect" lets noise neither make nor destroy an EOS. "corrupt" lets it do both, but
            for the EOS that the sender appends. "none" is for messages without EOS. "auto" is
            "protect" for a sender with an EOS, and "none" otherwise.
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
        self._settle()

    def _settle(self) -> None:
        """Resolve "auto". If the sender is in a wrapper, this is redone after its first message."""
        parts, channel, when, eos = self.parts, self.channel, self._asked_when, self._asked_eos
        self._is_settled, self._shift = parts.is_known, parts.shift
        first = next((part for part in channel.modules() if isinstance(part, Channel)), None)
        size = None if first is None or self._follows_noise else first.vocab_size
        if size and parts.vocab_size and parts.is_known and size != parts.vocab_size:
            # Ids don't show their vocabulary, so a channel alone can't tell that it is too large.
            may_raise_ids = parts.logits_layer is None and eos == "protect"
            if size != parts.vocab_size + (parts.shift or may_raise_ids):
                spoken = parts.vocab_size
                raise InputError(f"the channel has vocab_size {size}, but the sender {spoken}")
            # It has the vocabulary of the raised ids, in which symbol 0 must stay unused.
            self._shift, eos = 0, "protect" if eos == "auto" else eos

        obstacle = _obstacle_to_noisy_logits(channel, parts)
        if when == "before" and obstacle:
            raise InputError(f'when="before" needs {obstacle}')
        suits = parts.is_gumbel and not (obstacle or parts.stepwise or self._follows_noise)
        self.when = when if when != "auto" else "before" if suits else "after"
        self.eos = eos if eos != "auto" else "none" if parts.eos is None else "protect"

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        # A frozen sender takes the argmax even in training, and would shrug off noisy logits.
        on_logits = self.when == "before" and self.training and self.parts.core.training
        if on_logits and not self.channel.silent:
            return self._sample_from_noisy_logits(*args, **kwargs)
        output = self._speak(*args, **kwargs)
        sent = self.tap(message_of(output))
        received = self.transmit(sent) if self.training or self.in_eval else self._pad(sent)
        # REINFORCE's log-probability and entropy stay those of what the sender chose.
        return with_message(output, received)

    def transmit(self, symbols: Tensor) -> Tensor:
        """Ids (..., L) or symbols (..., L, V), through the channel and the rule for EOS."""
        if self._shift:  # No symbol is an EOS then, and the channel must not make one.
            words = without_last_step(symbols) if self.parts.appends else symbols
            received = shifted(self.channel(shifted(words, -self._shift)), self._shift)
            return with_last_step(received, self._pad(symbols)) if self.parts.appends else received
        received = self.channel(symbols)
        if received is symbols or self.eos == "none":
            return received
        sent = self._pad(symbols)
        if self.eos == "protect":
            return _restore_eos(sent, received)
        return with_last_step(without_last_step(received), sent) if self.parts.appends else received

    def _speak(self, *args: Any, **kwargs: Any) -> Any:
        with self.parts.watching():
            output = self.wrapped(*args, **kwargs)
        if not self._is_settled:
            self._settle()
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
        if "logits" in getattr(output, "_fields", ()):
            return output._replace(logits=join_steps(clean, received))
        return output

    def _pad(self, sent: Tensor) -> Tensor:
        """Make room for a blank that lies beyond the sender's vocabulary."""
        width = max(getattr(part, "blank", 0) + 1 for part in self.channel.modules()) + self._shift
        if not sent.is_floating_point() or width <= sent.shape[-1]:
            return sent
        return nn.functional.pad(sent, (0, width - sent.shape[-1]))


def _obstacle_to_noisy_logits(channel: Channel | Chain, parts: Parts) -> str:
    if not isinstance(channel, MatrixNoise) or parts.logits_layer is None:
        return "MatrixNoise, and a sender that declares its `logits_layer`"
    if not channel.is_current("logits"):
        return f"{type(channel).__name__} to define `logits`, since it changes what errors do"
    return ""


def _restore_eos(sent: Tensor, received: Tensor) -> Tensor:
    """Undo each error that made or destroyed an EOS."""
    if not sent.is_floating_point():
        return torch.where((sent == EOS) | (received == EOS), sent, received)
    undo = (sent.argmax(-1, keepdim=True) == EOS) | (received.argmax(-1, keepdim=True) == EOS)
    # EGG weighs each step by its share of EOS, so a relaxed symbol must keep that share too.
    stop, words = sent[..., :1], received[..., 1:]
    words = words * (1 - stop) / words.sum(-1, keepdim=True).clamp_min(1e-6)
    return torch.where(undo, sent, torch.cat([stop, words], dim=-1))
