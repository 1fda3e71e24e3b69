"""Metrics for continuous meanings: a vector of numbers for each object, and no attributes."""

from math import nan
from typing import Any

import numpy as np

from compolab.errors import InputError
from compolab.metrics.distances import DistanceFunction, between_messages
from compolab.metrics.inputs import as_array, check_count
from compolab.metrics.tally import Tally, orders
from compolab.metrics.topographic import is_ranked

EMBEDDING_TOPSIM = "embedding_topsim"
MAX_ROWS = 1000
"""Continuous distances have no ties to count, so all pairs of these rows are stored and sorted."""


def read_embeddings(embeddings: Any, name: str = "the embeddings") -> np.ndarray:
    """(N, D) float32, all finite."""
    array = as_array(embeddings)
    if array is None or array.ndim != 2 or not array.size or array.dtype.kind not in "biuf":
        found = "ragged" if array is None else f"{array.dtype} of shape {array.shape}"
        raise InputError(f"{name} must be numbers of shape (objects, features), but are {found}")
    with np.errstate(over="ignore", invalid="ignore"):
        array = np.ascontiguousarray(array, np.float32)
        bad = np.flatnonzero(~np.isfinite(array.sum(axis=1, dtype=np.float64)))
    if len(bad):
        raise InputError(
            f"{name} hold NaN or infinity in {len(bad):,} of {len(array):,} rows, first at index "
            f"{bad[0]}: leave those rows out"
        )
    return array


def embedding_topsim(
    embeddings: Any,
    messages: Any,
    message_distance: str | DistanceFunction = "edit",
    eos: int | None = None,
    *,
    correlation: str = "spearman",
    max_rows: int = MAX_ROWS,
    seed: int = 0,
) -> float:
    """Topsim with the cosine distance between (N, D) embeddings as the meanings' distance.

    Of more than `max_rows` rows, `seed` draws that many. A row of zeros is at distance 1 from all.

    >>> round(embedding_topsim([[1, 0], [1, 0.1], [0, 1]], [[5, 5], [5, 5], [6, 7]]), 3)
    0.866
    """
    options = message_distance, correlation, max_rows
    return embedding_topsims(embeddings, messages, eos, 0, seed, *options)[0]


def embedding_topsims(
    embeddings: Any,
    messages: Any,
    eos: int | None,
    permutations: int,
    seed: int,
    message_distance: str | DistanceFunction,
    correlation: str,
    max_rows: int = MAX_ROWS,
) -> list[float]:
    """The language's own score, and then its scores under random permutations of the rows."""
    from scipy.spatial.distance import squareform
    from scipy.stats import rankdata

    vectors, language = read_embeddings(embeddings), Tally.of_messages(messages, eos)
    if len(vectors) != (count := len(language.counts)):
        raise InputError(f"{len(vectors)} embeddings but {count} messages: pass one per row")
    rows = np.random.default_rng(seed).permutation(count)[: check_count("max_rows", max_rows, 2)]
    distance = between_messages(language, message_distance).take(language.message_index[rows])
    units = vectors[rows].astype(float)
    units /= np.linalg.norm(units, axis=1, keepdims=True).clip(min=1e-300)
    ranked, sides = is_ranked(correlation), []
    # Rounding error must not split the ties between equal embeddings.
    for table in ((1 - units @ units.T).round(12), distance.table()):
        pairs = squareform(table, checks=False)
        if not len(pairs) or np.ptp(pairs) == 0:
            return [nan]
        pairs = rankdata(pairs) if ranked else pairs
        centred = pairs - pairs.mean()
        sides.append(squareform(centred / np.linalg.norm(centred)))
    (x, y), shuffles = sides, orders(len(rows), permutations, seed)
    return [float(np.clip(np.vdot(x[order][:, order], y) / 2, -1, 1)) for order in shuffles]
