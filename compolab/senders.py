"""All that the plugins know of the inside of a sender.

EGG's senders are told apart by their attributes, so subclasses and look-alikes work too.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import Categorical, RelaxedOneHotCategorical

from compolab.interactions import SENT_MESSAGE
from compolab.wrapper import Wrapper

EOS = 0


class Tap(nn.Module):
    """A sender wrapper passes the message through this before any noise, for others to find."""

    last: Tensor | None = None
    wanted = True
    """False spares a second sampling in training, when noise acts on the logits."""

    def forward(self, message: Tensor) -> Tensor:
        self.last = message.detach()
        return message


def tap_of(sender: nn.Module | None) -> Tap | None:
    """The innermost tap, which has seen no noise at all, or None for a sender without noise."""
    tap = None
    while isinstance(sender, Wrapper):
        tap, sender = getattr(sender, "tap", tap), sender.wrapped
    return tap


def _parts(sender: nn.Module) -> dict[str, nn.Module | None]:
    """The sender's own modules. A failed `getattr` is too slow for every update."""
    return _parts(sender.wrapped) if isinstance(sender, Wrapper) else sender._modules


def step_logits_module(sender: nn.Module) -> nn.Module | None:
    """The module that gives one step's logits, in a sender that goes step by step."""
    parts = _parts(sender)
    return parts.get("hidden_to_output") or parts.get("embedding_to_vocab")


def appends_eos(sender: nn.Module) -> bool:
    """Whether symbol 0 ends a message, and each message ends with one."""
    return step_logits_module(sender) is not None


def logits_module(sender: nn.Module) -> nn.Module | None:
    return step_logits_module(sender) or _parts(sender).get("agent")


def hidden_module(sender: nn.Module) -> nn.Module | None:
    """The module that gives a recurrent sender's first state, or a declared `hidden_layer`."""
    declared = getattr(sender, "hidden_layer", None)
    return getattr(sender, "agent", None) if declared is None and appends_eos(sender) else declared


def is_gumbel(sender: nn.Module) -> bool:
    return hasattr(sender, "temperature")


def preview(sender: nn.Module, logits: Tensor) -> Tensor:
    """What the sender's next random numbers would make of `logits`. They are not used up."""
    if callable(own_preview := getattr(sender, "preview", None)):
        return own_preview(logits)
    with torch.random.fork_rng(devices=[logits.device] if logits.is_cuda else []):
        if not is_gumbel(sender):
            return Categorical(logits=logits).sample()
        soft = RelaxedOneHotCategorical(sender.temperature, logits=logits).rsample()  # type: ignore[arg-type]
    return straight_through(soft) if getattr(sender, "straight_through", False) else soft


def harden(symbols: Tensor) -> Tensor:
    """The one-hot of the largest entry: (..., V) -> (..., V)."""
    return torch.zeros_like(symbols).scatter_(-1, symbols.argmax(-1, keepdim=True), 1.0)


def straight_through(soft: Tensor) -> Tensor:
    """One-hot symbols with the gradient of the relaxed ones: (..., V) -> (..., V)."""
    return soft + (harden(soft) - soft).detach()


def log_sent(game: nn.Module, logs: Any) -> None:
    """Add the message just sent to an interaction that holds the one received."""
    tap = tap_of(getattr(game, "sender", None))
    if tap is None or tap.last is None or logs.message is None:
        return
    if len(tap.last) != len(logs.message):  # Gathered from several processes, or rearranged.
        return
    # The dictionary is the batch's own, and may come again in the next epoch.
    sent = {SENT_MESSAGE: tap.last.to(logs.message.device)}
    logs.aux_input = sent | (logs.aux_input or {})
