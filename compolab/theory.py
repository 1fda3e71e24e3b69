"""Exact results from appendices E and F of Kuciński et al., "Catalytic Role of Noise" (2021)."""

from collections.abc import Callable
from math import comb
from typing import Any

import numpy as np

from compolab.errors import InputError
from compolab.metrics.inputs import check_count, read_meanings, read_messages

__all__ = ["expected_topsim", "j1", "j2", "least_j2"]

MAX_MEANINGS = 20_000
MAX_VOCAB_SIZE = 5_000
_SHARE_OF_TIES_BELOW = {"min": 0.0, "average": 0.5, "max": 1.0}


def expected_topsim(
    n_values: int, n_attributes: int = 2, *, ranks: str = "average", self_pairs: bool = True
) -> float:
    """Lemma 1: the mean Hamming topsim over all bijections from nᴷ meanings to nᴷ messages.

    `ranks` gives ties their "min", "average" or "max" rank. As in the paper, and unlike in
    `topsim`, each meaning is by default also paired with itself.

    >>> round(expected_topsim(3), 6)
    0.36
    """
    n, k = check_count("n_values", n_values, 2), check_count("n_attributes", n_attributes, 1)
    if ranks not in _SHARE_OF_TIES_BELOW:
        raise InputError(f"ranks must be 'min', 'average' or 'max', not {ranks!r}")
    if not self_pairs:
        # Two different meanings get two messages whose distance is independent of theirs.
        return 0.0 if k > 1 else float("nan")
    p = np.array([comb(k, d) * (n - 1) ** d / n**k for d in range(k + 1)])
    rank = p.cumsum() - p + _SHARE_OF_TIES_BELOW[ranks] * p
    centred = rank - p @ rank
    # Distance 0 stays 0, and any other becomes an independent draw from the distances above 0.
    covariance = p[0] * centred[0] ** 2 / (1 - p[0])
    return float(covariance / (p @ centred**2))


def j1(
    meanings: Any,
    messages: Any,
    channel: Any,
    f: Callable[[np.ndarray], float] | None = None,
    *,
    vocab_size: int | None = None,
) -> np.ndarray:
    """(N,) J₁ = F(e₁, …, e_K) at each meaning, where eⱼ = P(attribute j is decoded wrongly).

    `channel` is a noise level ε or a (V, V) matrix W[sent, received]. By default
    F(e) = Σ |eⱼ − ε|, where for a matrix ε is the mean chance that a symbol changes.

    >>> square = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> j1(square, [[0, 0], [0, 1], [1, 1], [1, 0]], 0.1).round(6)
    array([0.08, 0.08, 0.08, 0.08])
    """
    attributes, ids, matrix = _read(meanings, messages, channel, vocab_size)
    noise = 1 - matrix.diagonal().mean()
    errors = (
        1 - _arrivals(message, ids, matrix) @ (attributes == meaning)
        for meaning, message in zip(attributes, ids, strict=True)
    )
    return np.array([abs(e - noise).sum() if f is None else f(e) for e in errors], dtype=float)


def j2(
    meanings: Any,
    messages: Any,
    channel: Any,
    h: Callable[[int], float] | None = None,
    *,
    vocab_size: int | None = None,
) -> np.ndarray:
    """(N,) J₂ = E[H(number of attributes decoded wrongly)] at each meaning.

    `channel` is as in `j1`. By default H(d) = d ÷ K, which makes J₂ = ε for a compositional
    language.

    >>> square = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> j2(square, square, 0.1).round(6)
    array([0.1, 0.1, 0.1, 0.1])
    """
    attributes, ids, matrix = _read(meanings, messages, channel, vocab_size)
    cost = _costs(h, attributes.shape[1])
    savings = [
        _arrivals(message, ids, matrix) @ (cost[-1] - cost[(attributes != meaning).sum(axis=1)])
        for meaning, message in zip(attributes, ids, strict=True)
    ]
    # Counting down from H(K) charges it for every received message that means nothing.
    return cost[-1] - np.array(savings)


def least_j2(n_attributes: int, noise: float, h: Callable[[int], float] | None = None) -> float:
    """Theorem 3: E[H(Binomial(K, ε))], the J₂ of a compositional language.

    No bijection does better if H is increasing and ε < (n − 1) ÷ n.

    >>> round(least_j2(2, 0.1, h=lambda wrong: wrong**2), 6)
    0.22
    """
    k, noise = check_count("n_attributes", n_attributes, 1), _check_noise(noise)
    binomial = [comb(k, d) * noise**d * (1 - noise) ** (k - d) for d in range(k + 1)]
    return float(_costs(h, k) @ binomial)


def _arrivals(sent: np.ndarray, messages: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Equation 5: the (N,) chance that the (L,) message arrives as each of (N, L) `messages`."""
    return matrix[sent, messages].prod(axis=1)


def _costs(h: Callable[[int], float] | None, k: int) -> np.ndarray:
    return np.array([d / k if h is None else h(d) for d in range(k + 1)], dtype=float)


def _read(
    meanings: Any, messages: Any, channel: Any, vocab_size: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    attributes, (ids, spoken) = read_meanings(meanings), read_messages(messages, None)
    if not ids.size or len(attributes) != len(ids) or not spoken.all():
        raise InputError("J1 and J2 need one message per meaning, all of one length above 0")
    if len(ids) > MAX_MEANINGS:
        raise InputError(f"J1 and J2 take at most {MAX_MEANINGS:,} meanings, not {len(ids):,}")
    for name, rows in (("meaning", attributes), ("message", ids)):
        if len(np.unique(rows, axis=0)) < len(rows):
            raise InputError(f"J1 and J2 need a one-to-one language, but a {name} occurs twice")
    if np.ndim(channel) == 0:
        symbols, ids = np.unique(ids, return_inverse=True)
        size = len(symbols) if vocab_size is None else vocab_size
        matrix = _uniform_noise(channel, check_count("vocab_size", size, max(2, len(symbols))))
    else:
        matrix = _check_matrix(channel, ids, vocab_size)
    # Column-major, because products and sums run along each short row.
    return np.asfortranarray(attributes), np.asfortranarray(ids), matrix


def _uniform_noise(noise: Any, vocab_size: int) -> np.ndarray:
    if vocab_size > MAX_VOCAB_SIZE:
        raise InputError(f"J1 and J2 take at most {MAX_VOCAB_SIZE:,} symbols, not {vocab_size:,}")
    noise = _check_noise(noise)
    return np.where(np.eye(vocab_size, dtype=bool), 1 - noise, noise / (vocab_size - 1))


def _check_noise(noise: Any) -> float:
    if not hasattr(noise, "__float__") or not 0 <= noise <= 1:
        raise InputError(f"the noise must be a number from 0 to 1, not {noise!r}")
    return float(noise)


def _check_matrix(channel: Any, ids: np.ndarray, vocab_size: int | None) -> np.ndarray:
    matrix = np.array(channel.tolist() if hasattr(channel, "tolist") else channel, dtype=float)
    size = len(matrix) if vocab_size is None else vocab_size
    if matrix.shape != (size, size) or (matrix < 0).any() or not np.allclose(matrix.sum(1), 1):
        raise InputError(
            f"the channel must be a ({size}, {size}) matrix W[sent, received] of probabilities "
            "whose rows sum to 1"
        )
    if ids.min() < 0 or ids.max() >= size:
        raise InputError(f"the channel covers symbols 0 to {size - 1}, but messages use others")
    return matrix
