"""Topographic similarity: do similar meanings get similar messages?"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from compolab.errors import InputError
from compolab.metrics.distances import DistanceFunction, between_meanings, between_messages
from compolab.metrics.inputs import check_count
from compolab.metrics.language import Language
from compolab.metrics.pairs import PairCounts, count_pairs

_CORRELATIONS = {"spearman": PairCounts.spearman, "pearson": PairCounts.pearson}
# So many permutations share one pass over the message distances.
_PERMUTATIONS_PER_PASS = 50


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

    `message_distance` is "edit", "normalized_edit" or "hamming". Either distance may be a
    symmetric function of two integer arrays. `correlation` is "spearman" or "pearson".
    `self_pairs` takes all N² ordered pairs. The result is exact unless `max_rows` asks for a
    sample, which `seed` draws.

    >>> topsim([[0, 0], [0, 1], [1, 0], [1, 1]], [[5, 7], [5, 8], [6, 7], [6, 8]])
    1.0
    """
    language = sampled(Language.read(meanings, messages, eos), max_rows, seed)
    unchanged = iter([np.arange(len(language.meanings))])
    return topsims(
        language, unchanged, message_distance, meaning_distance, correlation, self_pairs
    )[0]


def sampled(language: Language, max_rows: int | None, seed: int) -> Language:
    if max_rows is None:
        return language
    return language.sample(check_count("max_rows", max_rows, 2), check_count("seed", seed, 0))


def topsims(
    language: Language,
    permutations: Iterator[np.ndarray],
    message_distance: str | DistanceFunction = "edit",
    meaning_distance: str | DistanceFunction = "hamming",
    correlation: str = "spearman",
    self_pairs: bool = False,
) -> list[float]:
    """The topsim of the language under each (M,) permutation of its distinct meanings."""
    if correlation not in _CORRELATIONS:
        raise InputError(f"correlation must be 'spearman' or 'pearson', not {correlation!r}")
    meanings = between_meanings(language, meaning_distance)
    messages = between_messages(language, message_distance).take(language.message_index)
    # A function's distances can all differ, and then its counts are as large as the pairs.
    custom = callable(meaning_distance) or callable(message_distance)
    scores: list[float] = []
    while batch := list(islice(permutations, 1 if custom else _PERMUTATIONS_PER_PASS)):
        relabelled = [meanings.take(order[language.meaning_index]) for order in batch]
        pairs = count_pairs(relabelled, [messages], language.counts, self_pairs)
        scores += map(_CORRELATIONS[correlation], pairs)
    return scores
