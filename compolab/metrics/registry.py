"""Every metric under its JSON key. Chance levels, the logger and `measure` all read this table."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from inspect import unwrap
from typing import Any

import numpy as np

from compolab.metrics import concepts, disentanglement, information, length, segmentation, variation
from compolab.metrics.tally import Tally
from compolab.metrics.topographic import topsim, topsims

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


def _each(function: Callable[..., float], **traits: Any) -> Metric:
    """A metric that is computed anew for each permutation."""

    def scores(language: Tally, orders: Iterator[np.ndarray], **options: Any) -> list[float]:
        return [unwrap(function)(language.relabelled(order), **options) for order in orders]

    return Metric(function, scores, **traits)


def _once(function: Callable[..., float], **traits: Any) -> Metric:
    """A metric that no permutation changes."""
    return Metric(function, lambda tally, _: [unwrap(function)(tally)] * 2, **traits)


METRICS = {
    "topsim": Metric(topsim, topsims),
    "topsim_hamming": Metric(topsim, topsims, {"message_distance": "hamming"}),
    "posdis": _each(disentanglement.posdis),
    "bosdis": _each(disentanglement.bosdis),
    "conflict_count": _each(concepts.conflict_count, lower_is_better=True, on_commonest=True),
    "context_independence": _each(concepts.context_independence),
    "entropy": _once(information.message_entropy, needs_meanings=False),
    "mutual_information": _once(information.mutual_information),
    "adjusted_mutual_information": _once(information.adjusted_mutual_information),
    "concept_best_matching": _each(concepts.concept_best_matching),
    "tree_reconstruction_error": _each(concepts.tree_reconstruction_error, lower_is_better=True),
    "synonymy": _each(variation.synonymy, lower_is_better=True),
    "homonymy": _each(variation.homonymy, lower_is_better=True),
    "word_order_freedom": _each(variation.word_order_freedom, lower_is_better=True),
    "entanglement": _each(variation.entanglement, lower_is_better=True),
    "segment_topsim": Metric(segmentation.segment_topsim, segmentation.segment_topsims),
    "mean_length": _once(length.mean_length, needs_meanings=False),
    "length_entropy": _once(length.length_entropy, needs_meanings=False),
    "relative_length": Metric(
        length.relative_length, length.relative_lengths, lower_is_better=True
    ),
}


def by_function(function: Callable[..., float]) -> Metric | None:
    """The first entry of one of this package's functions, or None for a user's own."""
    return next((metric for metric in METRICS.values() if metric.function is function), None)
