"""The KL's weight: it may fall as training goes on, and be higher while the noise is on."""

from typing import Any

from channels import NoiseSchedule
from compolab.engine import Callback, Interaction
from games.options import SenderOptions
from games.parts.game import Game


def kl_weight(options: SenderOptions, updates_done: int) -> float:
    """A straight line from `kl_start` to `kl` over `kl_updates`, and `kl` from then on."""
    if updates_done >= options.kl_updates:
        return options.kl
    return options.kl_start + (options.kl - options.kl_start) * updates_done / options.kl_updates


class KlSchedule(Callback):
    """Follows `noise`, and so must come after it among the callbacks."""

    def __init__(self, game: Game, noise: NoiseSchedule, options: SenderOptions) -> None:
        self.game, self.noise, self.options = game, noise, options
        self._updates_done = 0

    def on_epoch_begin(self, epoch: int) -> None:
        self._updates_done = (epoch - 1) * len(self.trainer.train_data)
        self._set_for(self._updates_done)

    def on_batch_end(
        self, logs: Interaction, loss: Any, batch_id: int, is_training: bool = True
    ) -> None:
        if is_training:
            self._updates_done += 1
            self._set_for(self._updates_done)

    def on_validation_begin(self, epoch: int) -> None:
        self._set_for(self._updates_done - 1)  # Evaluate at the weight last trained on.

    def _set_for(self, update: int) -> None:
        self.game.kl = kl_weight(self.options, update) + self.options.noise_kl * self.noise.is_on
