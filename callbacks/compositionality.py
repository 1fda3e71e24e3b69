"""Scoring the language at each validation."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from rich.table import Table
from torch import Tensor

from callbacks.population import agreement, ask_each
from compolab.engine import Callback, Interaction
from compolab.engine.interactions import (
    RHO,
    SENT_BY_EACH,
    SENT_MESSAGE,
    Eos,
    read_language,
    rows_by_run,
    summarise,
)
from compolab.engine.meanings import MeaningFinder, Meanings
from compolab.engine.messages import EOS
from compolab.engine.senders import parts_of
from compolab.engine.taps import agents_of, log_sent
from compolab.errors import InputError
from compolab.files.writing import strict_json
from compolab.metrics.embeddings import read_embeddings
from compolab.metrics.registry import METRICS
from compolab.metrics.summary import (
    LOGGED,
    Choice,
    choose_metrics,
    embedding_metrics,
    language_metrics,
)


class Languages(NamedTuple):
    """Meanings (N, A), and the ids (N, L) that each sender gives them."""

    meanings: np.ndarray
    messages: list[np.ndarray]
    eos: int | None


class CompositionalityLogger(Callback):
    """Adds topsim, posdis and the other language metrics to each validation's logs.

    It scores the message sent, and stores that in each interaction beside the one received. In a
    population each metric is the mean over the senders, and `agreement` is added.

    Args:
        meanings: "labels", "sender_input", or a function from the interaction to (N, A) integers.
            By default, whichever of the two holds attributes or their one-hots.
        eos: The symbol that ends a message, or None. By default the sender tells.
        echo: Whether to print a JSON line. By default, only if no other callback prints one.
        metrics: Names of metrics, and functions of (meanings, messages), in a list or under their
            keys in a dict. A function gets (N, A) integers and N arrays of ids, cut at `eos`.
            The default has `length_entropy` too, if messages can differ in length.
        extra_metrics: More of them, logged beside `metrics`.
        embeddings: For continuous meanings: "sender_input", or a function from the interaction to
            (N, D) numbers. It adds `embedding_topsim` and `messages_used`. Without `meanings`, the
            metrics that need attributes are left out, and your own get the embeddings.
    """

    def __init__(
        self,
        meanings: Meanings = None,
        *,
        eos: Eos = "auto",
        echo: bool | None = None,
        metrics: Choice = LOGGED,
        extra_metrics: Choice = (),
        embeddings: Literal["sender_input"] | Callable[[Any], Any] | None = None,
    ) -> None:
        if embeddings not in (None, "sender_input") and not callable(embeddings):
            raise InputError(f'embeddings must be "sender_input" or a function, not {embeddings!r}')
        self.embeddings, self._has_attributes = embeddings, not embeddings or meanings is not None
        self.finder = MeaningFinder(
            meanings if self._has_attributes else no_meanings, "the metrics"
        )
        self.eos, self.echo = eos, echo
        self._metrics = {**choose_metrics(metrics), **choose_metrics(extra_metrics)}
        self._may_add_length, self._is_first = metrics is LOGGED, True
        self._game: Any = None
        self._others: list[Any] = []

    def on_train_begin(self, trainer_instance: Any) -> None:
        super().on_train_begin(trainer_instance)
        if trainer_instance.validation_data is None:
            raise InputError("CompositionalityLogger needs a trainer with validation_data")
        self._game = trainer_instance.game
        self._others = [other for other in trainer_instance.callbacks if other is not self]
        # Loggers see only what is added before their turn.
        trainer_instance.callbacks = [self, *self._others]

    def on_batch_end(
        self, logs: Interaction, loss: Tensor, batch_id: int, is_training: bool = True
    ) -> None:
        if logs.message is None:
            return
        senders = agents_of(self._game)
        if len(senders) > 1 and not is_training:
            logs.aux_input = (logs.aux_input or {}) | {SENT_BY_EACH: ask_each(senders, logs)}
        log_sent(senders, logs)

    def on_epoch_end(self, loss: float, logs: Interaction, epoch: int) -> None:
        # Average ρ over the batches that have one. A NaN would spoil other callbacks' means.
        if RHO in logs.aux:
            logs.aux[RHO] = logs.aux[RHO].double().nanmean(0, keepdim=True)

    def on_validation_end(self, loss: float, logs: Interaction, epoch: int) -> None:
        self.on_epoch_end(loss, logs, epoch)
        meanings, languages, eos = self.read(logs)
        if self._is_first:
            self._fix_keys(logs, eos)
        vectors = self._vectors(logs, len(meanings))

        def score(messages: np.ndarray, rows: Any = slice(None)) -> dict[str, float]:
            scores: dict[str, float] = {}
            if vectors is not None:
                chosen = {} if self._has_attributes else self._metrics
                scores |= embedding_metrics(vectors[rows], messages[rows], eos, chosen)
            if self._has_attributes:
                scores |= language_metrics(meanings[rows], messages[rows], eos, self._metrics)
            return scores

        if (runs := rows_by_run(logs)) is not None:
            each = [score(languages[0], rows) for rows in runs]
            for name in each[0]:
                logs.aux[name] = torch.tensor([[run[name] for run in each]], dtype=torch.float64)
            return
        each = [score(messages) for messages in languages]
        scores = {name: sum(sender[name] for sender in each) / len(each) for name in each[0]}
        if len(languages) > 1:
            scores["agreement"] = agreement(meanings, languages, eos)
        logs.aux |= {name: torch.tensor([x], dtype=torch.float64) for name, x in scores.items()}
        self._show(summarise(loss, logs, epoch), [*scores, RHO], logs)

    def read(self, logs: Interaction) -> Languages:
        """The languages in a validation's interaction: the rows that every metric gets."""
        senders = agents_of(self._game)
        has_eos = self.eos == "auto" and senders and all(parts_of(s).eos == EOS for s in senders)
        meanings, messages, eos = read_language(logs, self.finder, EOS if has_eos else self.eos)
        by_each = (logs.aux_input or {}).get(SENT_BY_EACH)
        languages = [messages] if by_each is None else list(by_each.numpy().swapaxes(0, 1))
        return Languages(meanings, languages, eos)

    def _vectors(self, logs: Interaction, count: int) -> np.ndarray | None:
        if self.embeddings is None:
            return None
        found = self.embeddings(logs) if callable(self.embeddings) else logs.sender_input
        if len(vectors := read_embeddings(found)) != count:
            raise InputError(f"there are {len(vectors)} embeddings for {count} messages")
        return vectors

    def _fix_keys(self, logs: Interaction, eos: int | None) -> None:
        """The first validation decides the keys, since EGG's loggers need the same each time."""
        self._is_first = False
        has_lengths = self.eos == "auto" and "length" in logs.aux
        if self._may_add_length and (eos is not None or has_lengths):
            self._metrics = {**self._metrics, **choose_metrics(["length_entropy"])}
        if taken := [name for name in self._metrics if name in logs.aux and name not in METRICS]:
            raise InputError(f"the game logs `{taken[0]}` already: give your metric another name")

    def _show(self, line: dict[str, Any], ours: list[str], logs: Interaction) -> None:
        """Print the line if no other callback does, and help EGG's loggers that would miss it."""
        prints = (hasattr(x, "aggregate_print") or getattr(x, "echo", False) for x in self._others)
        if not any(prints) if self.echo is None else self.echo:
            print(strict_json(line), flush=True)
        for callback in self._others:
            if hasattr(progress := getattr(callback, "progress", None), "info_table"):
                _widen_table(progress, logs.aux)
            # EGG's wandb logger doesn't read `aux`. It commits these with its own values.
            if hasattr(callback, "log_to_wandb") and self.trainer.distributed_context.is_leader:
                callback.log_to_wandb({key: line[key] for key in ("epoch", *ours) if key in line})


def no_meanings(logs: Any) -> np.ndarray:
    """Stands in where there are no attributes: every object has the meaning 0."""
    return np.zeros(len((logs.aux_input or {}).get(SENT_MESSAGE, logs.message)), dtype=int)


def _widen_table(progress: Any, names: Iterable[str]) -> None:
    """EGG's `ProgressBarLogger` would put a late column's numbers beside earlier rows."""
    table = progress.info_table
    headers = [column.header for column in table.columns]
    if table.rows and (new := [name for name in names if name not in headers]):
        wider = Table(*headers, *new)
        for row, *cells in zip(table.rows, *(c.cells for c in table.columns), strict=False):
            wider.add_row(*cells, style=row.style)
        progress.info_table = wider
