"""Changing the noise during training (Kuciński et al. 2021, appendix D.3)."""

from collections.abc import Sequence
from operator import length_hint
from typing import Any

from torch import Tensor

from channels.base import Channel
from compolab.engine import Callback, Interaction
from compolab.errors import InputError


class NoiseSchedule(Callback):
    """Holds the channel at `start` for the first `warmup` batches, then at its own level.

    With `cycle=(on, off)` it then alternates: `on` batches at its own level, `off` at `start`.
    """

    def __init__(
        self, channel: Channel, warmup: int, start: float = 0.0, cycle: Sequence[int] | None = None
    ) -> None:
        if not isinstance(channel, Channel):
            raise InputError("a schedule takes one channel: give each channel of a chain its own")
        if not 0 <= start <= 1:
            raise InputError(f"start must be between 0 and 1, not {start}")
        if not warmup >= 0:
            raise InputError(f"warmup must be a number of batches from 0 up, not {warmup}")
        if cycle is not None and not (len(cycle) == 2 and min(cycle) >= 1):
            raise InputError(f"cycle must be two numbers of batches from 1 up, not {cycle}")
        self.channel, self.warmup, self.start, self.cycle = channel, warmup, start, cycle
        self._final = channel.noise
        self._batches_done = 0
        self.is_on = self._is_on(0)
        """Whether the channel is at its own level, for whatever should change with it."""

    def on_train_begin(self, trainer_instance: Any) -> None:
        super().on_train_begin(trainer_instance)
        if trainer_instance.start_epoch:
            per_epoch = length_hint(trainer_instance.train_data)
            if not per_epoch:
                raise InputError("to resume a noise schedule, train_data must have a length")
            self._batches_done = trainer_instance.start_epoch * per_epoch

    def on_epoch_begin(self, epoch: int) -> None:
        self._set_for(self._batches_done)

    def on_batch_end(
        self, logs: Interaction, loss: Tensor, batch_id: int, is_training: bool = True
    ) -> None:
        if is_training:
            self._batches_done += 1
            self._set_for(self._batches_done)

    def on_validation_begin(self, epoch: int) -> None:
        self._set_for(self._batches_done - 1)  # Evaluate at the level last trained on.

    def _is_on(self, batch: int) -> bool:
        if batch < self.warmup:
            return False
        return self.cycle is None or (batch - self.warmup) % sum(self.cycle) < self.cycle[0]

    def _set_for(self, batch: int) -> None:
        self.is_on = self._is_on(batch)
        level = self._final if self.is_on else self.start
        if level is not self.channel.noise:
            self.channel.noise = level
