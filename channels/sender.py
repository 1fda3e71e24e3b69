"""Putting a channel behind a sender."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from channels.base import Channel
from channels.chain import Chain
from channels.matrix import MatrixNoise
from compolab import senders
from compolab.errors import InputError
from compolab.senders import EOS
from compolab.wrapper import Wrapper


class NoisySender(Wrapper):
    """Any EGG sender, whose messages pass through `channel`.

    Args:
        when: "before" sampling, on the logits, is the paper's main form and needs `MatrixNoise`.
            "after" suits every sender and channel. "auto" is "before" for a Gumbel-Softmax sender
            that isn't recurrent, if the channel allows it, and "after" otherwise.
        eos: "protect" lets noise neither make nor destroy an EOS. "corrupt" lets it do both, but
            for the EOS that the sender appends. "none" is for messages without EOS. "auto" is
            "protect" for EGG's recurrent senders, and "none" otherwise.
        in_eval: Whether noise applies in evaluation. There it always acts on the chosen symbols,
            because noise on logits vanishes under argmax.
    """

    own_attributes = ("channel", "when", "eos", "in_eval", "tap")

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
        already_noisy = senders.tap_of(sender) is not None
        if already_noisy and when == "before":
            raise InputError('when="before" must be the first noise that a sender gets')
        if not already_noisy:
            _check_vocabulary(sender, channel)
        recurrent = senders.appends_eos(sender)
        on_logits = isinstance(channel, MatrixNoise) and senders.logits_module(sender) is not None
        if when == "before" and not on_logits:
            raise InputError(
                'when="before" needs MatrixNoise, and a sender whose `agent` gives the logits'
            )
        if when == "auto":
            suits = on_logits and senders.is_gumbel(sender) and not (recurrent or already_noisy)
            when = "before" if suits else "after"
        self.channel = channel
        self.when = when
        self.eos = eos if eos != "auto" else "protect" if recurrent else "none"
        self.in_eval = in_eval
        self.tap = senders.Tap()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self.training and self.when == "before" and not self.channel.silent:
            return self._sample_from_noisy_logits(*args, **kwargs)
        output = self.wrapped(*args, **kwargs)
        sent = self.tap(_message_of(output))
        received = self._transmit(sent) if self.training or self.in_eval else self._pad(sent)
        # REINFORCE's log-probability and entropy stay those of what the sender chose.
        return (received, *output[1:]) if isinstance(output, tuple) else received

    def _sample_from_noisy_logits(self, *args: Any, **kwargs: Any) -> Any:
        """The message "sent" is then what the same random numbers make of the clean logits."""
        channel, logits_module = self.channel, senders.logits_module(self.wrapped)
        assert isinstance(channel, MatrixNoise) and logits_module is not None
        steps = []

        def add_noise(_module: nn.Module, _input: Any, logits: Tensor) -> Tensor:
            if self.tap.wanted:
                steps.append(senders.preview(self.wrapped, logits))
            return channel.logits(logits, protect_eos=self.eos == "protect")

        with logits_module.register_forward_hook(add_noise):
            output = self.wrapped(*args, **kwargs)
        if steps and senders.appends_eos(self.wrapped):
            self.tap(torch.stack([*steps, _message_of(output)[:, -1]], dim=1))
        elif steps:
            self.tap(steps[0])
        return output

    def _transmit(self, sent: Tensor) -> Tensor:
        """Ids (B, L) or symbols (B, L, V), through the channel and the rule for EOS."""
        received = self.channel(sent)
        if received is sent or self.eos == "none":
            return received
        sent = self._pad(sent)
        if self.eos == "protect":
            return _restore_eos(sent, received)
        if not senders.appends_eos(self.wrapped):
            return received
        return torch.cat([received[:, :-1], sent[:, -1:]], dim=1)

    def _pad(self, sent: Tensor) -> Tensor:
        """Make room for a blank that lies beyond the sender's vocabulary."""
        width = max(getattr(part, "blank", 0) + 1 for part in self.channel.modules())
        if not sent.is_floating_point() or width <= sent.shape[-1]:
            return sent
        return nn.functional.pad(sent, (0, width - sent.shape[-1]))


def _check_vocabulary(sender: nn.Module, channel: nn.Module) -> None:
    """Ids don't show their vocabulary, so a channel alone can't tell that its own is too large."""
    first = next((part for part in channel.modules() if isinstance(part, Channel)), None)
    spoken = getattr(sender, "vocab_size", None)
    if first is not None and spoken not in (None, first.vocab_size):
        raise InputError(f"the channel has vocab_size {first.vocab_size}, but the sender {spoken}")


def _message_of(output: Any) -> Tensor:
    return output[0] if isinstance(output, tuple) else output


def _restore_eos(sent: Tensor, received: Tensor) -> Tensor:
    """Undo each error that made or destroyed an EOS."""
    if not sent.is_floating_point():
        return torch.where((sent == EOS) | (received == EOS), sent, received)
    undo = (sent.argmax(-1, keepdim=True) == EOS) | (received.argmax(-1, keepdim=True) == EOS)
    # EGG weighs each step by its share of EOS, so a relaxed symbol must keep that share too.
    stop, words = sent[..., :1], received[..., 1:]
    words = words * (1 - stop) / words.sum(-1, keepdim=True).clamp_min(1e-6)
    return torch.where(undo, sent, torch.cat([stop, words], dim=-1))
