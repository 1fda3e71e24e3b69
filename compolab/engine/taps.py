"""Finding a game's senders, and what they sent before any noise."""

from itertools import count
from typing import Any

from torch import Tensor, nn

from compolab.engine.interactions import SENT_MESSAGE
from compolab.engine.wrapper import Wrapper

_turns = count(1)


class Tap(nn.Module):
    """A sender wrapper passes the message through this before any noise, for others to find."""

    last: Tensor | None = None
    turn = 0
    """Higher for a later message, which tells who in a population spoke last."""
    wanted = True
    """With noise on the logits, the message sent takes a second sampling. False skips it."""

    def forward(self, message: Tensor) -> Tensor:
        vars(self).update(last=message.detach(), turn=next(_turns))
        return message


def tap_of(sender: nn.Module | None) -> Tap | None:
    """The innermost tap, which has seen no noise at all, or None for a sender without noise."""
    tap = None
    while isinstance(sender, Wrapper):
        tap, sender = getattr(sender, "tap", tap), sender.wrapped
    return tap


def population_of(game: Any) -> nn.ModuleList | None:
    """The senders of EGG's `PopulationGame`. Replacing an entry replaces that sender."""
    senders = getattr(getattr(game, "agents_loss_sampler", None), "senders", None)
    return senders if isinstance(senders, nn.ModuleList) else None


def senders_of(game: Any) -> list[nn.Module]:
    if isinstance(sender := getattr(game, "sender", None), nn.Module):
        return [sender]
    if isinstance(game, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return senders_of(game.module)
    return list(population_of(game) or ())


def receivers_of(game: Any) -> list[nn.Module]:
    if isinstance(receiver := getattr(game, "receiver", None), nn.Module):
        return [receiver]
    return list(getattr(getattr(game, "agents_loss_sampler", None), "receivers", ()))


def log_sent(game: nn.Module, logs: Any) -> None:
    """Add the message just sent to an interaction that holds the one received."""
    if logs.message is None:
        return
    taps = [tap_of(sender) for sender in senders_of(game)]
    if not taps or None in taps:
        return
    sent = max(filter(None, taps), key=lambda tap: tap.turn).last
    if sent is None or len(sent) != len(logs.message):  # Gathered from processes, or rearranged.
        return
    # The dictionary is the batch's own, and may come again in the next epoch.
    logs.aux_input = {SENT_MESSAGE: sent.to(logs.message.device)} | (logs.aux_input or {})
