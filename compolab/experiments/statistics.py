"""Estimates over seeds, with 95% intervals. NaN marks an undefined value, and is left out."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

RESAMPLES = 4000
TAILS = (0.025, 0.975)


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
    low, high = values[0] + np.quantile(_resample_counts(n) @ offsets / n, TAILS)
    return Estimate(float(values[0] + offsets.mean()), float(low), float(high), n)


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
    rho, p = map(float, stats.spearmanr(*pairs))
    if math.isclose(abs(rho), 1):  # The formula would claim certainty, from however few runs.
        return Estimate(rho, n=n), math.nan
    spread = math.sqrt((1 + rho**2 / 2) / (n - 3))
    low, high = np.tanh(stats.norm.ppf(TAILS, math.atanh(rho), spread))
    return Estimate(rho, float(low), float(high), n), p
