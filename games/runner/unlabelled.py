"""The language metrics of a run that trains without labels. docs/unlabelled.md lists them."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch

from compolab.engine import Callback, Interaction
from compolab.engine.interactions import eos_to_the_end, rows_by_run
from compolab.metrics.probe import probe_accuracies
from compolab.metrics.summary import LOGGED, choose_metrics, embedding_metrics, language_metrics
from games.parts.unlabelled import PickInBatch, UnlabelledData
from games.runner.batches import Batches, OrderedBatches
from games.runner.scores import ScoredGame


class UnlabelledMetrics(Callback):
    """Takes the place of `CompositionalityLogger`, and scores the same rows: the test set."""

    def __init__(self, game: ScoredGame, batches: Batches, added: Mapping[str, Any]) -> None:
        data, task = batches.run.data, batches.task
        assert isinstance(data, UnlabelledData) and isinstance(task, PickInBatch)
        self.game, self.batches, self.data, self.task = game, batches, data, task
        self.eos = batches.run.structure.eos
        ours = [*LOGGED, *["length_entropy"] * (self.eos is not None)]
        self.metrics = {**choose_metrics(ours), **choose_metrics(added)}

    @torch.no_grad()
    def on_validation_end(self, loss: float, logs: Interaction, epoch: int) -> None:
        said: Any = logs.message
        messages = [said[rows].cpu().numpy() for rows in rows_by_run(logs) or ()]
        each = list(map(self._scores, self.batches.test_rows, messages))
        if self.data.n_views > 1:
            for scores, *views in zip(each, messages, self._second_view(), strict=True):
                first, second = (eos_to_the_end(ids, self.eos) for ids in views)
                scores["view_agreement"] = (first == second).all(axis=1).mean()
        for name in each[0]:
            logs.aux[name] = torch.tensor([[run[name] for run in each]], dtype=torch.float64)

    def _scores(self, rows: np.ndarray, messages: np.ndarray) -> dict[str, float]:
        world, vectors = self.data.world, np.asarray(self.data.array)[rows]
        if not world.attributes:
            return embedding_metrics(vectors, messages, self.eos, self.metrics)
        meanings = world.meanings[rows]
        probes = zip(world.attributes, probe_accuracies(meanings, messages, self.eos), strict=True)
        return (
            embedding_metrics(vectors, messages, self.eos, {})
            | language_metrics(meanings, messages, self.eos, self.metrics)
            | {f"probe_{name}": accuracy for name, accuracy in probes}
        )

    def _second_view(self) -> np.ndarray:
        """(R, N, L): what the sender says of the view that the receiver had."""
        batches, make = self.batches, partial(self.task.batch, sender_view=1)
        parts = []
        for batch in OrderedBatches(batches, batches.test_rows, batches.all_objects, "view", make):
            self.game.sender(batch.sender_input, batch.aux_input)
            parts.append(self.game.spoken(batch)[2].unflatten(0, (len(batches.test_rows), -1)))
        return torch.cat(parts, dim=1).cpu().numpy()
