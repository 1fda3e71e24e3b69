"""Writing one run's folder, so that the run can resume after a kill at any moment."""

import io
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch

from compolab.datasets.splits import row_ids
from compolab.engine import Callback, Interaction
from compolab.engine.interactions import summarise
from compolab.errors import InputError
from compolab.files import runs
from compolab.files.writing import strict_json, write_bytes
from games.parts import checkpoints
from games.runner.dashboards import Dashboards
from games.runner.run import Run
from games.runner.stack import Stack

MAX_SAMPLES = 64
MAX_UNLABELLED_SAMPLES = 256


class Recorder(Callback):
    """Keeps the folder of the run at `slot`.

    The checkpoint is an epoch's last write, and commits it: on resuming, later log lines are
    dropped, and then written again.
    """

    def __init__(
        self, run: Run, stack: Stack, slot: int, dashboards: Dashboards, echo: bool
    ) -> None:
        self.run, self.stack, self.slot, self.dashboards = run, stack, slot, dashboards
        self.folder, self.options, self.echo = run.folder, run.options, echo
        self.failed = False
        self._logged_lines = 0
        self._updates_to_target: int | None = None

    def on_train_begin(self, trainer_instance: Any) -> None:
        super().on_train_begin(trainer_instance)
        config = self.run.config(self.stack.members, self.slot)
        kept = self.folder.start(config, self.trainer.start_epoch)
        self._logged_lines = len(kept)
        self._updates_to_target = kept[-1]["updates_to_target"] if kept else None
        if self.run.data.images is not None or not self.run.data.training_sees_labels:
            write_bytes(self.folder.path / runs.SAMPLES, _samples(self.run))

    def on_epoch_end(self, loss: float, logs: Interaction, epoch: int) -> None:
        self.dashboards.write("train", summarise(loss, logs, epoch, self.slot))
        if self.trainer.should_stop:
            self.trainer.validation_freq = 1
        frequency = self.trainer.validation_freq
        if not (frequency and epoch % frequency == 0):
            self._record(epoch, None)

    def on_validation_end(self, loss: float, logs: Interaction, epoch: int) -> None:
        self._record(epoch, logs)

    def _record(self, epoch: int, logs: Interaction | None) -> None:
        if self.failed:
            return
        state = self.stack.checkpoint(self.slot, epoch)
        state |= {"split": self.options.values_with_role("split"), "preset": self.options.preset}
        line = None if logs is None else summarise(math.nan, logs, epoch, self.slot)
        weights = torch.cat([values.flatten() for values in state["model"].values()])
        if not weights.isfinite().all() or (line is not None and not math.isfinite(line["loss"])):
            self._fail(epoch)
            return

        stops_early = self.trainer.should_stop and epoch < self.options.n_epochs
        if stops_early and len(self.stack.members) > 1:
            raise InputError(
                "a callback stopped a whole stack, in which each run's end would depend on the "
                "others: give the sweep --stack_size 1 and a new folder"
            )
        is_last = stops_early or epoch == self.options.n_epochs
        if line is not None:
            self._log(line)
            # Validations 1, 2, 4, 8 and so on.
            if self._logged_lines.bit_count() == 1 and not self.options.is_population:
                self.folder.append_history(epoch, self.stack.evaluation.language(self.slot))
        if is_last and line is not None:
            self.stack.write_languages(self.folder, self.slot)
        state |= {"stopped_early": stops_early, "logged_lines": self._logged_lines}
        for path in [*self._copies(epoch, is_last), self.folder.path / runs.CHECKPOINT]:
            path.parent.mkdir(parents=True, exist_ok=True)
            checkpoints.save(path, state)
        if is_last:
            self.folder.finish(epoch, self.options.n_epochs)

    def _log(self, line: dict[str, Any]) -> None:
        if self._updates_to_target is None and self.run.progress(line) >= self.options.target_acc:
            self._updates_to_target = line["updates"]
        line |= {"updates_to_target": self._updates_to_target, "dataset": self.run.data.world.name}
        self.folder.append(line)
        self._logged_lines += 1
        self.dashboards.write("test", line)
        if self.echo:
            print(strict_json(line), flush=True)

    def _copies(self, epoch: int, is_last: bool) -> list[Path]:
        """The checkpoints that EGG's flags ask for, under EGG's names."""
        if self.options.checkpoint_dir is None:
            return []
        folder = self.run.folders["--checkpoint_dir"]
        every = self.options.checkpoint_freq
        due = {str(epoch): every and epoch % every == 0, "final": is_last}
        return [folder / f"{name}.tar" for name, is_due in due.items() if is_due]

    def _fail(self, epoch: int) -> None:
        self.failed = True
        self.folder.fail(
            epoch, f"the loss turned NaN or infinite in epoch {epoch}: try a lower --lr"
        )
        recorders = [each for each in self.trainer.callbacks if isinstance(each, Recorder)]
        self.trainer.should_stop = all(recorder.failed for recorder in recorders)


def _samples(run: Run) -> bytes:
    """An object of each meaning, so that a report or a dictionary needs no data set."""
    assert run.options.random_seed is not None
    labels = run.data.meanings(run.options.random_seed)
    shuffled = np.random.default_rng(0).permutation(len(labels))
    # With the first attribute changing fastest, the samples cover the first two before any other.
    ids = row_ids(labels[shuffled, ::-1])
    rows = shuffled[np.unique(ids, return_index=True)[1][:MAX_SAMPLES]]
    if not labels.shape[1]:
        rows = shuffled[:MAX_UNLABELLED_SAMPLES]
    arrays: dict[str, Any] = {}
    if run.data.images is not None:
        arrays["images"] = run.data.images.images(torch.from_numpy(rows)).numpy()
    if run.data.input_kind != "images" and run.data.array is not None:
        arrays["inputs"] = run.data.array[rows]  # What the agents see of them.
    content = io.BytesIO()
    np.savez_compressed(content, meanings=labels[rows], **arrays)
    return content.getvalue()
