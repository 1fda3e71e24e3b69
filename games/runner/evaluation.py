"""What a validation reports beside the test set's scores."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from compolab.engine import Callback, Interaction
from compolab.engine.interactions import SENT_MESSAGE
from compolab.engine.meanings import MEANINGS
from games.runner.batches import Batches, OrderedBatches

TRAIN_ROWS_EVALUATED = 2048


class Trials(NamedTuple):
    """A batch's meanings (R, B, A), messages (R, B, L), and whether each was understood (R, B)."""

    meanings: Tensor
    messages: Tensor
    understood: Tensor


class ExtraScores(Callback):
    """Adds accuracy on training and held-out objects, the updates made and the noise level.

    It also has the last epoch validated, whatever the trainer's frequency.
    """

    def __init__(self, batches: Batches, noise: Any) -> None:
        self.batches, self.run, self.noise = batches, batches.run, noise
        self.held_out: list[Trials] = []
        """Those behind the latest zero-shot accuracy."""

    def on_epoch_begin(self, epoch: int) -> None:
        if epoch == self.run.options.n_epochs:
            self.trainer.validation_freq = 1

    def on_validation_begin(self, epoch: int) -> None:
        self.trainer.game.sender.channel.noise = self.noise

    def on_validation_end(self, loss: float, logs: Interaction, epoch: int) -> None:
        batches, sender = self.batches, self.trainer.game.sender
        if "acc" in logs.aux and "acc_noisy" not in logs.aux:  # EGG's games don't log it.
            sender.in_eval = True
            logs.aux["acc_noisy"] = self._accuracies("", batches.test())["acc"]
            sender.in_eval = False
        rows = batches.train_rows[:, :TRAIN_ROWS_EVALUATED]
        logs.aux |= self._accuracies("train_", batches.trials(rows, batches.training_objects))
        if batches.zero_shot_rows.numel():
            unseen = batches.trials(batches.zero_shot_rows, batches.all_objects)
            logs.aux |= self._accuracies("zero_shot_", unseen)
        facts = {"updates": epoch * self.run.updates_per_epoch, "noise": sender.channel.noise}
        for name, value in facts.items():
            per_run = torch.tensor(value, dtype=torch.float64)
            logs.aux[name] = per_run.expand(1, len(batches.streams.seeds))

    @torch.no_grad()
    def _accuracies(self, prefix: str, batches: OrderedBatches) -> dict[str, Tensor]:
        game: Any = self.trainer.game
        scores, trials = [], []
        for batch in batches:
            scores.append(game.play(game.unpressed, batch)[1])
            right = scores[-1].get("acc", scores[-1].get(self.run.spec.headline[0]))
            n_objects = (batch.aux_input or {})["rows"].shape[-1]  # A game may log only a mean.
            if prefix == "zero_shot_" and right is not None and len(right) == n_objects:
                trials.append(Trials(*(part.cpu() for part in (*game.spoken(batch), right.t()))))
        self.held_out = trials or self.held_out
        return {
            prefix + name: torch.cat([batch[name] for batch in scores]).double().cpu()
            for name in self.run.accuracies
            if name in scores[0]
        }


class WholeLanguage(Callback):
    """Puts the messages for all objects in place of the test set's, for the language metrics."""

    def __init__(self, batches: Batches) -> None:
        self.batches = batches

    def on_train_begin(self, trainer_instance: Any) -> None:
        super().on_train_begin(trainer_instance)
        # The logger has moved itself to the front, and this must come before it.
        others = [callback for callback in trainer_instance.callbacks if callback is not self]
        trainer_instance.callbacks = [self, *others]

    @torch.no_grad()
    def on_validation_end(self, loss: float, logs: Any, epoch: int) -> None:
        parts = [self.trainer.game(*batch)[1] for batch in self.batches.language()]
        logs.aux_input = {
            key: torch.cat([part.aux_input[key] for part in parts]).cpu() for key in logs.aux_input
        }
        logs.message, logs.labels = logs.aux_input[SENT_MESSAGE], logs.aux_input[MEANINGS]
