"""Topsim's fast forms. Both correlate two distances over all pairs of R rows.

Row r occurs `counts[r]` times, and with `self_pairs` it is also paired with itself. `ranked` gives
Spearman's correlation in place of Pearson's.
"""

from collections.abc import Iterator, Sequence
from math import nan, sqrt

import numpy as np

from compolab.metrics.counting import tally
from compolab.metrics.distances import Distance

# Blocks this small stay in the processor's cache, and repeat little work on the diagonal.
_BLOCK_ROWS = 64

Counted = tuple[np.ndarray, np.ndarray]
"""Keys that each stand for two distances, and the number of ordered pairs of rows with each."""


def correlate_counted(
    xs: Sequence[Distance],
    ys: Sequence[Distance],
    counts: np.ndarray,
    self_pairs: bool,
    ranked: bool,
) -> list[float]:
    """Each x with each y, by counting the pairs that have each combination of distances.

    Each distance is computed once, for a block of rows against itself and all later rows.
    """
    found: dict[tuple[Distance, Distance], list[Counted]] = {(x, y): [] for x in xs for y in ys}
    repeated = bool((counts != 1).any())
    for start in range(0, len(counts), _BLOCK_ROWS):
        block, onward = slice(start, start + _BLOCK_ROWS), slice(start, None)
        weights = np.outer(counts[block], counts[onward]) if repeated else None
        y_codes = {y: y.compare(y.items[block], y.items[onward]) for y in ys}
        for x in xs:
            x_codes = x.compare(x.items[block], x.items[onward])
            for y, codes in y_codes.items():
                cells = len(x.levels) * len(y.levels)
                dtype = np.min_scalar_type(cells) if cells < 2**16 else np.dtype(np.int64)
                keys = x_codes.astype(dtype) * len(y.levels) + codes.astype(dtype, copy=False)
                found[x, y] += _count_block(keys, weights, None if self_pairs else counts[block])
    return [_correlation(x, y, counted, ranked) for (x, y), counted in found.items()]


def _count_block(
    keys: np.ndarray, weights: np.ndarray | None, selves: np.ndarray | None
) -> Iterator[Counted]:
    """Count (B, Q) keys, whose first B columns are the block itself. `selves` are subtracted."""
    # A pair with a later row stands for both its orders. The square already holds both.
    for part, times in ((np.s_[:], 2), (np.s_[:, : len(keys)], -1)):
        distinct, totals = tally(
            keys[part].ravel(), weights if weights is None else weights[part].ravel()
        )
        yield distinct, times * totals
    if selves is not None:
        distinct, totals = tally(keys.diagonal(), selves)
        yield distinct, -totals


def _correlation(x: Distance, y: Distance, counted: list[Counted], ranked: bool) -> float:
    if not counted:
        return nan
    keys, count = tally(*map(np.concatenate, zip(*counted, strict=True)))
    x_codes, y_codes = np.divmod(keys.astype(np.int64), len(y.levels))
    a, b = x.levels[x_codes], y.levels[y_codes]
    if not len(count) or np.ptp(a) == 0 or np.ptp(b) == 0:
        return nan
    if ranked:
        a, b = (ranks(np.unique(each, return_inverse=True)[1], count) for each in (a, b))
    weight = count / count.sum()
    a, b = a - weight @ a, b - weight @ b
    return float(min(1, max(-1, weight @ (a * b) / sqrt((weight @ (a * a)) * (weight @ (b * b))))))


def correlate_stored(
    x: Distance, rows: np.ndarray, y: Distance, counts: np.ndarray, self_pairs: bool, ranked: bool
) -> list[float]:
    """y with x in each of B orders at once, by storing all pairs. (B, R) `rows` index x's items."""
    weights = np.outer(counts, counts) - (0 if self_pairs else np.diag(counts))
    first, second = weights.nonzero()
    weights = weights[first, second] / weights.sum()

    def centred(distance: Distance, index: np.ndarray) -> np.ndarray:
        levels, codes = np.unique(distance.table(), return_inverse=True)
        codes = codes[index[:, first], index[:, second]]
        if ranked:  # Each order's ranks follow those of the order before it.
            values = ranks(codes + len(levels) * np.arange(len(index))[:, None], weights)
        else:
            values = levels[codes].astype(float)
        values[np.ptp(values, axis=1) == 0] = nan
        return values - (values @ weights)[:, None]

    xs, [ys] = centred(x, rows), centred(y, np.arange(len(counts))[None])
    scale = np.sqrt((xs * xs) @ weights * ((ys * ys) @ weights))
    return (xs @ (ys * weights) / scale).clip(-1, 1).tolist()


def ranks(codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Average ranks: equal codes share the middle of the places that they fill."""
    tied = np.bincount(codes.ravel(), np.broadcast_to(weights, codes.shape).ravel())
    return (tied.cumsum() - tied / 2)[codes]
