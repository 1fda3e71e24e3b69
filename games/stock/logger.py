"""Scoring and saving the language of a game that wasn't written with that in mind."""

import sys
from contextlib import ExitStack, redirect_stdout, suppress
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np

from callbacks import JsonLog
from callbacks.compositionality import CompositionalityLogger, Languages
from compolab.engine import Callback, Interaction
from compolab.engine.interactions import SENT_MESSAGE
from compolab.engine.meanings import Meanings, NoMeaningsError, find_meanings
from compolab.errors import InputError, print_notes
from compolab.files.runs import METRICS, RunFolder
from compolab.metrics.summary import choose_metrics
from games.stock import folder


class StockLogger(CompositionalityLogger):
    """Makes do where the meanings are unknown, and saves the last validation's language."""

    def __init__(self, meanings: Meanings, echo: bool, path: Path | None) -> None:
        super().__init__(meanings, echo=echo)
        self.path = path
        self._last: Languages | None = None

    def on_train_begin(self, trainer_instance: Any) -> None:
        super().on_train_begin(trainer_instance)
        # Some games leave out of their validations what the metrics need.
        for part in trainer_instance.game.modules():
            if (strategy := vars(part).get("test_logging_strategy")) is not None:
                part.test_logging_strategy = strategy = copy(strategy)
                strategy.store_message = True
                strategy.store_labels |= self.meanings in ("labels", "targets")
                strategy.store_sender_input |= self.meanings == "sender_input"
                strategy.store_receiver_input |= self.meanings == "targets"

    def read(self, logs: Interaction) -> Languages:
        if self._last is None and self.meanings is None:
            self.meanings = self._last_resort(logs)
        try:
            self._last = super().read(logs)
        except NoMeaningsError:
            source = self.meanings
            raise InputError(f"--meanings {source} holds no attributes or one-hots") from None
        return self._last

    def on_train_end(self) -> None:
        if self.path is not None and (last := self._last) is not None:
            unknown = self.meanings is _no_meanings
            meanings = last.meanings[:, :0] if unknown else last.meanings
            folder.save_languages(self.path, last._replace(meanings=meanings))

    def _last_resort(self, logs: Interaction) -> Meanings:
        """None, unless the usual guess fails."""
        with suppress(NoMeaningsError):
            find_meanings(logs)
            return None
        with suppress(NoMeaningsError):
            if len(find_meanings(logs, "sender_input")) == len(_no_meanings(logs)):
                print_notes(["the metrics take the whole numbers in `sender_input` as meanings"])
                return "sender_input"
        print_notes(["no meanings were found, so only the messages' entropy is scored"])
        self._metrics, self._may_add_length = choose_metrics(["entropy", "length_entropy"]), False
        return _no_meanings


class FolderLog(JsonLog):
    """A run's metrics.jsonl, in which a resumed game repeats no epoch."""

    def __init__(self, path: Path) -> None:
        super().__init__(path / METRICS, echo=False)
        self.folder = path

    def on_train_begin(self, trainer_instance: Any) -> None:
        super().on_train_begin(trainer_instance)
        if trainer_instance.start_epoch:
            RunFolder(self.folder).rewind(trainer_instance.start_epoch)


class PrintsAside(Callback):
    """Sends what a probe prints to stderr, or a sweep would take its scores for the game's."""

    def on_train_begin(self, trainer_instance: Any) -> None:
        self._redirection = ExitStack()
        self._redirection.enter_context(redirect_stdout(sys.stderr))

    def on_train_end(self) -> None:
        self._redirection.close()


def _no_meanings(logs: Any) -> np.ndarray:
    message = (logs.aux_input or {}).get(SENT_MESSAGE, logs.message)
    return np.zeros((0 if message is None else len(message), 1), dtype=int)
