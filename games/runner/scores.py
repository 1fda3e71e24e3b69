"""Collecting each run's scores and messages from any game, in one form."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from compolab.engine import Callback, Interaction
from compolab.engine.interactions import RUN, SENT_MESSAGE
from compolab.engine.meanings import MEANINGS
from compolab.engine.messages import as_ids
from compolab.engine.wrapper import Wrapper
from games.parts.game import Scores
from games.runner.batches import COUNTED
from losses import TopographicPressure

FOLD_EVERY = 100  # Batches whose scores are kept apart before they are added up.


class Means(Callback):
    """Each run's mean scores. As a callback, it adds them to the logs of an epoch or validation.

    A trainer would keep each batch's scores, and copy them from the GPU. Sums need neither.
    """

    def __init__(self) -> None:
        self._recent: dict[str, list[Tensor]] = defaultdict(list)
        self._totals: dict[str, Any] = defaultdict(int)

    def add(self, scores: Scores, counted: Tensor | None = None) -> None:
        """Scores (rows, R), of which only the runs `counted` (R,) count."""
        for name, values in scores.items():
            values = values if counted is None else torch.where(counted, values, torch.nan)
            self._recent[name].append(values)
            if len(self._recent[name]) == FOLD_EVERY:
                self._fold(name)

    def take(self) -> Scores:
        """The means (1, R) of all that was added since the last call. NaNs are left out."""
        means = {}
        for name, recent in self._recent.items():
            if recent:
                self._fold(name)
            total, count = self._totals.pop(name).cpu()
            means[name] = (total / count)[None]
        self._recent.clear()
        return means

    def on_epoch_end(self, loss: float, logs: Interaction, epoch: int) -> None:
        logs.aux |= self.take()

    def _fold(self, name: str) -> None:
        values = torch.cat(self._recent[name]).double()
        self._totals[name] += torch.stack([values.nansum(0), values.isnan().logical_not().sum(0)])
        self._recent[name].clear()


class ScoredGame(Wrapper):
    """The outermost layer of a stack's game, whose sender must be a `NoisySender`.

    The scores go to `means`. In training the interaction is empty. In evaluation it has a meaning
    and a message for each run and object, marked with the run.
    """

    own_attributes = ("run_axis", "means", "skips_pressure")

    def __init__(self, game: nn.Module, run_axis: bool) -> None:
        super().__init__(game)
        self.run_axis, self.means = run_axis, Means()
        is_pressed = isinstance(game, TopographicPressure)
        self.skips_pressure = is_pressed and not torch.tensor(game.ct).any()

    @property
    def unpressed(self) -> Any:
        is_pressed = isinstance(self.wrapped, TopographicPressure)
        return self.wrapped.wrapped if is_pressed else self.wrapped

    def forward(self, *batch: Any) -> tuple[Tensor, Interaction]:
        # At ct 0, ρ is only worth computing in a validation.
        game = self.unpressed if self.training and self.skips_pressure else self.wrapped
        loss, scores = self.play(game, batch)
        self.means.add(scores, batch[3].get(COUNTED))
        logs = Interaction.empty()
        if not self.training:
            runs, logs.labels, logs.message = self.spoken(batch)
            logs.aux_input = {RUN: runs, SENT_MESSAGE: logs.message, MEANINGS: logs.labels}
        return loss, logs

    def play(self, game: nn.Module, batch: Any) -> tuple[Tensor, Scores]:
        """The loss, and each score as (rows, R)."""
        loss, logs = game(*batch)
        scores = logs.aux
        if not self.run_axis:
            scores = scores | {"loss": loss.expand(len(batch[3]["rows"]))}
            if (sender := self.sender).in_eval:
                sent = sender.tap.last
                scores["symbols_changed"] = sender.symbols_changed(sent, sender.transmit(sent))
            scores = {name: x.detach().reshape(-1, 1).float() for name, x in scores.items()}
        if not self.training:  # `Means` would leave a NaN out, and the run must fail.
            scores["loss"] = scores["loss"].masked_fill(scores["loss"].isnan(), torch.inf)
        return loss, scores

    def spoken(self, batch: Any, *more: Tensor) -> list[Tensor]:
        """For the batch just played: each row's run, meaning, message sent, and `more` (R, B)."""
        meanings, ids = batch[3][MEANINGS], as_ids(self.sender.tap.last)
        meanings = meanings if self.run_axis else meanings[None]
        n_runs, n_objects, _ = meanings.shape
        runs = torch.arange(n_runs, device=ids.device)[:, None].expand(n_runs, n_objects)
        columns = runs, meanings, ids.reshape(n_runs, n_objects, -1), *more
        return [column[batch[3].get(COUNTED, slice(None))].flatten(0, 1) for column in columns]
