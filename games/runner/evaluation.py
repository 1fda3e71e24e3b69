"""A validation's scores, each on its own set of objects. docs/games.md lists them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from compolab.engine import Callback, Interaction
from compolab.engine.interactions import RHO, RUN
from compolab.errors import InputError
from compolab.language import Language
from games.parts.candidates import PickCandidate
from games.parts.game import Scores
from games.runner.batches import COUNTED, Batches, OrderedBatches
from games.runner.scores import Means, ScoredGame

MIN_TEST_OBJECTS = 4
MAX_RIVALS = 4096  # With more meanings, there is no accuracy against all of them.


class Evaluation(Callback):
    """The trainer validates on the language's rows. This adds the scores of the other sets.

    So any callback that measures the language gets the same rows as our metrics.
    """

    def __init__(self, game: ScoredGame, batches: Batches, noise: float | Sequence[float]) -> None:
        self.game, self.batches, self.run, self.noise = game, batches, batches.run, noise
        self._held_out: list[list[Tensor]] = []

    def on_epoch_begin(self, epoch: int) -> None:
        if epoch == self.run.options.n_epochs:
            self.trainer.validation_freq = 1

    def on_validation_begin(self, epoch: int) -> None:
        self.game.sender.channel.noise = self.noise  # Whatever level a schedule has reached.

    @torch.no_grad()
    def on_validation_end(self, loss: float, logs: Interaction, epoch: int) -> None:
        batches, metrics, tested = self.batches, logs.aux, self.game.means.take()
        self._language = logs
        if self.run.data.whole_language:
            metrics |= {name: tested[name] for name in (RHO, "length") if name in tested}
            on_test_set = self._play(batches.test(), self.game.wrapped)
            tested = {name: x for name, x in on_test_set.items() if name not in (RHO, "length")}
        else:
            tested, metrics = _joined(tested, metrics), {}
        if "acc" in tested and "acc_noisy" not in tested:  # EGG's games don't log it.
            self.game.sender.in_eval = True
            noisy = self._play(batches.test())
            tested |= {"acc_noisy": noisy["acc"], "symbols_changed": noisy["symbols_changed"]}
            self.game.sender.in_eval = False
        tested |= self._hard_scores(batches.test_rows, "")
        too_few = torch.tensor([len(rows) < MIN_TEST_OBJECTS for rows in batches.test_rows])
        for name in tested.keys() - {"loss"}:
            tested[name] = tested[name].masked_fill(too_few, torch.nan)

        others = self._accuracies(self._play(batches.trained()), "train_")
        if self.run.options.holds_out:
            self._held_out = []
            zero_shot = self._play(batches.zero_shot(), trials=self._held_out)
            others |= self._accuracies(zero_shot, "zero_shot_")
            others |= self._hard_scores(batches.zero_shot_rows, "zero_shot_")
        for name, value in ("updates", epoch * self.run.updates_per_epoch), ("noise", self.noise):
            others[name] = torch.tensor(value, dtype=torch.float64).expand(1, len(too_few))
        logs.aux = _joined(tested | others, metrics)

    def language(self, slot: int) -> Language:
        """What the run at `slot` said in the latest validation."""
        logs: Any = self._language
        return self._language_of(slot, logs.aux_input[RUN], logs.labels, logs.message)

    def held_out(self, slot: int) -> Language | None:
        """The same for the held-out combinations, with how often the receiver was right."""
        columns = [torch.cat(parts) for parts in zip(*self._held_out, strict=True)]
        return self._language_of(slot, *columns) if columns else None

    def _language_of(self, slot: int, runs: Tensor, *columns: Tensor) -> Language:
        meanings, messages, *right = (column[runs == slot].cpu().numpy() for column in columns)
        attributes, eos = self.run.data.world.attributes, self.run.structure.eos
        return Language.from_trials(meanings, messages, attributes, eos, *right)

    def _play(self, batches: OrderedBatches, game: Any = None, trials: Any = None) -> Scores:
        """Each run's mean scores, by default without the pressure. Fills a list of `trials`."""
        means = Means()
        for batch in batches:
            aux_input: Any = batch.aux_input
            _, scores = self.game.play(game or self.game.unpressed, batch)
            means.add(scores, aux_input.get(COUNTED))
            right = scores.get("acc", scores.get(self.run.spec.headline[0]))
            # A game may log only a batch's mean.
            if (
                trials is not None
                and right is not None
                and len(right) == aux_input["rows"].size(-1)
            ):
                trials.append(self.game.spoken(batch, right.t()))
        return means.take()

    def _accuracies(self, scores: Scores, prefix: str) -> Scores:
        return {prefix + name: scores[name] for name in self.run.accuracies if name in scores}

    def _hard_scores(self, rows: Sequence[np.ndarray], prefix: str) -> Scores:
        """In a referential game, the accuracy against all meanings and against near misses."""
        batches, task = self.batches, self.batches.task
        if type(task) is not PickCandidate or not self.run.structure.shares_candidates:
            return {}
        if self.run.data.n_meanings > MAX_RIVALS:
            return {}
        hard = OrderedBatches(batches, rows, batches.all_objects, "all rivals", task.hard_batch)
        scores = self._play(hard)
        return {prefix + name: scores[name] for name in ("acc_all", "acc_near")}


def _joined(scores: Scores, metrics: Scores) -> Scores:
    if taken := scores.keys() & metrics.keys():
        raise InputError(f"the game logs {min(taken)} already: give your metric another name")
    return scores | metrics
