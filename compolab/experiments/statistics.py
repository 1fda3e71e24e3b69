"""Estimates over seeds, with 95% intervals. NaN marks an undefined value, and is left out."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

RESAMPLES = 4000
TAILS = (0.025, 0.975)
# Of the sorted resamples. Reading between them is `np.quantile` at a fraction of its cost.
_QUANTILES = np.linspace(0, 1, RESAMPLES)


class Estimate(NamedTuple):
    """A value from `n` runs. What there are too few runs for is NaN."""

    value: float
    low: float = math.nan
    high: float = math.nan
    n: int = 0


def mean_interval(values: ArrayLike) -> Estimate:
    """The mean of (N,) values and its percentile bootstrap interval, whatever their order."""
    values = np.asarray(values, dtype=float)
    values = np.sort(values[~np.isnan(values)])
    n = len(values)
    if n < 2:
        return Estimate(float(values[0]) if n else math.nan, n=n)
    # Counting from the least value keeps the interval of equal values free of rounding.
    offsets = values - values[0]
    means = np.sort(_resample_counts(n) @ offsets / n)
    low, high = values[0] + np.interp(TAILS, _QUANTILES, means)
    return Estimate(float(values[0] + offsets.mean()), float(low), float(high), n)


def mean_intervals(samples: np.ndarray) -> np.ndarray:
    """`mean_interval` of each row, to the precision of a figure: (T, N) -> (T, 3)."""
    n = samples.shape[1]
    if n < 2 or np.isnan(samples).any():
        return np.array([mean_interval(values)[:3] for values in samples])
    least = samples.min(axis=1, keepdims=True)
    offsets = np.sort(samples, axis=1) - least
    scale = np.maximum(offsets[:, -1:], np.finfo(float).tiny)
    # Partitioning 32-bit numbers at one rank is several times faster than `np.quantile`.
    sums = np.matmul(offsets / scale, _resample_counts(n).T, dtype=np.float32)
    ranks = (round(tail * (RESAMPLES - 1)) for tail in TAILS)
    ends = np.transpose([np.partition(sums, rank, axis=1)[:, rank] for rank in ranks])
    return least + np.c_[offsets.mean(axis=1), ends * scale / n]


@lru_cache(maxsize=16)
def _resample_counts(n: int) -> np.ndarray:
    """(RESAMPLES, n): how often each resample draws each value.

    A report needs thousands of intervals. Sharing the draws makes each one a matrix product.
    """
    return np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), RESAMPLES).astype(float)


def paired_difference(values: Mapping[int, float], baseline: Mapping[int, float]) -> Estimate:
    """The mean of value − baseline, over the seeds that have both."""
    return mean_interval([value - baseline.get(seed, math.nan) for seed, value in values.items()])


def mean_of_best(values: ArrayLike, scores: ArrayLike, count: int = 3) -> float:
    """The mean of (N,) values over the `count` runs with the highest (N,) scores."""
    values, scores = np.asarray(values, dtype=float), np.asarray(scores, dtype=float)
    if np.count_nonzero(~np.isnan(scores)) < count:
        return math.nan
    return float(values[np.argsort(-scores, kind="stable")[:count]].mean())


def spearman(x: ArrayLike, y: ArrayLike) -> tuple[Estimate, float]:
    """Spearman's ρ of two (N,) samples, and its two-sided p-value.

    The interval is normal in artanh ρ, with Bonett and Wright's variance (1 + ρ²/2) / (N − 3).
    """
    pairs = np.array([x, y], dtype=float)
    pairs = pairs[:, ~np.isnan(pairs).any(axis=0)]
    n = pairs.shape[1]
    if n < 4 or not np.ptp(pairs, axis=1).all():
        return Estimate(math.nan, n=n), math.nan
    rho, p = map(float, scipy.stats.spearmanr(*pairs))
    if math.isclose(abs(rho), 1):  # The formula would claim certainty, from however few runs.
        return Estimate(rho, n=n), math.nan
    spread = math.sqrt((1 + rho**2 / 2) / (n - 3))
    low, high = np.tanh(scipy.stats.norm.ppf(TAILS, math.atanh(rho), spread))
    return Estimate(rho, float(low), float(high), n), p
