"""Every metric under its JSON key. Chance levels, the logger and `measure` all read this table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from inspect import unwrap
from typing import Any

from compolab.metrics import concepts, disentanglement, information, length, segmentation, variation
from compolab.metrics.tally import Tally
from compolab.metrics.topographic import topsim, topsims


@dataclass(frozen=True)
class Metric:
    function: Callable[..., float]
    """The public form, which takes the user's rows."""
    permuted: Callable[..., list[float]] | None = None
    """Its own way to score a `Tally` under many permutations, if it has one."""
    options: Mapping[str, Any] = field(default_factory=dict)
    lower_is_better: bool = False
    needs_meanings: bool = True
    is_invariant: bool = False
    """Whether it scores the same under every permutation."""
    on_commonest: bool = False
    """Whether logs and `measure` give it one row per meaning, with its commonest message."""

    def __call__(self, meanings: Any, messages: Any) -> float:
        return self.run(Tally.read(meanings, messages))[0]

    def run(self, language: Tally, count: int = 0, seed: int = 0, **options: Any) -> list[float]:
        """`scores` as logs and `measure` report them."""
        language = language.commonest() if self.on_commonest else language
        return self.scores(language, count, seed, **{**options, **self.options})

    def scores(self, language: Tally, count: int, seed: int, **options: Any) -> list[float]:
        """The language's own score, and then its scores under `count` random permutations."""
        orders, score = language.permutations(count, seed), unwrap(self.function)
        if self.permuted:
            return self.permuted(language, orders, **options)
        if self.is_invariant:
            return [score(language, **options)] * (2 if count else 1)
        return [score(language.relabelled(order), **options) for order in orders]


METRICS = {
    "topsim": Metric(topsim, topsims),
    "topsim_hamming": Metric(topsim, topsims, {"message_distance": "hamming"}),
    "posdis": Metric(disentanglement.posdis),
    "bosdis": Metric(disentanglement.bosdis),
    "conflict_count": Metric(concepts.conflict_count, lower_is_better=True, on_commonest=True),
    "context_independence": Metric(concepts.context_independence),
    "entropy": Metric(information.message_entropy, needs_meanings=False, is_invariant=True),
    "mutual_information": Metric(information.mutual_information, is_invariant=True),
    "adjusted_mutual_information": Metric(
        information.adjusted_mutual_information, is_invariant=True
    ),
    "concept_best_matching": Metric(concepts.concept_best_matching),
    "tree_reconstruction_error": Metric(concepts.tree_reconstruction_error, lower_is_better=True),
    "synonymy": Metric(variation.synonymy, lower_is_better=True),
    "homonymy": Metric(variation.homonymy, lower_is_better=True),
    "word_order_freedom": Metric(variation.word_order_freedom, lower_is_better=True),
    "entanglement": Metric(variation.entanglement, lower_is_better=True),
    "segment_topsim": Metric(segmentation.segment_topsim, segmentation.segment_topsims),
    "mean_length": Metric(length.mean_length, needs_meanings=False, is_invariant=True),
    "length_entropy": Metric(length.length_entropy, needs_meanings=False, is_invariant=True),
    "relative_length": Metric(
        length.relative_length, length.relative_lengths, lower_is_better=True
    ),
}


def by_function(function: Callable[..., float]) -> Metric | None:
    """The first entry of one of this package's functions, or None for a user's own."""
    return next((metric for metric in METRICS.values() if metric.function is function), None)
