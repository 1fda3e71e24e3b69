"""Finding a game's agents, and what its senders sent before any noise."""

from itertools import count
from typing import Any

from torch import Tensor, nn

from compolab.engine.interactions import SENT_MESSAGE

_turns = count(1)


class Tap(nn.Module):
    """A noisy sender passes each message through this before any noise, for others to find."""

    last: Tensor | None = None
    turn = 0
    """Higher for a later message, which tells who in a population spoke last."""
    wanted = True
    """With noise on the logits, the message sent takes a second sampling. False skips it."""

    def forward(self, message: Tensor) -> Tensor:
        vars(self).update(last=message.detach(), turn=next(_turns))  # A module's setattr is slow.
        return message


def tap_of(sender: nn.Module) -> Tap | None:
    """None for a sender without noise."""
    tap = getattr(sender, "tap", None)
    return tap if isinstance(tap, Tap) else None


def population_of(game: Any, role: str = "sender") -> Any:
    """The senders or receivers of EGG's `PopulationGame`. Replacing an entry replaces an agent."""
    return getattr(getattr(game, "agents_loss_sampler", None), f"{role}s", ())


def agents_of(game: Any, role: str = "sender") -> list[nn.Module]:
    """All the senders, or all the receivers, of any game."""
    if isinstance(agent := getattr(game, role, None), nn.Module):
        return [agent]
    if isinstance(game, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return agents_of(game.module, role)
    return list(population_of(game, role))


def last_speaker(senders: list[Any]) -> Any:
    """The one of the noisy `senders` that played the last batch."""
    return max(senders, key=lambda sender: sender.tap.turn)


def log_sent(senders: list[nn.Module], logs: Any) -> None:
    """Add the message just sent to an interaction that holds the one received."""
    if logs.message is None or not senders or not all(map(tap_of, senders)):
        return
    sent = last_speaker(senders).tap.last
    if sent is None or len(sent) != len(logs.message):  # Gathered from processes, or rearranged.
        return
    # A new dictionary, because the batch's own may come again in the next epoch.
    logs.aux_input = {SENT_MESSAGE: sent.to(logs.message.device)} | (logs.aux_input or {})
