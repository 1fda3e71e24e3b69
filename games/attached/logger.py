"""Scoring and saving the language of a game that doesn't log what the metrics need."""

import math
from copy import copy
from typing import Any

import torch
from torch import Tensor

from callbacks.compositionality import CompositionalityLogger, Languages, no_meanings
from compolab.engine import Interaction
from compolab.engine.meanings import Meanings, NoMeaningsError
from compolab.engine.taps import agents_of, last_speaker
from compolab.errors import InputError, print_notes
from compolab.files.runs import LANGUAGE, RunFolder
from compolab.language import Language
from compolab.metrics.summary import LOGGED, Choice, choose_metrics

MESSAGES_MEASURED = 1000  # A smaller batch is sent several times, to measure `symbols_changed`.


class AttachedLogger(CompositionalityLogger):
    """Also works without meanings, logs `symbols_changed`, and saves the last language."""

    def __init__(
        self, meanings: Meanings, echo: bool, extra_metrics: Choice, folder: RunFolder | None
    ) -> None:
        super().__init__(meanings, echo=echo, extra_metrics=extra_metrics)
        self.meanings, self.folder = meanings, folder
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

    def on_batch_end(
        self, logs: Interaction, loss: Tensor, batch_id: int, is_training: bool = True
    ) -> None:
        super().on_batch_end(logs, loss, batch_id, is_training)
        if is_training:
            return
        sender = last_speaker(agents_of(self.trainer.game))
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
            if self.meanings:
                problem = f"--meanings {self.meanings} holds no attributes or one-hots"
                raise InputError(problem) from None
            self._last = self._read_without_a_guess(logs)
        return self._last

    def _read_without_a_guess(self, logs: Interaction) -> Languages:
        """Take whole numbers in the sender's input, or else score only the messages."""
        try:
            self.finder.source = "sender_input"
            languages, note = (
                super().read(logs),
                "the metrics take the meanings from `sender_input`",
            )
        except NoMeaningsError:
            self.finder.source = no_meanings
            added = {name: each for name, each in self._metrics.items() if name not in LOGGED}
            self._metrics = {**choose_metrics(["entropy", "length_entropy"]), **added}
            languages = super().read(logs)
            note = "no meanings were found, so the metrics that need them are left out"
        print_notes([note])
        return languages

    def on_train_end(self) -> None:
        """A population's first sender gets language.csv, and each other one a file beside it."""
        if self.folder is None or self._last is None:
            return
        meanings, by_sender, eos = self._last
        meanings = meanings[:, :0] if self.finder.source is no_meanings else meanings
        for index, messages in enumerate(by_sender):
            language = Language.from_trials(meanings, messages, eos=eos)
            name = f"language_sender_{index}.csv" if index else LANGUAGE
            self.folder.write_language(language, name)
        self.folder.update_config(attributes=language.attributes, eos=eos)
