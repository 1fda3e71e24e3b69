"""Scoring and saving the language of a game that doesn't log what the metrics need."""

import math
import sys
from contextlib import ExitStack, redirect_stdout
from copy import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from callbacks.compositionality import CompositionalityLogger, Languages
from compolab.engine import Callback, Interaction
from compolab.engine.interactions import SENT_MESSAGE
from compolab.engine.meanings import Meanings, NoMeaningsError
from compolab.engine.taps import senders_of
from compolab.errors import InputError, print_notes
from compolab.files.runs import RunFolder
from compolab.metrics.summary import LOGGED, Choice, choose_metrics
from games.attached.folder import save_languages

MESSAGES_MEASURED = 1000  # A smaller batch is sent several times, to measure `symbols_changed`.


class AttachedLogger(CompositionalityLogger):
    """Also works without meanings, logs `symbols_changed`, and saves the last language."""

    def __init__(
        self, meanings: Meanings, echo: bool, extra_metrics: Choice, folder: RunFolder | None
    ) -> None:
        super().__init__(meanings, echo=echo, extra_metrics=extra_metrics)
        self.folder, self.finder.whole_numbers = folder, True
        self._last: Languages | None = None

    def on_train_begin(self, trainer_instance: Any) -> None:
        super().on_train_begin(trainer_instance)
        source = self.finder.source
        # Some games leave out of their validations what the metrics need.
        for part in trainer_instance.game.modules():
            if (strategy := vars(part).get("test_logging_strategy")) is not None:
                part.test_logging_strategy = strategy = copy(strategy)
                strategy.store_message = True
                strategy.store_labels |= source in ("labels", "targets")
                strategy.store_sender_input |= source == "sender_input"
                strategy.store_receiver_input |= source == "targets"

    def on_batch_end(
        self, logs: Interaction, loss: Tensor, batch_id: int, is_training: bool = True
    ) -> None:
        super().on_batch_end(logs, loss, batch_id, is_training)
        if is_training:
            return
        senders: list[Any] = list(senders_of(self.trainer.game))
        sender = max(senders, key=lambda each: each.tap.turn)
        copies = math.ceil(MESSAGES_MEASURED / len(sender.tap.last))
        sent = torch.cat([sender.tap.last] * copies)
        # The game's own random numbers must stay as they would be without this.
        with torch.random.fork_rng(devices=[sent.device] * sent.is_cuda):
            changed = sender.symbols_changed(sent, sender.transmit(sent))
        logs.aux["symbols_changed"] = changed.view(copies, -1).mean(0).cpu()

    def read(self, logs: Interaction) -> Languages:
        try:
            self._last = super().read(logs)
        except NoMeaningsError:
            if source := self.finder.source:
                raise InputError(f"--meanings {source} holds no attributes or one-hots") from None
            print_notes(["no meanings were found, so the metrics that need them are left out"])
            extra = {name: each for name, each in self._metrics.items() if name not in LOGGED}
            self._metrics = {**choose_metrics(["entropy", "length_entropy"]), **extra}
            self.finder.source = _one_meaning
            self._last = super().read(logs)
        return self._last

    def on_train_end(self) -> None:
        if self.folder is not None and (last := self._last) is not None:
            meanings = last.meanings[:, :0] if self.finder.source is _one_meaning else last.meanings
            save_languages(self.folder, last._replace(meanings=meanings))


class PrintToStderr(Callback):
    """For a probe's trainer. A sweep would take the scores on its stdout for the game's."""

    def on_train_begin(self, trainer_instance: Any) -> None:
        self._redirection = ExitStack()
        self._redirection.enter_context(redirect_stdout(sys.stderr))

    def on_train_end(self) -> None:
        self._redirection.close()


def _one_meaning(logs: Any) -> np.ndarray:
    return np.zeros((len((logs.aux_input or {}).get(SENT_MESSAGE, logs.message)), 1), dtype=int)
