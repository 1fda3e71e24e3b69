"""Changing the noise during training (Kuciński et al. 2021, appendix D.3)."""

from operator import length_hint
from typing import Any

from torch import Tensor

from channels.base import Channel
from compolab.engine import Callback, Interaction
from compolab.errors import InputError


class NoiseSchedule(Callback):
    """Holds the channel at `start` for the first `warmup` batches, then at its own level."""

    def __init__(self, channel: Channel, warmup: int, start: float = 0.0) -> None:
        if not isinstance(channel, Channel):
            raise InputError("a schedule takes one channel: give each channel of a chain its own")
        if not 0 <= start <= 1:
            raise InputError(f"start must be between 0 and 1, not {start}")
        if not warmup >= 0:
            raise InputError(f"warmup must be a number of batches from 0 up, not {warmup}")
        self.channel, self.warmup, self.start = channel, warmup, start
        self._final = channel.noise
        self._batches_done = 0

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

    def _set_for(self, batch: int) -> None:
        level = self.start if batch < self.warmup else self._final
        if level is not self.channel.noise:
            self.channel.noise = level
