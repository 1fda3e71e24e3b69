"""Scoring every pair of a population, and each sender's language by itself."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch

from callbacks.population import agreement
from compolab.engine import Callback, Interaction
from compolab.engine.interactions import RUN, rows_by_run
from compolab.files import runs
from compolab.files.runs import RunFolder
from compolab.files.writing import write_json
from games.graph import partners
from games.runner.evaluation import Evaluation
from games.runner.population.game import Population

STRANGERS = "strangers_"


class PopulationEvaluation(Callback):
    """Seats all N × M pairs in turn, and gives each the validation of a lone pair.

    A language metric is logged as the mean over senders, and any other score as the mean over the
    pairs that train together.
    """

    def __init__(self, population: Population, logger: Callback, lone: Evaluation) -> None:
        self.population, self.logger, self.lone, self.run = population, logger, lone, lone.run
        # Each sender comes first with a partner, which is where its language is taken.
        first = partners(self.run.options.edges)
        others = [(i, j) for i, j in np.ndindex(population.plays_with.shape) if first[i] != j]
        self.pairs = np.array([*first.items(), *others]).T

    def on_train_begin(self, trainer_instance: Any) -> None:
        super().on_train_begin(trainer_instance)
        self.lone.on_train_begin(trainer_instance)

    def on_epoch_begin(self, epoch: int) -> None:
        self.lone.on_epoch_begin(epoch)

    def on_epoch_end(self, loss: float, logs: Interaction, epoch: int) -> None:
        for name, by_seat in self.lone.game.means.take().items():
            logs.aux[name] = by_seat.view(1, self.population.n_runs, -1).mean(-1)

    def on_validation_begin(self, epoch: int) -> None:
        self.lone.on_validation_begin(epoch)

    @torch.no_grad()
    def on_validation_end(self, loss: float, logs: Interaction, epoch: int) -> None:
        self.lone.game.means.take()  # The trainer's own pass had one pair only.
        self._score_all(epoch)
        plays_with = self.population.plays_with
        means = {name: x.mean(-1) for name, x in self.by_sender.items()}
        scores = {name: x[:, plays_with].mean(-1) for name, x in self.by_pair.items()}
        scores["noise"] = self.by_pair["noise"][:, 0, 0]  # A mean would round it.
        for name in (name for name in self.run.accuracies if name in scores):
            scores[STRANGERS + name] = self.by_pair[name][:, ~plays_with].mean(-1)  # NaN if none.
        eos = self.run.structure.eos
        same = [agreement(x[0][0], [ids for _, ids in x], eos) for x in self._trials.values()]
        means["agreement"] = torch.tensor(same, dtype=torch.float64)
        if "topsim" in self.by_sender:
            means |= {f"topsim_sender_{i}": x for i, x in enumerate(self.by_sender["topsim"].T)}
        logs.aux = {name: values[None] for name, values in (scores | means).items()}

    def write(self, folder: RunFolder, slot: int) -> None:
        """The latest validation's languages and scores, for the run at `slot`."""
        for sender, (language, held_out) in enumerate(self._languages[slot]):
            folder.write_language(language, folder.sender_file(sender))
            if held_out:
                folder.write_language(held_out, folder.sender_file(sender, runs.HELD_OUT))
        accuracies = [x for x in self.by_pair if x.endswith(tuple(self.run.accuracies))]
        details = {
            "plays_with": self.population.plays_with.tolist(),
            "speeds": {role: x[slot].tolist() for role, x in self.population.speeds.items()},
            "by_sender": {name: x[slot].tolist() for name, x in self.by_sender.items()},
            "by_pair": {name: self.by_pair[name][slot].tolist() for name in accuracies},
        }
        write_json(folder.path / runs.POPULATION, details)

    def _score_all(self, epoch: int) -> None:
        """Fill `by_sender` with metrics (R, N), and `by_pair` with scores (R, N, M)."""
        population, columns = self.population, defaultdict(list)
        n_runs, n_seats, shape = population.n_runs, population.n_seats, population.plays_with.shape
        self._trials: dict[int, list[Any]] = defaultdict(list)
        self._languages: dict[int, list[Any]] = defaultdict(list)
        for start in range(0, self.pairs.shape[1], n_seats):
            population.seat(self.pairs[:, None, start : start + n_seats].repeat(n_runs, axis=1))
            logs = self._validate(epoch, with_metrics=start < shape[0])
            for name, values in logs.aux.items():
                columns[name].append(values.view(n_runs, n_seats))
            for slot, rows in enumerate(rows_by_run(logs) or ()):
                if start + slot % n_seats < shape[0]:
                    self._keep_language(logs, slot, rows)

        scores = {name: torch.cat(parts, dim=1) for name, parts in columns.items()}
        self.by_sender = {name: scores.pop(name)[:, : shape[0]] for name in self._metrics}
        order = np.argsort(np.ravel_multi_index(tuple(self.pairs), shape))
        self.by_pair = {name: x[:, order].view(n_runs, *shape) for name, x in scores.items()}

    def _validate(self, epoch: int, with_metrics: bool) -> Interaction:
        """What a trainer and its callbacks do for the pairs that are seated."""
        parts = [self.lone.game(*batch)[1] for batch in self.lone.batches.language()]
        logs = Interaction.empty()
        logs.labels = torch.cat([part.labels for part in parts]).cpu()
        logs.message = torch.cat([part.message for part in parts]).cpu()
        logs.aux_input = {RUN: torch.cat([part.aux_input[RUN] for part in parts]).cpu()}
        if with_metrics:
            self.logger.on_validation_end(0.0, logs, epoch)
            self._metrics = list(logs.aux)
        self.lone.on_validation_end(0.0, logs, epoch)
        return logs

    def _keep_language(self, logs: Any, slot: int, rows: np.ndarray) -> None:
        run = slot // self.population.n_seats
        self._trials[run].append((logs.labels[rows].numpy(), logs.message[rows].numpy()))
        self._languages[run].append((self.lone.language(slot), self.lone.held_out(slot)))
