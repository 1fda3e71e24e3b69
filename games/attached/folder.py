"""The run folder of an attached game."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from compolab.engine import Callback, Interaction
from compolab.engine.interactions import summarise
from compolab.errors import InputError
from compolab.files.runs import RunFolder

# EGG fills these in, and a run may be resumed with other values.
_MAY_CHANGE = ("load_from_checkpoint", "device", "cuda", "distributed_context")


class RunWriter(Callback):
    """Writes `--out_dir`. It waits for the trainer, which knows whether EGG has resumed.

    Args:
        has_seed: Whether the user gave a seed. If not, EGG draws a new one at every start.
    """

    def __init__(self, folder: RunFolder, config: dict[str, Any], has_seed: bool) -> None:
        self.folder, self.config, self.has_seed = folder, config, has_seed
        self._has_started = False

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self.folder.locked():
            yield
            if self._has_started:
                self.folder.end_from_log()

    def on_train_begin(self, trainer_instance: Any) -> None:
        if self._has_started:
            return
        folder, config, epoch = self.folder, self.config, trainer_instance.start_epoch
        options, logged = config["options"], folder.last_epoch()
        # A job that was stopped before its first checkpoint may begin again.
        begins_again = options["preemptable"] and not folder.has_ended()
        if folder.lines() and not (epoch or begins_again):
            raise InputError(f"{folder.path} holds a run: choose another --out_dir")
        if folder.started and epoch:
            stored = folder.config()
            config = stored | config
            if not self.has_seed:
                options["random_seed"] = stored["options"]["random_seed"]
        if folder.lines() or not folder.started:
            folder.check_same(config, ignore=_MAY_CHANGE)
        if options["n_epochs"] < logged:
            raise InputError(f"{folder.path} holds a run of {logged} epochs: raise --n_epochs")
        folder.start(config, epoch)
        self._has_started = True

    def on_validation_end(self, loss: float, logs: Interaction, epoch: int) -> None:
        self.folder.append(summarise(loss, logs, epoch))
