import math

import numpy as np
import pytest
from scipy import stats

from compolab.experiments.statistics import mean_interval, mean_of_best, paired_difference, spearman


@pytest.mark.parametrize("n", [6, 30, 100])
def test_interval_is_scipys_percentile_bootstrap(n):
    values = np.random.default_rng(n).exponential(size=n)
    expected = stats.bootstrap([values], np.mean, n_resamples=40_000, method="percentile", rng=1)
    mean, low, high, count = mean_interval(values)
    assert (mean, count) == (pytest.approx(values.mean()), n)
    tolerance = 0.15 * expected.standard_error
    assert (low, high) == pytest.approx(tuple(expected.confidence_interval), abs=tolerance)


def test_order_and_undefined_values_change_nothing():
    values = [0.3, 0.9, 0.1, 0.5, 0.45]
    assert mean_interval(values) == mean_interval([math.nan, *values[::-1]])


def test_too_few_values_give_no_interval_and_equal_ones_an_exact_point():
    np.testing.assert_equal(tuple(mean_interval([])), (math.nan, math.nan, math.nan, 0))
    np.testing.assert_equal(tuple(mean_interval([0.4])), (0.4, math.nan, math.nan, 1))
    assert mean_interval([0.1] * 7) == (0.1, 0.1, 0.1, 7)


def test_differences_pair_by_seed_and_skip_seeds_without_a_partner():
    values = {3: 31.0, 1: 11.0, 2: 21.0, 4: 1000.0, 5: 7.0}
    baseline = {1: 10.0, 2: 20.0, 3: 30.0, 5: math.nan, 6: 0.0}
    assert paired_difference(values, baseline) == (1, 1, 1, 3)


def test_best_three_are_ranked_by_the_score_not_the_value():
    assert mean_of_best([1, 2, 3, 100, 200], [0.9, 0.8, 0.7, 0.1, math.nan]) == 2
    assert math.isnan(mean_of_best([1, 2, 3], [0.9, 0.8, math.nan]))


def test_spearman_matches_the_rank_formula():
    rho, p = spearman([1, 2, 3, 4, 5, math.nan], [20, 10, 40, 30, 50, 0])
    assert (rho.value, rho.n) == (pytest.approx(1 - 6 * 4 / (5 * 24)), 5)
    assert p == pytest.approx(2 * stats.t.sf(0.8 * math.sqrt(3 / 0.36), 3))
    assert math.isnan(spearman([1, 1, 1, 1], [1, 2, 3, 4])[0].value)


def test_spearman_interval_covers_the_true_value_about_95_times_in_100():
    truth = 6 / math.pi * math.asin(0.7 / 2)  # For a bivariate normal with correlation 0.7.
    samples = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], (400, 40))
    intervals = [spearman(*sample.T)[0] for sample in samples]
    assert 0.92 < np.mean([rho.low < truth < rho.high for rho in intervals]) < 0.98
