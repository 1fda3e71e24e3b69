import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from compolab.experiments.statistics import (
    Estimate,
    differences,
    holm,
    mean_intervals,
    mean_of_best,
    spearman,
)

NAN = math.nan


def paired_difference(values, baseline):
    return Estimate(*differences(values.to_frame().T, baseline.to_frame().T).iloc[0].iloc[:-1])


def mean_interval(values):
    return Estimate(*mean_intervals(pd.DataFrame([values], dtype=float)).iloc[0])


@pytest.mark.parametrize("n", [2, 5, 100])
def test_a_paired_difference_is_scipys_paired_t_test(n):
    treated, control = np.random.default_rng(n).exponential(size=(2, n))
    expected = stats.ttest_rel(treated, control)
    found = paired_difference(pd.Series(treated)[::-1], pd.Series(control))
    mean = np.mean(treated - control)
    assert found == pytest.approx((mean, *expected.confidence_interval(), n, expected.pvalue))


@pytest.mark.parametrize("seeds", [5, 10])
def test_intervals_cover_the_true_mean_of_normal_data(seeds):
    found = mean_intervals(pd.DataFrame(np.random.default_rng(0).normal(0.7, 0.1, (4000, seeds))))
    assert 0.93 <= np.mean((found.low < 0.7) & (found.high > 0.7)) <= 0.97


def test_undefined_values_and_seeds_without_a_partner_are_left_out():
    assert mean_interval([0.3, NAN, 0.9, 0.1]) == pytest.approx(mean_interval([0.1, 0.3, 0.9]))
    values = pd.Series({3: 33.0, 1: 11.0, 2: 22.0, 4: 1000.0, 5: 7.0})
    baseline = pd.Series({1: 10.0, 2: 20.0, 3: 30.0, 5: NAN, 6: 0.0})
    assert paired_difference(values, baseline) == pytest.approx(mean_interval([1, 2, 3]))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], (NAN, NAN, NAN, 0, NAN)),
        ([0.4], (0.4, NAN, NAN, 1, NAN)),
        ([0.3 - 0.2, 0.9 - 0.8], (0.1, NAN, NAN, 2, stats.binomtest(2, 2).pvalue)),
        ([0.1] * 7, (0.1, NAN, NAN, 7, stats.binomtest(7, 7).pvalue)),
        ([0] * 7, (0, NAN, NAN, 7, 1)),
    ],
)
def test_values_without_spread_get_no_interval_and_the_sign_test(values, expected):
    assert mean_interval(values) == pytest.approx(expected, nan_ok=True)


def test_holm_by_hand():
    found = holm([0.01, NAN, 0.04, 0.03, 0.005, 0.9])
    assert found == pytest.approx([0.04, NAN, 0.09, 0.09, 0.025, 0.9], nan_ok=True)


def test_best_three_are_ranked_by_the_score_not_the_value():
    assert mean_of_best([1, 2, 3, 100, 200], [0.9, 0.8, 0.7, 0.1, NAN]) == 2
    assert math.isnan(mean_of_best([1, 2, 3], [0.9, 0.8, NAN]))


def test_spearman_matches_the_rank_formula_and_its_p_value_is_near_the_exact_one():
    rho = spearman([1, 2, 3, 4, 5, NAN], [20, 10, 30, 40, 50, 0])
    assert (rho.value, rho.n) == (pytest.approx(1 - 6 * 2 / (5 * 24)), 5)
    assert rho.p == pytest.approx(10 / 120, abs=0.01)  # Of the 120 orders, 10 have |ρ| ≥ 0.9.
    assert math.isnan(spearman([1, 1, 1, 1], [1, 2, 3, 4]).value)


def test_spearman_interval_covers_the_true_value_about_95_times_in_100():
    truth = 6 / math.pi * math.asin(0.7 / 2)  # For a bivariate normal with correlation 0.7.
    samples = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], (400, 40))
    intervals = [spearman(*sample.T) for sample in samples]
    assert 0.92 < np.mean([rho.low < truth < rho.high for rho in intervals]) < 0.98
