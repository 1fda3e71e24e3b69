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
from compolab.metrics.pairs import correlate_counted, correlate_stored
from compolab.metrics.tally import Tally

# This many permutations share one pass over the message distances.
_PERMUTATIONS_PER_PASS = 50
# Up to this many distinct rows, storing all pairs is faster than counting them.
_SMALL_LANGUAGE = 64
_STORED_PAIRS = 50_000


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
    options = message_distance, meaning_distance, correlation, self_pairs
    return topsims(language, language.permutations(), *options)[0]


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
    ranked = is_ranked(correlation)
    meanings = between_meanings(language, meaning_distance)
    messages = between_messages(language, message_distance).take(language.message_index)
    orders = (order[language.meaning_index] for order in permutations)
    how, rows = (language.counts, self_pairs, ranked), len(language.counts)
    if 1 < rows <= _SMALL_LANGUAGE:
        scores = correlate_counted([meanings.take(next(orders))], [messages], *how)
        while batch := list(islice(orders, _STORED_PAIRS // rows**2)):
            scores += correlate_stored(meanings, np.array(batch), messages, *how)
        return scores
    # Custom distances may all differ, so their counts take as much memory as the pairs.
    custom, scores = meaning_distance != "hamming" or callable(message_distance), []
    while batch := list(islice(orders, 1 if custom else _PERMUTATIONS_PER_PASS)):
        scores += correlate_counted(list(map(meanings.take, batch)), [messages], *how)
    return scores


def is_ranked(correlation: str) -> bool:
    if correlation not in ("spearman", "pearson"):
        raise InputError(f"correlation must be 'spearman' or 'pearson', not {correlation!r}")
    return correlation == "spearman"
