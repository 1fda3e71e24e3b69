"""Entropy and mutual information of whole messages and whole meanings, in bits."""

from math import nan
from typing import Any

import numpy as np

from compolab.metrics.counting import tally
from compolab.metrics.tally import Tally, message_metric, metric


@message_metric
def message_entropy(language: Tally) -> float:
    """H(message), in bits.

    >>> message_entropy([[1, 0, 4], [1, 0, 5], [2, 2, 0], [2, 2, 0]], eos=0)
    1.0
    """
    return entropy(language.message_index, language.counts)


@metric
def mutual_information(language: Tally) -> float:
    """I(meaning; message), in bits.

    >>> mutual_information([0, 1, 2, 3], [7, 7, 8, 8])
    1.0
    """
    return _information(language)[0]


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
    information, best = _information(language)
    return min((information - expected) / (best - expected), 1.0)


def entropy(keys: np.ndarray, counts: np.ndarray) -> float:
    """The entropy, in bits, of (R,) keys that occur (R,) `counts` times."""
    totals = tally(keys, counts)[1]
    if not len(totals):
        return nan
    shares = totals / totals.sum()
    return abs(float(shares @ np.log2(shares)))


def _information(language: Tally) -> tuple[float, float]:
    """I(meaning; message), and the mean of the two entropies."""
    keys = language.meaning_index, language.message_index, np.arange(len(language.counts))
    meanings, messages, joint = (entropy(each, language.counts) for each in keys)
    return max(meanings + messages - joint, 0.0), (meanings + messages) / 2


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
