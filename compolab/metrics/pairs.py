"""Topsim's fast form: count the pairs of rows by their two distances, and correlate the counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan, sqrt

import numpy as np

from compolab.metrics.counting import tally
from compolab.metrics.distances import Distance

# Blocks this small stay in the processor's cache, and repeat little work on the diagonal.
_BLOCK_ROWS = 64


@dataclass(frozen=True, eq=False)
class PairCounts:
    """`count[k]` ordered pairs of rows lie `x[k]` apart in meaning and `y[k]` in message."""

    x: np.ndarray
    y: np.ndarray
    count: np.ndarray

    def pearson(self) -> float:
        if not len(self.count) or np.ptp(self.x) == 0 or np.ptp(self.y) == 0:
            return nan
        weight = self.count / self.count.sum()
        x, y = self.x - weight @ self.x, self.y - weight @ self.y
        correlation = weight @ (x * y) / sqrt((weight @ (x * x)) * (weight @ (y * y)))
        return float(min(1, max(-1, correlation)))

    def spearman(self) -> float:
        return PairCounts(self._ranks(self.x), self._ranks(self.y), self.count).pearson()

    def _ranks(self, distances: np.ndarray) -> np.ndarray:
        """Average ranks: tied pairs share the middle of the places that they fill."""
        level = np.unique(distances, return_inverse=True)[1]
        tied = np.bincount(level, self.count)
        return (tied.cumsum() - tied / 2)[level]


def count_pairs(
    xs: Sequence[Distance], ys: Sequence[Distance], counts: np.ndarray, self_pairs: bool
) -> list[PairCounts]:
    """The counts for each x with each y, all over the same R rows, which occur `counts` times.

    Each distance is computed once, for a block of rows against itself and all later rows.
    """
    counters = [[_PairCounter(x, y) for y in ys] for x in xs]
    repeated = bool((counts != 1).any())
    for start in range(0, len(counts), _BLOCK_ROWS):
        block, onward = slice(start, start + _BLOCK_ROWS), slice(start, None)
        weights = np.outer(counts[block], counts[onward]) if repeated else None
        y_codes = [y.compare(y.items[block], y.items[onward]) for y in ys]
        for x, row in zip(xs, counters, strict=True):
            x_codes = x.compare(x.items[block], x.items[onward])
            for codes, one in zip(y_codes, row, strict=True):
                one.add(x_codes, codes, weights, None if self_pairs else counts[block])
    return [one.total() for row in counters for one in row]


def correlate_all(
    x: Distance, rows: np.ndarray, y: Distance, counts: np.ndarray, self_pairs: bool, ranked: bool
) -> list[float]:
    """The correlation of y with x for each of B orders at once. (B, R) `rows` index x's items."""
    weights = np.outer(counts, counts) - (0 if self_pairs else np.diag(counts))
    first, second = weights.nonzero()
    weights = weights[first, second] / weights.sum()

    def centred(distance: Distance, index: np.ndarray) -> np.ndarray:
        table = distance.levels[distance.compare(distance.items, distance.items)]
        levels, codes = np.unique(table, return_inverse=True)
        codes = codes.reshape(table.shape)[index[:, first], index[:, second]]
        if ranked:
            codes += len(levels) * np.arange(len(index))[:, None]
            tied = np.bincount(codes.ravel(), np.tile(weights, len(index)))
            levels = tied.cumsum() - tied / 2
        values = levels[codes].astype(float)
        values[np.ptp(values, axis=1) == 0] = nan
        return values - (values @ weights)[:, None]

    xs, [ys] = centred(x, rows), centred(y, np.arange(len(counts))[None])
    scale = np.sqrt((xs * xs) @ weights * ((ys * ys) @ weights))
    return (xs @ (ys * weights) / scale).clip(-1, 1).tolist()


class _PairCounter:
    def __init__(self, x: Distance, y: Distance) -> None:
        self.x_levels, self.y_levels = x.levels, y.levels
        cells = len(x.levels) * len(y.levels)
        self.dtype = np.min_scalar_type(cells) if cells < 2**16 else np.dtype(np.int64)
        self.keys = [np.zeros(0, dtype=np.int64)]
        self.counts = [np.zeros(0)]

    def add(
        self, x: np.ndarray, y: np.ndarray, weights: np.ndarray | None, selves: np.ndarray | None
    ) -> None:
        """Count (B, Q) codes. The first B columns are the block itself. `selves` are subtracted."""
        keys = x.astype(self.dtype) * len(self.y_levels) + y.astype(self.dtype, copy=False)
        # A pair with a later row stands for both its orders. The square already holds both.
        square = np.s_[:, : len(keys)]
        self._add(keys, weights, 2)
        self._add(keys[square], None if weights is None else weights[square], -1)
        if selves is not None:
            self._add(keys.diagonal(), selves, -1)

    def _add(self, keys: np.ndarray, weights: np.ndarray | None, times: int) -> None:
        distinct, totals = tally(keys.ravel(), None if weights is None else weights.ravel())
        self.keys.append(distinct)
        self.counts.append(times * totals)

    def total(self) -> PairCounts:
        keys, count = tally(np.concatenate(self.keys), np.concatenate(self.counts))
        x, y = np.divmod(keys, len(self.y_levels))
        return PairCounts(self.x_levels[x], self.y_levels[y], count)
