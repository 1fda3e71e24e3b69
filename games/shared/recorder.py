"""Writing one run's folder, in an order that a kill at any moment can't spoil."""

import csv
import io
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch

from callbacks import JsonLog, checkpoints
from compolab import runs
from compolab.datasets.splits import row_ids
from compolab.engine import Callback, Interaction
from compolab.files import strict_json, write_bytes, write_json
from compolab.interactions import RUN, summarise
from games.shared.run import Run

MAX_SAMPLES = 64


class Recorder(Callback):
    """Keeps the folder of the run at `slot`.

    The checkpoint is an epoch's last write, and commits it: on resuming, later log lines are
    dropped, and then written again.
    """

    def __init__(self, run: Run, stack: list[dict[str, Any]], slot: int, echo: bool) -> None:
        self.run, self.stack, self.slot = run, stack, slot
        self.path, self.options = run.folder.path, run.options
        self.log = JsonLog(self.path / runs.METRICS, echo=echo)
        self.failed = False
        self._updates_to_target: int | None = None

    def on_train_begin(self, trainer_instance: Any) -> None:
        super().on_train_begin(trainer_instance)
        self.run.folder.set_status("unfinished")
        if (outdated := self.path / runs.TRANSMISSION).exists():  # The language is about to change.
            outdated.replace(outdated.with_stem(f"transmission_epoch_{self.trainer.start_epoch}"))
        write_json(self.path / runs.CONFIG, self.run.config(self.stack, self.slot))
        kept = [
            line for line in self.run.folder.lines() if line["epoch"] <= self.trainer.start_epoch
        ]
        write_bytes(self.path / runs.METRICS, "".join(f"{strict_json(x)}\n" for x in kept).encode())
        self._updates_to_target = kept[-1]["updates_to_target"] if kept else None
        if self.run.data.images is not None:
            write_bytes(self.path / runs.SAMPLES, _samples(self.run))

    def on_epoch_end(self, loss: float, logs: Interaction, epoch: int) -> None:
        frequency = self.trainer.validation_freq
        if not (frequency and epoch % frequency == 0):
            self._record(epoch, None)

    def on_validation_end(self, loss: float, logs: Interaction, epoch: int) -> None:
        self._record(epoch, logs)

    def _record(self, epoch: int, logs: Interaction | None) -> None:
        if self.failed:
            return
        state = checkpoints.take(self.trainer.game, self.trainer.optimizer, self.slot, epoch)
        state["split"] = self.run.split_options
        line = None if logs is None else summarise(math.nan, logs, epoch, self.slot)
        weights_are_finite = all(values.isfinite().all() for values in state["model"].values())
        if not weights_are_finite or (line is not None and not math.isfinite(line["loss"])):
            self._fail(epoch)
            return

        is_last = epoch == self.options.n_epochs
        if line is not None:
            if self._updates_to_target is None and line["acc_attr"] >= self.options.target_acc:
                self._updates_to_target = line["updates"]
            line |= {
                "updates_to_target": self._updates_to_target,
                "dataset": self.run.data.world.name,
            }
            self._publish(line)
        if is_last and logs is not None:
            write_bytes(self.path / runs.LANGUAGE, _language(self.run, logs, self.slot))
        for path in [*self._copies(epoch), self.path / runs.CHECKPOINT]:
            path.parent.mkdir(parents=True, exist_ok=True)
            checkpoints.save(path, state)
        if is_last:
            self.run.folder.set_status("finished", epoch=epoch)

    def _publish(self, line: dict[str, Any]) -> None:
        self.log.write(line)
        if self.options.tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            with SummaryWriter(self.options.tensorboard_dir) as board:
                for name, value in line.items():
                    if isinstance(value, float):
                        board.add_scalar(f"test/{name}", value, line["epoch"])

    def _copies(self, epoch: int) -> list[Path]:
        """The checkpoints that EGG's flags ask for, under EGG's names."""
        if self.options.checkpoint_dir is None:
            return []
        folder = self.run.folders["--checkpoint_dir"]
        every = self.options.checkpoint_freq
        due = {str(epoch): every and epoch % every == 0, "final": epoch == self.options.n_epochs}
        return [folder / f"{name}.tar" for name, is_due in due.items() if is_due]

    def _fail(self, epoch: int) -> None:
        self.failed = True
        reason = f"the loss turned NaN or infinite in epoch {epoch}: try a lower --lr"
        self.run.folder.set_status("failed", epoch=epoch, reason=reason)
        recorders = [each for each in self.trainer.callbacks if isinstance(each, Recorder)]
        self.trainer.should_stop = all(recorder.failed for recorder in recorders)


def _language(run: Run, logs: Interaction, slot: int) -> bytes:
    """The test set's distinct pairs of meaning and message, with their counts, as CSV."""
    assert logs.aux_input is not None and logs.labels is not None and logs.message is not None
    own = logs.aux_input[RUN] == slot
    pairs = np.hstack([logs.labels[own].numpy(), logs.message[own].numpy()])
    _, first, counts = np.unique(row_ids(pairs), return_index=True, return_counts=True)
    attributes = run.data.world.attributes
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow([*attributes, "message", "count"])
    for pair, count in zip(pairs[first].tolist(), counts, strict=True):
        meaning = [values[index] for values, index in zip(attributes.values(), pair, strict=False)]
        table.writerow([*meaning, " ".join(map(str, pair[len(attributes) :])), count])
    return text.getvalue().encode()


def _samples(run: Run) -> bytes:
    """An image of each meaning, so that a report needs no data set."""
    assert run.data.images is not None and run.options.random_seed is not None
    labels = run.data.labels(run.options.random_seed)
    shuffled = np.random.default_rng(0).permutation(len(labels))
    # With the first attribute changing fastest, the samples cover the first two before any other.
    ids = row_ids(labels[shuffled, ::-1])
    rows = shuffled[np.unique(ids, return_index=True)[1][:MAX_SAMPLES]]
    content = io.BytesIO()
    images = run.data.images.images(torch.from_numpy(rows)).numpy()
    np.savez_compressed(content, meanings=labels[rows], images=images)
    return content.getvalue()
