"""Entropy and mutual information of whole messages and whole meanings, in bits."""

from math import nan
from typing import Any

import numpy as np

from compolab.metrics.counting import tally
from compolab.metrics.tally import Tally, metric


def message_entropy(messages: Any, eos: int | None = None) -> float:
    """H(message), in bits.

    >>> message_entropy([[1, 0, 4], [1, 0, 5], [2, 2, 0], [2, 2, 0]], eos=0)
    1.0
    """
    return message_entropy_of(Tally.of_messages(messages, eos))


@metric
def mutual_information(language: Tally) -> float:
    """I(meaning; message), in bits.

    >>> mutual_information([0, 1, 2, 3], [7, 7, 8, 8])
    1.0
    """
    return _information(language)


@metric
def adjusted_mutual_information(language: Tally) -> float:
    """(I − E[I]) ÷ (mean of the two entropies − E[I]), with E over shuffles of rows: at most 1.

    >>> adjusted_mutual_information([0, 0, 1, 1], [7, 7, 8, 8])
    1.0
    """
    sizes = {len(language.meanings), len(language.messages)}
    if sizes in ({1}, {language.counts.sum()}):
        return nan  # Every shuffle gives the same I, so the ratio is 0 ÷ 0.
    expected = _expected_information(
        np.bincount(language.meaning_index, language.counts),
        np.bincount(language.message_index, language.counts),
    )
    best = _summed_entropies(language) / 2
    return min((_information(language) - expected) / (best - expected), 1.0)


def entropy(keys: np.ndarray, counts: np.ndarray) -> float:
    """The entropy, in bits, of (R,) keys that occur (R,) `counts` times."""
    totals = tally(keys, counts)[1]
    if not len(totals):
        return nan
    shares = totals / totals.sum()
    return abs(float(shares @ np.log2(shares)))


def message_entropy_of(language: Tally) -> float:
    return entropy(language.message_index, language.counts)


def _information(language: Tally) -> float:
    joint = entropy(np.arange(len(language.counts)), language.counts)
    return max(_summed_entropies(language) - joint, 0.0)


def _summed_entropies(language: Tally) -> float:
    return entropy(language.meaning_index, language.counts) + message_entropy_of(language)


def _expected_information(row_sums: np.ndarray, column_sums: np.ndarray) -> float:
    """E[I] over tables with these margins, where each cell's count is hypergeometric."""
    from scipy.special import gammaln

    def log_choose(n: Any, k: Any) -> np.ndarray:
        return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)

    total, expected = row_sums.sum(), 0.0
    columns = list(zip(*np.unique(column_sums, return_counts=True), strict=True))
    for a, rows_alike in zip(*np.unique(row_sums, return_counts=True), strict=True):
        for b, columns_alike in columns:
            n = np.arange(max(1, a + b - total), min(a, b) + 1)
            chance = np.exp(log_choose(a, n) + log_choose(total - a, b - n) - log_choose(total, b))
            bits = n / total * np.log2(total * n / (a * b))
            expected += rows_alike * columns_alike * (chance @ bits)
    return float(expected)
