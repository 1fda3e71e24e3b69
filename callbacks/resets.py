"""Receiver resets (Li and Bowling 2019)."""

from collections.abc import Callable

from torch import nn

from callbacks.renewal import Renewal, forget


class ReceiverReset(Renewal):
    """After each `every` updates, the sender meets an untrained receiver.

    Args:
        new_game: Builds an untrained game, whose receiver's weights are copied. By default, the
            receiver's layers are reset by their `reset_parameters`.
        restart_sender: Whether the sender's optimiser state restarts too, as in the paper. The
            receiver's always does.
    """

    agents = ("receiver",)

    def __init__(
        self,
        every: int,
        *,
        new_game: Callable[[], nn.Module] | None = None,
        restart_sender: bool = True,
    ) -> None:
        super().__init__(every, new_game)
        self.restart_sender = restart_sender

    def before_update(self, generation: int, age: int) -> None:
        if generation and not age:
            self.renew()
            if self.restart_sender:
                forget(self.optimizer, self.weights["sender"])
