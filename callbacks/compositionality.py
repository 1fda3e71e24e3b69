"""Scoring the language at each validation."""

import math
from typing import Any

import torch
from torch import Tensor

from compolab import senders
from compolab.engine import Callback, Interaction
from compolab.errors import InputError
from compolab.files import strict_json
from compolab.interactions import UNDEFINED, Eos, Meanings, read_language, rows_by_run, summarise
from compolab.metrics.summary import language_metrics


class CompositionalityLogger(Callback):
    """Adds topsim, posdis and the other language metrics to each validation's logs.

    It scores the message sent, and stores that in each interaction beside the one received.

    Args:
        meanings: "labels", "sender_input", or a function from the interaction to (N, A) integers.
            By default, whichever of the two holds attributes or their one-hots.
        eos: The symbol that ends a message, or None. By default the sender tells.
        echo: Whether to print a JSON line. By default, only if no other callback prints one.
    """

    def __init__(
        self, meanings: Meanings = None, *, eos: Eos = "auto", echo: bool | None = None
    ) -> None:
        self.meanings, self.eos, self.echo = meanings, eos, echo
        self._game: Any = None
        self._others: list[Any] = []

    def on_train_begin(self, trainer_instance: Any) -> None:
        super().on_train_begin(trainer_instance)
        if trainer_instance.validation_data is None:
            raise InputError("CompositionalityLogger needs a trainer with validation_data")
        game = trainer_instance.game
        self._game = (
            game.module if isinstance(game, torch.nn.parallel.DistributedDataParallel) else game
        )
        self._others = [other for other in trainer_instance.callbacks if other is not self]
        # Loggers see only what is added before their turn.
        trainer_instance.callbacks = [self, *self._others]

    def on_batch_end(
        self, logs: Interaction, loss: Tensor, batch_id: int, is_training: bool = True
    ) -> None:
        senders.log_sent(self._game, logs)

    def on_epoch_end(self, loss: float, logs: Interaction, epoch: int) -> None:
        _set_aside_undefined(logs)

    def on_validation_end(self, loss: float, logs: Interaction, epoch: int) -> None:
        sender = getattr(self._game, "sender", None)
        known_eos = self.eos == "auto" and sender is not None and senders.appends_eos(sender)
        meanings, messages, eos = read_language(
            logs, self.meanings, senders.EOS if known_eos else self.eos
        )
        if (runs := rows_by_run(logs)) is not None:
            each = [language_metrics(meanings[rows], messages[rows], eos) for rows in runs]
            for name in each[0]:
                logs.aux[name] = torch.tensor([[run[name] for run in each]], dtype=torch.float64)
            return

        scores = language_metrics(meanings, messages, eos)
        for name, score in scores.items():
            logs.aux[name] = torch.tensor([] if math.isnan(score) else [score], dtype=torch.float64)
        _set_aside_undefined(logs)
        line = summarise(loss, logs, epoch)
        if self._echoes():
            print(strict_json(line), flush=True)
        for callback in self._others:
            # EGG's wandb logger doesn't read `aux`. It commits these with its own values.
            if hasattr(callback, "log_to_wandb") and self.trainer.distributed_context.is_leader:
                ours = [name for name in (*scores, "topo_pearson") if name in logs.aux]
                callback.log_to_wandb({name: line[name] for name in ("epoch", *ours)})

    def _echoes(self) -> bool:
        if self.echo is not None:
            return self.echo
        return not any(
            hasattr(callback, "aggregate_print") or getattr(callback, "echo", False)
            for callback in self._others
        )


def _set_aside_undefined(logs: Interaction) -> None:
    """For an entry without values, EGG's console logger would print NaN, which isn't JSON."""
    if empty := [name for name, values in logs.aux.items() if not values.numel()]:
        setattr(logs, UNDEFINED, empty)
        logs.aux = {name: values for name, values in logs.aux.items() if name not in empty}
