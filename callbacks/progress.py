"""A live display of training, for a terminal."""

import math
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.progress import Progress, TimeElapsedColumn
from rich.table import Table
from torch import Tensor

from compolab.engine import Callback, Interaction
from compolab.engine.interactions import summarise
from compolab.engine.trainers import batches_per_epoch

SHOWN = ("loss", "acc", "acc_attr", "acc_noisy", "topsim", "posdis", "topo_pearson")
RECENT = 8


class ProgressDisplay(Callback):
    """A progress bar on stderr, under the latest validations.

    Args:
        n_epochs: The total that the trainer was asked for.
        run: In a stack, the run to show. The default is their mean.
    """

    def __init__(self, n_epochs: int, run: int | None = None) -> None:
        self.n_epochs, self.run = n_epochs, run
        self.shown = list(SHOWN)
        console = Console(stderr=True)
        self._bar = Progress(*Progress.get_default_columns(), TimeElapsedColumn(), console=console)
        self._task = self._bar.add_task("training", total=n_epochs)
        self._live = Live(self._bar, console=console, transient=True, redirect_stdout=False)
        self._records: list[dict[str, Any]] = []
        self._batch_share = 0.0

    def on_train_begin(self, trainer_instance: Any) -> None:
        super().on_train_begin(trainer_instance)
        per_epoch = batches_per_epoch(trainer_instance)
        self._batch_share = 1 / per_epoch if per_epoch else 0.0
        self._bar.reset(self._task, completed=trainer_instance.start_epoch)
        self._live.start()

    def on_epoch_begin(self, epoch: int) -> None:
        description = f"epoch {epoch}/{self.n_epochs}"
        self._bar.update(self._task, completed=epoch - 1, description=description)

    def on_batch_end(
        self, logs: Interaction, loss: Tensor, batch_id: int, is_training: bool = True
    ) -> None:
        if is_training:
            self._bar.advance(self._task, self._batch_share)

    def on_validation_end(self, loss: float, logs: Interaction, epoch: int) -> None:
        self._records = [*self._records, summarise(loss, logs, epoch, self.run)][-RECENT:]
        names = [name for name in self.shown if any(name in record for record in self._records)]
        table = Table("epoch", *names, box=None)
        for record in self._records:
            values = (record.get(name, math.nan) for name in names)
            table.add_row(str(record["epoch"]), *(f"{value:.3f}" for value in values))
        self._live.update(Group(table, self._bar))

    def on_train_end(self) -> None:
        self._live.stop()
