"""Which attributes can be read from the messages."""

from math import nan
from typing import Any

import numpy as np

from compolab.metrics.tally import Tally

MAX_ROWS = 2000
RIDGE = 1.0


def probe_accuracies(meanings: Any, messages: Any, eos: int | None = None) -> list[float]:
    """For each attribute, how often a linear classifier reads its value from the message.

    It is a ridge regression from the one-hot symbols to the one-hot value. Each row is predicted
    from all the other rows, so a language with a message for each object gains nothing by that.
    Of more than `MAX_ROWS` rows, a fixed sample is used.

    >>> meanings = [[a, b] for a in range(2) for b in range(2)] * 5
    >>> probe_accuracies(meanings, [[a] for a, _ in meanings])[0]
    1.0
    """
    language = Tally.read(meanings, messages, eos).sample(MAX_ROWS, seed=0)
    rows = np.repeat(np.arange(len(language.counts)), language.counts.astype(int))
    attributes = language.meanings[language.meaning_index[rows]].T
    if len(rows) < 2:
        return [nan] * len(attributes)
    symbols = np.hstack([np.ones((len(rows), 1)), *map(_one_hots, language.words[rows].T)])
    basis, sizes, _ = np.linalg.svd(symbols, full_matrices=False)
    # The fitted values are H y, with H = basis basisᵀ. Without row i, its prediction is
    # ((H y)_i − H_ii y_i) / (1 − H_ii), and that divisor doesn't change which value is highest.
    basis *= sizes / np.sqrt(sizes**2 + RIDGE)
    leverage = (basis**2).sum(axis=1, keepdims=True)
    accuracies = []
    for values in map(_one_hots, attributes):
        predicted = basis @ (basis.T @ values) - leverage * values
        accuracies.append(float((predicted.argmax(axis=1) == values.argmax(axis=1)).mean()))
    return accuracies


def _one_hots(column: np.ndarray) -> np.ndarray:
    return (column[:, None] == np.unique(column)).astype(float)
