"""Metrics that tie symbols to concepts. A concept is one value of one attribute."""

from collections import Counter
from itertools import permutations
from math import nan

import numpy as np

from compolab.metrics.counting import cooccurrence, renumber
from compolab.metrics.tally import END, Tally, metric


def textbook_conflict_count(meanings: np.ndarray, messages: np.ndarray) -> int:
    """The definition, for (N, A) meanings and (N, A) messages. It tries all A! assignments."""

    def conflicts(symbols: np.ndarray, values: np.ndarray) -> int:
        named = [Counter(values[symbols == symbol]) for symbol in set(symbols)]
        return sum(counts.total() - max(counts.values()) for counts in named)

    return min(sum(map(conflicts, messages.T, order)) for order in permutations(meanings.T))


@metric
def conflict_count(language: Tally) -> float:
    """How often a symbol stands for another value than its usual one. Lower is better.

    Positions are assigned to attributes one to one, in the best way. NaN unless the longest
    message has one symbol per attribute.

    >>> conflict_count([[0, 0], [0, 1], [1, 0], [1, 1]], [[1, 1], [1, 2], [2, 1], [2, 1]])
    1.0
    """
    concepts, words, counts = language.concepts, language.words, language.counts
    if concepts.shape != words.shape:
        return nan

    def agreements(position: np.ndarray, attribute: np.ndarray) -> float:
        return cooccurrence(position[:, None], attribute[:, None], counts).max(axis=1).sum()

    agreed = np.array([[agreements(p, a) for a in concepts.T] for p in words.T])
    return float(counts.sum() * len(agreed) - _best_matching(agreed))


@metric
def context_independence(language: Tally) -> float:
    """The mean over concepts c of p(s | c) p(c | s), where s is the commonest symbol for c.

    >>> context_independence([[0, 0], [0, 1], [1, 0], [1, 1]], [[5, 7], [5, 8], [6, 7], [6, 8]])
    0.25
    """
    table = _concepts_by_symbols(language)
    if not table.size:
        return nan
    symbol, together = table.argmax(axis=1), table.max(axis=1)
    # With the clip, a concept whose messages are all empty scores 0.
    p_symbol_given_concept = together / table.sum(axis=1).clip(min=1)
    p_concept_given_symbol = together / table.sum(axis=0)[symbol]
    return float(np.mean(p_symbol_given_concept * p_concept_given_symbol))


@metric
def concept_best_matching(language: Tally) -> float:
    """The share of symbols that the best one-to-one dictionary of concepts explains, 0 to 1.

    >>> concept_best_matching([[0, 0], [0, 1], [1, 0], [1, 1]], [[5, 7], [8, 5], [7, 6], [6, 8]])
    1.0
    """
    if not len(language.counts):
        return nan
    lengths = language.lengths[language.message_index]
    most = language.counts @ lengths.clip(min=language.meanings.shape[1])
    return float(_best_matching(_concepts_by_symbols(language)) / most)


@metric
def tree_reconstruction_error(language: Tally) -> float:
    """The least squared error per one-hot message of a sum of concept embeddings. Lower is better.

    >>> exclusive_or = [0, 1, 1, 0]
    >>> round(tree_reconstruction_error([[0, 0], [0, 1], [1, 0], [1, 1]], exclusive_or), 6)
    0.5
    """
    # ‖Y‖² − ‖projection of Y onto X‖² per row, for one-hot concepts X and messages Y.
    concepts, words, counts = language.concepts, language.words, language.counts
    if not words.size:
        return nan
    length = words.shape[1]
    placed_symbols = renumber(words * length + np.arange(length))[1]
    xx = cooccurrence(concepts, concepts, counts)
    xy = cooccurrence(concepts, placed_symbols, counts)
    # X never has full rank: every attribute's one-hots sum to 1.
    embeddings = np.linalg.pinv(xx, rtol=1e-11, hermitian=True) @ xy
    error = length - np.vdot(embeddings, xy) / counts.sum()
    return float(error) if error > 1e-10 else 0.0


def _concepts_by_symbols(language: Tally) -> np.ndarray:
    """(C, V): how often each symbol occurs, at any position, in the messages for each concept."""
    return cooccurrence(language.concepts, language.words, language.counts)[:, END + 1 :]


def _best_matching(weights: np.ndarray) -> float:
    from scipy.optimize import linear_sum_assignment

    return weights[linear_sum_assignment(weights, maximize=True)].sum()
