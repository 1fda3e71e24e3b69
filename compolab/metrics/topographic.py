"""Topographic similarity: do similar meanings get similar messages?"""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from compolab.errors import InputError
from compolab.metrics.distances import (
    DistanceFunction,
    MeaningDistance,
    between_meanings,
    between_messages,
)
from compolab.metrics.inputs import check_count
from compolab.metrics.pairs import PairCounts, correlate_all, count_pairs
from compolab.metrics.tally import Tally

_CORRELATIONS = {"spearman": PairCounts.spearman, "pearson": PairCounts.pearson}
# This many permutations share one pass over the message distances.
_PERMUTATIONS_PER_PASS = 50
# Up to this many distinct rows, storing all pairs is faster than counting them.
_SMALL_LANGUAGE = 64
_SMALL_PAIRS = 50_000


def textbook_topsim(meanings: np.ndarray, messages: Sequence[Sequence[int]]) -> float:
    """The definition, for (N, A) meanings and N messages. `topsim` gives the same, much faster."""
    from scipy.stats import spearmanr

    meaning_distances = [(x != y).sum() for x, y in combinations(meanings, 2)]
    message_distances = [Levenshtein.distance([*x], [*y]) for x, y in combinations(messages, 2)]
    return float(spearmanr(meaning_distances, message_distances).statistic)


def topsim(
    meanings: Any,
    messages: Any,
    message_distance: str | DistanceFunction = "edit",
    eos: int | None = None,
    *,
    meaning_distance: str | DistanceFunction = "hamming",
    correlation: str = "spearman",
    self_pairs: bool = False,
    max_rows: int | None = None,
    seed: int = 0,
) -> float:
    """The correlation, over pairs of rows, of meaning distance with message distance: −1 to 1.

    `message_distance` is "edit", "normalized_edit", "edit_over_longer" or "hamming". Either
    distance may be a symmetric function of two integer arrays. `correlation` is "spearman" or
    "pearson". `self_pairs` takes all N² ordered pairs. The result is exact unless `max_rows` asks
    for a sample, which `seed` draws.

    >>> topsim([[0, 0], [0, 1], [1, 0], [1, 1]], [[5, 7], [5, 8], [6, 7], [6, 8]])
    1.0
    """
    language = sampled(Tally.read(meanings, messages, eos), max_rows, seed)
    unchanged = language.permutations(0, seed)
    return topsims(
        language, unchanged, message_distance, meaning_distance, correlation, self_pairs
    )[0]


def sampled(language: Tally, max_rows: int | None, seed: int) -> Tally:
    if max_rows is None:
        return language
    return language.sample(check_count("max_rows", max_rows, 2), check_count("seed", seed, 0))


def topsims(
    language: Tally,
    permutations: Iterator[np.ndarray],
    message_distance: str | DistanceFunction = "edit",
    meaning_distance: MeaningDistance = "hamming",
    correlation: str = "spearman",
    self_pairs: bool = False,
) -> list[float]:
    """The topsim of the language under each (M,) permutation of its distinct meanings."""
    if correlation not in _CORRELATIONS:
        raise InputError(f"correlation must be 'spearman' or 'pearson', not {correlation!r}")
    meanings = between_meanings(language, meaning_distance)
    messages = between_messages(language, message_distance).take(language.message_index)
    orders = (order[language.meaning_index] for order in permutations)
    counts = language.counts

    def counted(batch: list[np.ndarray]) -> list[float]:
        pairs = count_pairs(list(map(meanings.take, batch)), [messages], counts, self_pairs)
        return list(map(_CORRELATIONS[correlation], pairs))

    def stored(batch: list[np.ndarray]) -> list[float]:
        ranked = correlation == "spearman"
        return correlate_all(meanings, np.array(batch), messages, counts, self_pairs, ranked)

    if 1 < len(counts) <= _SMALL_LANGUAGE:
        scores, score, per_pass = counted([next(orders)]), stored, _SMALL_PAIRS // len(counts) ** 2
    else:
        # Custom distances may all differ, so their counts take as much memory as the pairs.
        custom = meaning_distance != "hamming" or callable(message_distance)
        scores, score, per_pass = [], counted, 1 if custom else _PERMUTATIONS_PER_PASS
    while batch := list(islice(orders, per_pass)):
        scores += score(batch)
    return scores
