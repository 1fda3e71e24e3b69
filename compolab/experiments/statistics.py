"""Estimates over seeds, with 95% intervals and p-values. NaN marks an undefined value."""

import math
from typing import Any, NamedTuple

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


def mean_intervals(samples: pd.DataFrame, bounds: Any = (-math.inf, math.inf)) -> pd.DataFrame:
    """An `Estimate` of each row's mean, by Student's t, with its interval cut to `bounds`.

    Equal values say nothing about the spread, and t would claim certainty from two of them. They
    get no interval, and the p-value of the sign test.
    """
    mean, squared_error, n = _moments(samples)
    found = _t_test(mean, squared_error, n - 1, n)
    found["low"], found["high"] = np.clip([found["low"], found["high"]], *bounds)
    sign_test = np.where(mean == 0, 1, 0.5 ** (n - 1.0))
    found["p"] = np.where(squared_error == 0, sign_test, found["p"])
    return pd.DataFrame(found, samples.index)


def differences(treated: pd.DataFrame, control: pd.DataFrame) -> pd.DataFrame:
    """An `Estimate` of treated − control for each row, and whether it is `paired`.

    Both have the same rows, and a column for each seed. The test is the paired t-test, over the
    seeds that both have. If those are under half of the smaller sample, it is Welch's test.
    """
    paired = mean_intervals(treated - control)
    (mean_1, error_1, n_1), (mean_2, error_2, n_2) = _moments(treated), _moments(control)
    with np.errstate(divide="ignore", invalid="ignore"):
        freedom = (error_1 + error_2) ** 2 / (error_1**2 / (n_1 - 1) + error_2**2 / (n_2 - 1))
    welch = _t_test(mean_1 - mean_2, error_1 + error_2, freedom, np.minimum(n_1, n_2))
    is_paired = 2 * paired["n"] >= welch["n"]
    found = paired.where(is_paired, pd.DataFrame(welch, paired.index), axis=0)
    return found.assign(paired=is_paired)


def _moments(samples: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's mean, its squared standard error, and its count. NaN is left out."""
    values = samples.to_numpy(float)
    n = np.count_nonzero(~np.isnan(values), axis=1)
    mean = np.nansum(values, axis=1) / np.where(n > 0, n, np.nan)
    variance = np.nansum((values - mean[:, None]) ** 2, axis=1) / np.where(n > 1, n - 1, np.nan)
    return mean, np.where(variance <= (ROUNDING * mean) ** 2, 0, variance) / n, n


def _t_test(value: np.ndarray, variance: np.ndarray, df: np.ndarray, n: np.ndarray) -> dict:
    """Of estimates with this variance, and `df` degrees of freedom."""
    error = np.sqrt(np.where(variance > 0, variance, np.nan))
    reach, p = stats.t.isf(ALPHA / 2, df) * error, 2 * stats.t.sf(np.abs(value) / error, df)
    return {"value": value, "low": value - reach, "high": value + reach, "n": n, "p": p}


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's correction of (M,) p-values for their number. NaN is no test, and stays NaN.

    If no effect is real, some corrected value is below `ALPHA` with a chance of at most `ALPHA`.
    """
    p = np.array(p_values, dtype=float)
    rising = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    p[rising] = np.maximum.accumulate(p[rising] * np.arange(len(rising), 0, -1)).clip(max=1)
    return p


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
