"""Metrics that tie symbols to concepts. A concept is one value of one attribute."""

from math import nan
from typing import Any

import numpy as np

from compolab.metrics.counting import cooccurrence, renumber
from compolab.metrics.tally import END, Tally


def conflict_count(meanings: Any, messages: Any, eos: int | None = None) -> float:
    """How often a symbol stands for another value than its usual one. Lower is better.

    Positions are assigned to attributes one to one, in the best way. NaN unless the longest
    message has one symbol per attribute.

    >>> conflict_count([[0, 0], [0, 1], [1, 0], [1, 1]], [[1, 1], [1, 2], [2, 1], [2, 1]])
    1.0
    """
    return conflict_count_of(Tally.read(meanings, messages, eos))


def context_independence(meanings: Any, messages: Any, eos: int | None = None) -> float:
    """The mean over concepts c of p(s | c) p(c | s), where s is the commonest symbol for c.

    >>> context_independence([[0, 0], [0, 1], [1, 0], [1, 1]], [[5, 7], [5, 8], [6, 7], [6, 8]])
    0.25
    """
    return context_independence_of(Tally.read(meanings, messages, eos))


def concept_best_matching(meanings: Any, messages: Any, eos: int | None = None) -> float:
    """The share of symbols that the best one-to-one dictionary of concepts explains, 0 to 1.

    >>> concept_best_matching([[0, 0], [0, 1], [1, 0], [1, 1]], [[5, 7], [8, 5], [7, 6], [6, 8]])
    1.0
    """
    return concept_best_matching_of(Tally.read(meanings, messages, eos))


def tree_reconstruction_error(meanings: Any, messages: Any, eos: int | None = None) -> float:
    """The least squared error per one-hot message of a sum of concept embeddings. Lower is better.

    >>> exclusive_or = [0, 1, 1, 0]
    >>> round(tree_reconstruction_error([[0, 0], [0, 1], [1, 0], [1, 1]], exclusive_or), 6)
    0.5
    """
    return tree_reconstruction_error_of(Tally.read(meanings, messages, eos))


def conflict_count_of(language: Tally) -> float:
    concepts, words, counts = language.concepts, language.words, language.counts
    if concepts.shape != words.shape:
        return nan

    def agreements(position: np.ndarray, attribute: np.ndarray) -> float:
        return cooccurrence(position[:, None], attribute[:, None], counts).max(axis=1).sum()

    agreed = np.array([[agreements(p, a) for a in concepts.T] for p in words.T])
    return float(counts.sum() * len(agreed) - _best_matching(agreed))


def context_independence_of(language: Tally) -> float:
    table = _concepts_by_symbols(language)
    if not table.size:
        return nan
    symbol = table.argmax(axis=1)
    # A concept whose messages are all empty scores 0.
    margins = (table.sum(axis=1) * table.sum(axis=0)[symbol]).clip(min=1)
    return float(np.mean(table.max(axis=1) ** 2 / margins))


def concept_best_matching_of(language: Tally) -> float:
    if not len(language.counts):
        return nan
    lengths = language.lengths[language.message_index]
    most = language.counts @ lengths.clip(min=language.meanings.shape[1])
    return float(_best_matching(_concepts_by_symbols(language)) / most)


def tree_reconstruction_error_of(language: Tally) -> float:
    """‖Y‖² − ‖projection of Y onto X‖² per row, for one-hot concepts X and messages Y."""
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
