from itertools import combinations, product, zip_longest
from math import isnan

import editdistance
import numpy as np
import pytest
from scipy.stats import pearsonr, spearmanr

from compolab.errors import InputError
from compolab.metrics import topsim


def hamming(a, b):
    return sum(x != y for x, y in zip_longest(a, b))


def normalized_edit(a, b):
    return editdistance.eval(a, b) / ((len(a) + len(b)) / 2 or 1)


def edit_over_longer(a, b):
    return editdistance.eval(a, b) / max(len(a), len(b), 1)


DISTANCES = {
    "edit": editdistance.eval,
    "normalized_edit": normalized_edit,
    "hamming": hamming,
    "edit_over_longer": edit_over_longer,
}


def by_definition(meanings, messages, message, meaning=hamming, r=spearmanr, self_pairs=False):
    rows = list(zip(np.asarray(meanings).tolist(), messages, strict=True))
    pairs = list(product(rows, rows) if self_pairs else combinations(rows, 2))
    x = [meaning(a[0], b[0]) for a, b in pairs]
    return pytest.approx(r(x, [message(a[1], b[1]) for a, b in pairs]).statistic, abs=1e-12)


@pytest.mark.parametrize("self_pairs", [False, True])
@pytest.mark.parametrize("r", [spearmanr, pearsonr])
@pytest.mark.parametrize("distance", DISTANCES)
def test_every_option_agrees_with_scipy(language, cut, distance, r, self_pairs, monkeypatch):
    monkeypatch.setattr("compolab.metrics.pairs._BLOCK_ROWS", 12)
    meanings, messages = (part[:40] for part in language)
    score = topsim(
        meanings, messages, distance, 0, correlation=r.__name__[:-1], self_pairs=self_pairs
    )
    assert score == by_definition(
        meanings, cut(messages), DISTANCES[distance], r=r, self_pairs=self_pairs
    )


@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize(
    ("rows", "vocab", "length"),
    [(261, 6, 5), (70, 3, 2), (20, 3, 300), (60, 10**12, 9)],
    ids=["many blocks", "short", "distances past a byte", "symbols past a byte"],
)
@pytest.mark.slow
def test_distinct_rows_of_any_size(grid, distance, rows, vocab, length):
    rng = np.random.default_rng(0)
    meanings = rng.permutation(grid(7, 7, 7))[:rows]
    messages = [rng.integers(vocab, size=rng.integers(length + 1)).tolist() for _ in range(rows)]
    assert topsim(meanings, messages, distance) == by_definition(
        meanings, messages, DISTANCES[distance]
    )


def test_a_custom_message_distance_is_used_and_sees_the_users_ids(language, cut):
    def gap(a, b):
        return abs(sum(s**2 for s in a) - sum(s**2 for s in b)) ** 0.5

    meanings, messages = language[0], language[1] * 7
    score = topsim(meanings, messages, gap, eos=0)
    assert score == by_definition(meanings, cut(messages), gap)
    assert abs(score - topsim(meanings, messages, eos=0)) > 0.05


def test_custom_distances_that_all_differ():
    def euclidean(a, b):
        return float(np.linalg.norm(np.subtract(a, b)))

    meanings, messages = np.random.default_rng(0).integers(-500, 500, size=(2, 90, 3))
    assert topsim(meanings, messages, euclidean, meaning_distance=euclidean) == by_definition(
        meanings, messages, euclidean, euclidean
    )


def test_normalized_edit_is_eggs_distance(egg, language):
    meanings, messages = language[0][:50], language[1][:50]
    expected = egg.TopographicSimilarity.compute_topsim(meanings, messages)
    assert topsim(meanings, messages, "normalized_edit") == pytest.approx(expected)


def test_a_message_that_ends_early_is_shorter():
    meanings, messages = [[0, 0], [0, 1], [1, 1]], [[1, 2, 3], [1, 2, 0], [4, 0, 0]]
    lengths = set()
    topsim(meanings, messages, lambda a, b: lengths.add(len(a)) or 0, eos=0)
    assert lengths == {1, 2, 3}
    assert topsim(meanings, messages, "normalized_edit", 0, correlation="pearson") == pytest.approx(
        pearsonr([1, 2, 1], [1 / 2.5, 3 / 2, 2 / 1.5]).statistic
    )


def test_sampling_happens_only_when_asked_and_follows_the_seed(language):
    exact = topsim(*language)
    samples = [topsim(*language, max_rows=60, seed=seed) for seed in range(20)]
    assert topsim(*language, max_rows=150) == topsim(*language, seed=1) == exact
    assert topsim(*language, max_rows=60, seed=3) == samples[3]
    assert len(set(samples)) == 20
    assert np.mean(samples) == pytest.approx(exact, abs=0.04)


def test_a_constant_distance_is_undefined():
    assert isnan(topsim([0, 1, 2], [4, 5, 5]))
    assert isnan(topsim([0, 0, 1], [4, 5, 6]))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"message_distance": "cosine"}, "message_distance must be"),
        ({"meaning_distance": "edit"}, "meaning_distance must be"),
        ({"correlation": "kendall"}, "correlation must be"),
        ({"max_rows": 1}, "max_rows must be"),
        ({"message_distance": lambda a, b: np.nan}, "returned NaN"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        topsim([0, 1, 2], [0, 1, 2], **options)


def test_a_custom_distance_on_too_many_items_is_refused_before_any_call():
    with pytest.raises(InputError, match="max_rows=5000"):
        topsim(np.arange(5001), np.arange(5001), lambda a, b: pytest.fail("called"))
