"""Choosing metrics, ours and users', and scoring one language with all of them."""

import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from compolab.errors import InputError
from compolab.metrics import registry
from compolab.metrics.distances import between_meanings, between_messages, edit_is_hamming
from compolab.metrics.embeddings import EMBEDDING_TOPSIM, embedding_topsim, read_embeddings
from compolab.metrics.inputs import Messages, as_array, read_meanings, read_messages
from compolab.metrics.pairs import correlate_counted
from compolab.metrics.tally import Tally
from compolab.plugins import Plugin, is_users, load_plugin

OwnMetric = Callable[[np.ndarray, list[np.ndarray]], float]
"""A user's function of (N, A) meanings and N messages, each an array of ids cut at its end."""
Choice = Iterable[str | OwnMetric] | Mapping[str, str | OwnMetric]
Chosen = Mapping[str, registry.Metric | OwnMetric]

LOGGED = (
    "topsim",
    "topsim_hamming",
    "posdis",
    "bosdis",
    "conflict_count",
    "context_independence",
    "entropy",
)
_LOG_FIELDS = ("mode", "epoch", "loss")


def load_metrics(names: Iterable[str]) -> list[Plugin]:
    """The plugins that `--metric` names. If we use the name too, `mine:name` becomes mine_name."""
    plugins = []
    for name in dict.fromkeys(names):
        plugin = load_plugin("metric", name, registry.METRICS)
        if is_users(name) and plugin.name in (*registry.METRICS, *_LOG_FIELDS):
            plugin = replace(plugin, name=name.rpartition(".")[2].replace(":", "_"))
        plugins.append(plugin)
    return plugins


def choose_metrics(choice: Choice) -> Chosen:
    """Each metric under its key in the log: a mapping's key, or else the metric's own name."""
    if isinstance(choice, str) or not isinstance(choice, Iterable):
        raise InputError(f"metrics must be a list or a dict of names and functions, not {choice!r}")
    named = choice.items() if isinstance(choice, Mapping) else ((_name(m), m) for m in choice)
    chosen: dict[str, registry.Metric | OwnMetric] = {}
    for name, metric in named:
        if name in chosen or name in _LOG_FIELDS:
            raise InputError(f"the log already has {name!r}: give that metric another name")
        if callable(metric):
            chosen[name] = registry.by_function(metric) or metric
        elif metric in registry.METRICS:
            chosen[name] = registry.METRICS[metric]
        else:
            names = ", ".join(registry.METRICS)
            raise InputError(f"there is no metric {metric!r}: choose from {names}")
    return chosen


def language_metrics(
    meanings: Any, messages: Any, eos: int | None = None, metrics: Chosen | None = None
) -> dict[str, float]:
    """Each of the chosen metrics by its key, or else each of `LOGGED`."""
    metrics = choose_metrics(LOGGED) if metrics is None else metrics
    language = Tally.read(meanings, messages, eos)
    scores = _both_topsims(language, metrics)
    for name, metric in metrics.items():
        if not isinstance(metric, registry.Metric):
            scores[name] = own_score(name, metric, read_meanings(meanings), messages, eos)
        elif name not in scores:
            scores[name] = metric.run(language)[0]
    return {name: scores[name] for name in metrics}


def embedding_metrics(
    embeddings: Any, messages: Any, eos: int | None, metrics: Chosen
) -> dict[str, float]:
    """`embedding_topsim`, `messages_used`, and those of `metrics` that need no attributes.

    A user's metric gets the (N, D) embeddings as its meanings.
    """
    language, vectors = Tally.of_messages(messages, eos), read_embeddings(embeddings)
    scores = {
        EMBEDDING_TOPSIM: embedding_topsim(vectors, messages, eos=eos),
        "messages_used": float(len(language.messages)),
    }
    for name, metric in metrics.items():
        if name in scores:
            raise InputError(f"the log already has {name!r}: give that metric another name")
        if not isinstance(metric, registry.Metric):
            scores[name] = own_score(name, metric, vectors, messages, eos)
        elif not metric.needs_meanings:
            scores[name] = metric.run(language)[0]
    return scores


def _name(metric: str | OwnMetric) -> str:
    name = metric if isinstance(metric, str) else getattr(metric, "__name__", "")
    if callable(metric) and not name.isidentifier():
        raise InputError(f"{metric!r} has no name to log it by: pass metrics={{'name': function}}")
    return name or repr(metric)


def _both_topsims(language: Tally, metrics: Chosen) -> dict[str, float]:
    """Topsim is the slowest metric, and its two forms can share one pass over the pairs."""
    names = ("topsim", "topsim_hamming")
    if any(metrics.get(name) is not registry.METRICS[name] for name in names):
        return {}
    kinds = ["hamming"] if edit_is_hamming(language) else ["edit", "hamming"]
    meanings = between_meanings(language, "hamming").take(language.meaning_index)
    messages = [between_messages(language, kind).take(language.message_index) for kind in kinds]
    scores = correlate_counted([meanings], messages, language.counts, self_pairs=False, ranked=True)
    return {"topsim": scores[0], "topsim_hamming": scores[-1]}


def own_score(
    name: str, metric: OwnMetric, meanings: np.ndarray, messages: Any, eos: int | None
) -> float:
    """Call a user's metric on copies of the rows, so that it can't change what the others get."""
    ids, spoken = read_messages(messages, eos)
    cut = Messages(row[mask] for row, mask in zip(ids, spoken, strict=True))
    try:
        score = metric(meanings.copy(), cut)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[1:2]
        where = "".join(f" at {frame.filename}, line {frame.lineno}" for frame in place)
        raise InputError(
            f"the metric {name}(meanings, messages) failed{where}: {type(error).__name__}: {error}"
        ) from error
    number = as_array(score)
    if number is None or number.size != 1 or number.dtype.kind not in "biuf":
        kind = type(score).__name__
        raise InputError(f"the metric {name!r} must return one number, not a {kind}")
    return float(number.item())
