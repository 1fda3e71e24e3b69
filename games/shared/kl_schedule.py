"""Raising the KL's weight while the noise is on."""

from typing import Any

from channels import NoiseSchedule
from compolab.engine import Callback
from games.shared.game import AttributeGame


class KlSchedule(Callback):
    """Follows `noise`, and so must come after it among the callbacks."""

    def __init__(self, game: AttributeGame, noise: NoiseSchedule, kl: float, extra: float) -> None:
        self.game, self.noise, self.kl, self.extra = game, noise, kl, extra

    def _follow(self, *_args: Any, **_kwargs: Any) -> None:
        self.game.kl = self.kl + self.extra * self.noise.is_on

    on_epoch_begin = on_batch_end = on_validation_begin = _follow
