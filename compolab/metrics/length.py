"""How long messages are, and whether frequent meanings get the short ones."""

from collections.abc import Iterator
from math import nan

import numpy as np

from compolab.metrics.information import entropy
from compolab.metrics.tally import Tally, message_metric, metric


@message_metric
def mean_length(language: Tally) -> float:
    """The mean number of symbols before a message's end.

    >>> mean_length([[1, 0, 4], [2, 2, 0]], eos=0)
    1.5
    """
    lengths, counts = language.lengths[language.message_index], language.counts
    return float(counts @ lengths / counts.sum()) if len(counts) else nan


@message_metric
def length_entropy(language: Tally) -> float:
    """H(length), in bits.

    >>> length_entropy([[1], [2], [1, 1], [1, 2]])
    1.0
    """
    return entropy(language.lengths[language.message_index], language.counts)


@metric
def relative_length(language: Tally) -> float:
    """Mean length ÷ what it would be with the messages shuffled among the meanings.

    It is below 1 when frequent meanings have short messages: Zipf's law of abbreviation.

    >>> relative_length([0, 0, 0, 1], [[5], [5], [5], [6, 7, 8]])
    0.75
    """
    return relative_lengths(language, language.permutations())[0]


def relative_lengths(language: Tally, permutations: Iterator[np.ndarray]) -> list[float]:
    """The score under each permutation, in which a meaning keeps its own frequency."""
    if not language.lengths.any():
        return [nan]
    index, counts = language.meaning_index, language.counts
    frequency = np.bincount(index, counts)
    length = np.bincount(index, counts * language.lengths[language.message_index]) / frequency
    shuffled = length.mean() * counts.sum()
    return [float(frequency[order] @ length / shuffled) for order in permutations]
