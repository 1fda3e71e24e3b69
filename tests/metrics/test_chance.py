from dataclasses import astuple
from functools import partial
from itertools import permutations
from math import isnan

import numpy as np
import pytest

from compolab import metrics
from compolab.errors import InputError
from compolab.metrics import chance_level, conflict_count, topsim, tree_reconstruction_error


def test_the_fast_path_agrees_with_calling_the_metric_on_permuted_rows(
    metric, language, monkeypatch
):
    monkeypatch.setattr("compolab.metrics.topographic._PERMUTATIONS_PER_PASS", 4)
    variation = metrics.synonymy, metrics.homonymy, metrics.word_order_freedom, metrics.entanglement
    lower = metric in (conflict_count, tree_reconstruction_error, *variation)
    options = {"permutations": 5, "seed": 4, "eos": 0}
    plain = chance_level(
        lambda *a, **k: metric(*a, **k), *language, lower_is_better=lower, **options
    )
    fast = chance_level(metric, *language, **options)
    assert (*astuple(fast), fast.z) == pytest.approx((*astuple(plain), plain.z), nan_ok=True)
    assert plain.value == metric(*language, eos=0)


@pytest.mark.parametrize(("score", "sign"), [(topsim, 1), (conflict_count, -1)])
@pytest.mark.slow
def test_it_approaches_the_enumeration_of_all_permutations(grid, score, sign):
    meanings, messages = grid(2, 3), np.array([[0, 0], [0, 1], [0, 2], [1, 1], [1, 0], [1, 2]])
    scores = np.array([score(meanings, messages[list(p)]) for p in permutations(range(6))])
    result = chance_level(score, meanings, messages, permutations=700)
    assert result.chance == pytest.approx(scores.mean(), abs=0.1 * scores.std())
    assert result.p_value == pytest.approx(np.mean(sign * (scores - scores[0]) > -1e-9), abs=0.04)
    assert result.z == pytest.approx((scores[0] - scores.mean()) / scores.std(), rel=0.08)


def test_a_consistent_random_language_is_not_significant(grid):
    rng = np.random.default_rng(1)  # Seed 0 would draw the very permutations that test it.
    meanings = grid(4, 4).repeat(100, axis=0)
    results = [
        chance_level(topsim, meanings, rng.permutation(grid(4, 4)).repeat(100, 0), permutations=39)
        for _ in range(30)
    ]
    assert np.mean([result.chance for result in results]) == pytest.approx(8 / 35, abs=0.01)
    assert 0.35 < np.mean([result.p_value for result in results]) < 0.7


@pytest.mark.parametrize(
    "score", [conflict_count, tree_reconstruction_error, partial(conflict_count, eos=9)]
)
def test_lower_is_better_for_errors(grid, score):
    result = chance_level(score, grid(4, 4), grid(4, 4), permutations=99)
    assert (result.value, result.p_value) == (0, 0.01)
    assert result.chance > 0


def test_entropy_is_its_own_chance_level(grid):
    result = chance_level(metrics.message_entropy, grid(4, 4), grid(4, 4))
    assert astuple(result) == (4, 4, 1)
    assert isnan(result.z)


def test_the_seed_decides_the_permutations(language):
    first, again, other = (
        chance_level(topsim, *language, permutations=9, seed=s) for s in (1, 1, 2)
    )
    assert first == again != other


def test_topsims_options_are_passed_on(language):
    options = {"message_distance": lambda a, b: abs(a - b).sum(), "max_rows": 40, "seed": 2}
    result = chance_level(topsim, *language, permutations=3, **options)
    assert result.value == topsim(*language, **options)


def test_an_undefined_metric_has_no_chance_level(grid):
    assert all(map(isnan, astuple(chance_level(topsim, grid(2, 2), [1, 1, 1, 1]))))


def test_bad_arguments_are_named():
    with pytest.raises(InputError, match="must be a function"):
        chance_level("topsim", [0, 1], [0, 1])
    with pytest.raises(InputError, match="permutations must be"):
        chance_level(topsim, [0, 1], [0, 1], permutations=0)


@pytest.mark.parametrize("correlation", ["spearman", "pearson"])
@pytest.mark.parametrize("self_pairs", [False, True])
@pytest.mark.parametrize("rows", [3, 40, 120])
def test_topsims_of_many_permutations_at_once_are_those_of_each_alone(
    correlation, self_pairs, rows, monkeypatch
):
    monkeypatch.setattr("compolab.metrics.topographic._PERMUTATIONS_PER_PASS", 10)
    monkeypatch.setattr("compolab.metrics.topographic._STORED_PAIRS", 10_000)
    random = np.random.default_rng(rows)
    meanings, messages = random.integers(3, size=(rows, 2)), random.integers(4, size=(rows, 3))
    options = {"correlation": correlation, "self_pairs": self_pairs, "eos": 0}
    options |= {"message_distance": "edit_over_longer", "permutations": 15}
    at_once = chance_level(topsim, meanings, messages, **options)
    alone = chance_level(lambda *args, **rest: topsim(*args, **rest), meanings, messages, **options)
    assert vars(at_once) == pytest.approx(vars(alone), nan_ok=True)
