"""Changing the noise during training (Kuciński et al. 2021, appendix D.3)."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from channels.base import Channel
from compolab.engine import Callback, Interaction
from compolab.engine.trainers import steps_done
from compolab.errors import InputError


class NoiseSchedule(Callback):
    """Holds the channel at `start` for the first `warmup` batches, then at its own level.

    With `cycle=(on, off)` it then alternates: `on` batches at its own level, `off` at `start`.
    Whatever `channel.noise` is set to meanwhile becomes the channel's own level.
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
        self._own_level, self._times_set = channel.noise, channel.times_set
        self._batches_done = 0
        self.is_on = self._is_on(0)
        """Whether the channel is at its own level, for callbacks that follow the schedule."""

    def on_train_begin(self, trainer_instance: Any) -> None:
        super().on_train_begin(trainer_instance)
        if trainer_instance.start_epoch:
            self._batches_done = steps_done(trainer_instance, self)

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
        if self.channel.times_set != self._times_set:
            self._own_level = self.channel.noise
        level = self._own_level if self.is_on else self.start
        if level is not self.channel.noise:
            self.channel.noise = level
        self._times_set = self.channel.times_set
