"""Giving every game's interactions one form, and keeping them small."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from compolab.engine import Callback, Interaction
from compolab.engine.interactions import RUN, SENT_MESSAGE
from compolab.engine.meanings import MEANINGS
from compolab.engine.messages import as_ids
from compolab.engine.wrapper import Wrapper
from losses import TopographicPressure

FOLD_EVERY = 100  # Batches whose scores are kept apart before they are added up.


class TrainingScores(Callback):
    """Adds the means of an epoch's training scores to its interaction, for EGG's loggers.

    A trainer keeps each batch's interaction, and copies it from the GPU. Sums need neither.
    """

    def __init__(self) -> None:
        self._recent: dict[str, list[Tensor]] = defaultdict(list)
        self._totals: dict[str, Any] = defaultdict(int)

    def add(self, scores: dict[str, Tensor]) -> None:
        for name, values in scores.items():
            self._recent[name].append(values)
            if len(self._recent[name]) == FOLD_EVERY:
                self._fold(name)

    def on_epoch_end(self, loss: float, logs: Interaction, epoch: int) -> None:
        for name, recent in self._recent.items():
            if recent:
                self._fold(name)
            total, count = self._totals.pop(name).cpu()
            logs.aux[name] = (total / count)[None]
        self._recent.clear()

    def _fold(self, name: str) -> None:
        values = torch.cat(self._recent[name]).double()
        # A batch in which a score is undefined adds nothing to its mean.
        self._totals[name] += torch.stack([values.nansum(0), values.isnan().logical_not().sum(0)])
        self._recent[name].clear()


class UniformLogs(Wrapper):
    """The outermost layer of a stack's game, whose sender must be a `NoisySender`.

    An evaluation's interaction has a row for each run and object, marked with its run, and each
    score is (rows, R). In training it is empty, and the scores go to `training_scores`.
    """

    own_attributes = ("run_axis", "training_scores", "skips_pressure")

    def __init__(self, game: nn.Module, run_axis: bool) -> None:
        super().__init__(game)
        self.run_axis, self.training_scores = run_axis, TrainingScores()
        is_pressed = isinstance(game, TopographicPressure)
        self.skips_pressure = is_pressed and not torch.tensor(game.ct).any()

    @property
    def unpressed(self) -> Any:
        is_pressed = isinstance(self.wrapped, TopographicPressure)
        return self.wrapped.wrapped if is_pressed else self.wrapped

    def forward(self, *batch: Any) -> tuple[Tensor, Interaction]:
        # At ct 0, ρ is worth its cost in a validation only.
        game = self.unpressed if self.training and self.skips_pressure else self.wrapped
        loss, scores = self.play(game, batch)
        logs = Interaction.empty()
        if self.training:
            self.training_scores.add(scores)
            return loss, logs

        meanings, ids = self.spoken(batch)
        n_runs, n_objects, _ = meanings.shape
        runs = torch.arange(n_runs, device=ids.device).repeat_interleave(n_objects)
        logs.message, logs.labels = ids.flatten(0, 1), meanings.flatten(0, 1)
        logs.aux_input = {RUN: runs, SENT_MESSAGE: logs.message, MEANINGS: logs.labels}
        logs.aux = {name: values.double() for name, values in scores.items()}
        return loss, logs

    def spoken(self, batch: Any) -> tuple[Tensor, Tensor]:
        """The meanings (R, B, A) of the batch just played, and the ids (R, B, L) sent for them."""
        meanings, ids = batch[3][MEANINGS], as_ids(self.sender.tap.last)
        meanings = meanings if self.run_axis else meanings[None]
        return meanings, ids.reshape(*meanings.shape[:2], -1)

    def play(self, game: nn.Module, batch: Any) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss, and each score as (rows, R)."""
        loss, logs = game(*batch)
        if self.run_axis:
            return loss, logs.aux
        scores = logs.aux | {"loss": loss.expand(len(batch[3]["rows"]))}
        return loss, {name: x.detach().reshape(-1, 1).float() for name, x in scores.items()}
