"""Every metric under its JSON key. Chance levels, the logger and `measure` all read this table."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from compolab.errors import InputError
from compolab.metrics import (
    concepts,
    disentanglement,
    information,
    length,
    segmentation,
    topographic,
    variation,
)
from compolab.metrics.tally import Tally

Scores = Callable[..., list[float]]
"""From a `Tally`, (M,) permutations of its meanings and options, to the score under each."""


@dataclass(frozen=True)
class Metric:
    function: Callable[..., float]
    """The public form, which takes the user's rows."""
    scores: Scores
    options: Mapping[str, Any] = field(default_factory=dict)
    lower_is_better: bool = False
    needs_meanings: bool = True
    on_commonest: bool = False
    """Whether logs and `measure` give it one row per meaning, with its commonest message."""

    def __call__(self, meanings: Any, messages: Any) -> float:
        return self.run(Tally.read(meanings, messages))[0]

    def run(
        self, language: Tally, permutations: int = 0, seed: int = 0, **options: Any
    ) -> list[float]:
        """The language's own score, and then its scores under random permutations."""
        language = language.commonest() if self.on_commonest else language
        orders = language.permutations(permutations, seed)
        return self.scores(language, orders, **{**options, **self.options})


def _each(score: Callable[..., float]) -> Scores:
    def scores(language: Tally, orders: Iterator[np.ndarray], **options: Any) -> list[float]:
        return [score(language.relabelled(order), **options) for order in orders]

    return scores


def _once(score: Callable[[Tally], float]) -> Scores:
    """For a metric that doesn't look inside a meaning, so that no permutation changes it."""
    return lambda language, _orders: [score(language)] * 2


METRICS = {
    "topsim": Metric(topographic.topsim, topographic.topsims),
    "topsim_hamming": Metric(
        topographic.topsim, topographic.topsims, {"message_distance": "hamming"}
    ),
    "posdis": Metric(disentanglement.posdis, _each(disentanglement.posdis_of)),
    "bosdis": Metric(disentanglement.bosdis, _each(disentanglement.bosdis_of)),
    "conflict_count": Metric(
        concepts.conflict_count,
        _each(concepts.conflict_count_of),
        lower_is_better=True,
        on_commonest=True,
    ),
    "context_independence": Metric(
        concepts.context_independence, _each(concepts.context_independence_of)
    ),
    "entropy": Metric(
        information.message_entropy, _once(information.message_entropy_of), needs_meanings=False
    ),
    "mutual_information": Metric(
        information.mutual_information, _once(information.mutual_information_of)
    ),
    "adjusted_mutual_information": Metric(
        information.adjusted_mutual_information, _once(information.adjusted_mutual_information_of)
    ),
    "concept_best_matching": Metric(
        concepts.concept_best_matching, _each(concepts.concept_best_matching_of)
    ),
    "tree_reconstruction_error": Metric(
        concepts.tree_reconstruction_error,
        _each(concepts.tree_reconstruction_error_of),
        lower_is_better=True,
    ),
    "synonymy": Metric(variation.synonymy, _each(variation.synonymy_of), lower_is_better=True),
    "homonymy": Metric(variation.homonymy, _each(variation.homonymy_of), lower_is_better=True),
    "word_order_freedom": Metric(
        variation.word_order_freedom, _each(variation.word_order_freedom_of), lower_is_better=True
    ),
    "entanglement": Metric(
        variation.entanglement, _each(variation.entanglement_of), lower_is_better=True
    ),
    "segment_topsim": Metric(segmentation.segment_topsim, segmentation.segment_topsims),
    "mean_length": Metric(length.mean_length, _once(length.mean_length_of), needs_meanings=False),
    "length_entropy": Metric(
        length.length_entropy, _once(length.length_entropy_of), needs_meanings=False
    ),
    "relative_length": Metric(
        length.relative_length, length.relative_lengths, lower_is_better=True
    ),
}


def by_name(name: str) -> Metric:
    if name not in METRICS:
        raise InputError(f"there is no metric {name!r}: choose from {', '.join(METRICS)}")
    return METRICS[name]


def by_function(function: Callable[..., float]) -> Metric | None:
    """The first entry of one of this package's functions, or None for a user's own."""
    return next((metric for metric in METRICS.values() if metric.function is function), None)
