"""A log of strict JSON, a line per validation."""

from pathlib import Path
from typing import Any

from compolab.engine import Callback, Interaction
from compolab.engine.interactions import summarise
from compolab.files.writing import append_line, strict_json


class JsonLog(Callback):
    """Writes EGG's `mode`, `epoch` and `loss` and the mean of each `aux` entry. NaN is null.

    Args:
        path: A file to append to.
        echo: Whether to print each line too.
    """

    def __init__(self, path: str | Path | None = None, *, echo: bool = True) -> None:
        self.path = None if path is None else Path(path)
        self.echo = echo

    def on_train_begin(self, trainer_instance: Any) -> None:
        super().on_train_begin(trainer_instance)
        if self.path is not None:  # A path that can't be written fails now, not after an epoch.
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch()

    def on_validation_end(self, loss: float, logs: Interaction, epoch: int) -> None:
        line = strict_json(summarise(loss, logs, epoch))
        if self.path is not None:
            append_line(self.path, line)
        if self.echo:
            print(line, flush=True)
