"""Four ways for a language to vary, after Conklin and Smith (2023). 0 is regular, 1 is random.

All start from P(symbol | position, value of an attribute). Positions and attributes that never
vary are left out, because a constant symbol would pass for a perfect name of every value.
"""

from itertools import combinations
from math import log2, nan
from statistics import fmean

import numpy as np

from compolab.metrics.counting import cooccurrence, renumber
from compolab.metrics.inputs import check_count
from compolab.metrics.tally import Tally, metric


@metric
def synonymy(language: Tally, *, vocab_size: int | None = None) -> float:
    """How many symbols name one value, each value at its own best position.

    Entropies are divided by log `vocab_size`, which is by default the number of symbols used.

    >>> synonymy([0, 0, 1, 1], [[1], [2], [3], [3]], vocab_size=4)
    0.25
    """
    bits = [values.min(axis=0).mean() for values in _symbol_entropies(language)]
    return fmean(bits) / _most_bits(language, vocab_size) if bits else nan


@metric
def word_order_freedom(language: Tally, *, vocab_size: int | None = None) -> float:
    """As `synonymy`, but all the values of an attribute must share one best position.

    >>> word_order_freedom([0, 0, 1, 1], [[1, 1], [1, 2], [1, 2], [2, 2]])
    0.5
    """
    bits = [values.mean(axis=1).min() for values in _symbol_entropies(language)]
    return fmean(bits) / _most_bits(language, vocab_size) if bits else nan


@metric
def homonymy(language: Tally) -> float:
    """How many values of an attribute one symbol names, at the attribute's best position.

    >>> homonymy([0, 1, 2, 3], [[7], [7], [8], [8]])
    0.5
    """
    shares = [
        min(_entropies(table.T).mean() for table in tables) / log2(len(tables[0]))
        for tables in _symbol_shares(language)
    ]
    return fmean(shares) if shares else nan


@metric
def entanglement(language: Tally) -> float:
    """How far two attributes are expressed in the same positions.

    >>> grid = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> entanglement(grid, grid), entanglement(grid, [[0], [1], [2], [3]])
    (0.0, 1.0)
    """
    profiles = [values.mean(axis=1) for values in _symbol_entropies(language)]
    overlaps = [
        1 - abs(this - that).max() / most if (most := max(this.max(), that.max())) else 1.0
        for this, that in combinations(profiles, 2)
    ]
    return fmean(overlaps) if overlaps else nan


def _symbol_shares(language: Tally) -> list[list[np.ndarray]]:
    """For each attribute and each position, the (values, symbols) table of P(symbol | value)."""
    concepts, counts = language.concepts, language.counts
    positions = [renumber(symbols)[1] for symbols in language.words.T if np.ptp(symbols)]
    if not positions:
        return []
    tables = [cooccurrence(concepts, symbols[:, None], counts) for symbols in positions]
    tables = [table / table.sum(axis=1, keepdims=True) for table in tables]
    spans = zip(concepts.min(axis=0), concepts.max(axis=0), strict=True)
    return [[table[low : high + 1] for table in tables] for low, high in spans if high > low]


def _symbol_entropies(language: Tally) -> list[np.ndarray]:
    """For each attribute, H(symbol | value) as (positions, values)."""
    return [np.stack(list(map(_entropies, tables))) for tables in _symbol_shares(language)]


def _entropies(weights: np.ndarray) -> np.ndarray:
    """The entropy, in bits, of each row."""
    shares = weights / weights.sum(axis=1, keepdims=True)
    return abs((shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=1))


def _most_bits(language: Tally, vocab_size: int | None) -> float:
    used = len(renumber(language.messages)[0])
    return log2(used if vocab_size is None else check_count("vocab_size", vocab_size, used))
