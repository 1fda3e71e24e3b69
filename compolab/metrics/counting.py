"""Counting integer keys: by table where their range is small, by sorting where it isn't."""

import numpy as np

from compolab.errors import InputError

MAX_TABLE_CELLS = 25_000_000


def _fits_table(size: int, keys: np.ndarray) -> bool:
    return size <= 4 * keys.size + 1024


def renumber(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in ascending order, and the index of each key among them."""
    if keys.size and keys.min() >= 0 and _fits_table(int(keys.max()), keys):
        used = np.bincount(keys.ravel()) > 0
        return used.nonzero()[0], (used.cumsum() - 1)[keys]
    return np.unique(keys, return_inverse=True)


def tally(keys: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The distinct non-negative keys with a total weight other than 0, and those totals."""
    if _fits_table(int(keys.max(initial=0)), keys):
        many_bytes = weights is None and keys.dtype == np.uint8 and len(keys) > 16_384
        totals = _count_bytes(keys) if many_bytes else np.bincount(keys, weights)
        distinct = totals.nonzero()[0]
        return distinct, totals[distinct]
    distinct, index = np.unique(keys, return_inverse=True)
    totals = np.bincount(index, weights)
    return distinct[totals != 0], totals[totals != 0]


def _count_bytes(keys: np.ndarray) -> np.ndarray:
    """`np.bincount` in half the time, by reading two bytes as one key. Topsim's inner loop."""
    even, size = len(keys) // 2 * 2, int(keys.max()) + 1
    twos = np.ascontiguousarray(keys[:even]).view(np.uint16)
    table = np.bincount(twos, minlength=size * 256).reshape(size, 256)[:, :size]
    return table.sum(axis=0) + table.sum(axis=1) + np.bincount(keys[even:], minlength=size)


def distinct_rows(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of (N, K) small non-negative codes, sorted, and each row's (N,) index."""
    radix = int(codes.max(initial=0)) + 1
    keys, size = np.zeros(len(codes), dtype=np.int64), 1
    for column in codes.T:
        if size * radix >= 2**63:
            keys, size = renumber(keys)[1], len(codes)
        keys, size = keys * radix + column, size * radix
    distinct, index = renumber(keys)
    example = np.empty(len(distinct), dtype=np.int64)
    example[index] = np.arange(len(codes))
    return codes[example], index


def cooccurrence(left: np.ndarray, right: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How often each code of (R, A) `left` shares a row with each code of (R, L) `right`."""
    height, width = int(left.max(initial=0)) + 1, int(right.max(initial=0)) + 1
    if height * width > MAX_TABLE_CELLS:
        raise InputError(
            f"this metric needs a table of {height:,} × {width:,} values and symbols, past the "
            f"limit of {MAX_TABLE_CELLS:,} cells: is one attribute an identifier?"
        )
    weights = np.repeat(counts, right.shape[1])
    table = np.zeros(height * width)
    for column in left.T:
        table += np.bincount((column[:, None] * width + right).ravel(), weights, len(table))
    return table.reshape(height, width)
