"""Estimates over seeds, with 95% intervals and p-values. NaN marks an undefined value."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

ALPHA = 0.05
ROUNDING = 1e-9
"""Values whose standard deviation is below this share of their mean count as equal."""


class Estimate(NamedTuple):
    """A value from `n` runs, its interval, and the two-sided p-value for a true value of 0."""

    value: float
    low: float = math.nan
    high: float = math.nan
    n: int = 0
    p: float = math.nan


def mean_intervals(samples: ArrayLike) -> pd.DataFrame:
    """An `Estimate` of the mean of each row of (T, N) samples, by Student's t. NaN is left out.

    Equal values say nothing about the spread, and t would claim certainty from two of them. They
    get no interval, and the p-value of the sign test.
    """
    rows = pd.DataFrame(np.asarray(samples, dtype=float))
    mean, deviation, n = (
        each.to_numpy() for each in (rows.mean(axis=1), rows.std(axis=1), rows.count(axis=1))
    )
    varies = deviation > ROUNDING * np.abs(mean)
    error = np.where(varies, deviation, np.nan) / np.sqrt(n)
    reach = stats.t.isf(ALPHA / 2, n - 1) * error
    t_test = 2 * stats.t.sf(np.abs(mean) / error, n - 1)
    sign_test = np.where(mean == 0, 1, 0.5 ** (n - 1.0))
    p = np.select([n < 2, varies], [np.nan, t_test], sign_test)
    return pd.DataFrame({"value": mean, "low": mean - reach, "high": mean + reach, "n": n, "p": p})


def mean_interval(values: ArrayLike) -> Estimate:
    """`mean_intervals` for one sample of (N,) values."""
    return Estimate(*next(mean_intervals(np.reshape(values, (1, -1))).itertuples(index=False)))


def paired_difference(values: pd.Series, baseline: pd.Series) -> Estimate:
    """The mean of value − baseline over the seeds that have both. Both are indexed by seed."""
    return mean_interval(pd.Series(values, dtype=float) - pd.Series(baseline, dtype=float))


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's correction of (M,) p-values for their number. NaN is no test, and stays NaN.

    If no effect is real, some corrected value is below `ALPHA` with a chance of at most `ALPHA`.
    """
    p = pd.Series(np.asarray(p_values, dtype=float))
    rising = p.dropna().sort_values()
    corrected = (rising * np.arange(len(rising), 0, -1)).cummax().clip(upper=1)
    return corrected.reindex(p.index).to_numpy()


def mean_of_best(values: ArrayLike, scores: ArrayLike, count: int = 3) -> float:
    """The mean of (N,) values over the `count` runs with the highest (N,) scores."""
    values, scores = np.asarray(values, dtype=float), np.asarray(scores, dtype=float)
    if np.count_nonzero(~np.isnan(scores)) < count:
        return math.nan
    return float(values[np.argsort(-scores, kind="stable")[:count]].mean())


def spearman(x: ArrayLike, y: ArrayLike) -> Estimate:
    """Spearman's ρ of two (N,) samples.

    The interval and the p-value take artanh ρ as normal, with Bonett and Wright's variance
    (1 + ρ²/2) / (N − 3).
    """
    pairs = np.array([x, y], dtype=float)
    pairs = pairs[:, ~np.isnan(pairs).any(axis=0)]
    n = pairs.shape[1]
    if n < 4 or not np.ptp(pairs, axis=1).all():
        return Estimate(math.nan, n=n)
    rho = float(stats.spearmanr(*pairs).statistic)
    if math.isclose(abs(rho), 1):  # The formula would claim certainty, from however few runs.
        return Estimate(rho, n=n)
    z, error = math.atanh(rho), math.sqrt((1 + rho**2 / 2) / (n - 3))
    low, high = np.tanh(stats.norm.interval(1 - ALPHA, z, error))
    return Estimate(rho, float(low), float(high), n, float(2 * stats.norm.sf(abs(z) / error)))
