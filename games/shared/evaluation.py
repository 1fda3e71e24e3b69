"""What a validation reports beside the test set's scores."""

import torch
from torch import Tensor

from channels import Channel
from compolab.engine import Callback, Interaction
from games.shared.data import TRAIN_ROWS_EVALUATED, Batches


class ExtraScores(Callback):
    """Adds accuracy on training and held-out objects, the updates made and the noise level.

    It also has the last epoch validated, whatever the trainer's frequency.
    """

    def __init__(self, batches: Batches, channel: Channel, n_epochs: int) -> None:
        self.batches, self.channel, self.n_epochs = batches, channel, n_epochs

    def on_epoch_begin(self, epoch: int) -> None:
        if epoch == self.n_epochs:
            self.trainer.validation_freq = 1

    def on_validation_end(self, loss: float, logs: Interaction, epoch: int) -> None:
        logs.aux |= self._accuracy("train", self.batches.train_rows[:, :TRAIN_ROWS_EVALUATED])
        if self.batches.zero_shot_rows.numel():
            logs.aux |= self._accuracy("zero_shot", self.batches.zero_shot_rows)
        facts = {"updates": epoch * len(self.trainer.train_data), "noise": self.channel.noise}
        for name, value in facts.items():
            per_run = torch.tensor(value, dtype=torch.float64)
            logs.aux[name] = per_run.expand(1, len(self.batches.streams.seeds))

    @torch.no_grad()
    def _accuracy(self, part: str, rows: Tensor) -> dict[str, Tensor]:
        game = self.trainer.game.wrapped  # Accuracy doesn't need the pressure's correlation.
        scores = [game(*batch)[1].aux for batch in self.batches.evaluation(rows)]
        return {
            f"{part}_{name}": torch.cat([batch[name] for batch in scores]).cpu()
            for name in ("acc", "acc_attr")
        }
