"""Taking one pair out of a stored population."""

from compolab.errors import InputError
from games.graph import ROLES, partners
from games.options import Options
from games.parts.checkpoints import Checkpoint


def choose_pair(options: Options, sender: int, receiver: int | None) -> tuple[int, int]:
    """Without a `receiver`, the sender gets one that it trained with."""
    pair = sender, partners(options.edges).get(sender, 0) if receiver is None else receiver
    for role, number, count in zip(ROLES, pair, (options.senders, options.receivers), strict=True):
        if number not in range(count):
            raise InputError(f"the run has no {role} {number!r}: choose from 0 to {count - 1}")
    return pair


def with_pair(checkpoint: Checkpoint, pair: tuple[int, int]) -> Checkpoint:
    """The checkpoint with these two agents as its `model`."""
    model = dict(checkpoint["model"])
    for role, number in zip(ROLES, pair, strict=True):
        tensors = checkpoint.get("agents", {}).get(role, {})
        model |= {f"{role}.{name}": values[number] for name, values in tensors.items()}
    return checkpoint | {"model": model}
