from functools import cache
from itertools import permutations, product
from math import isnan

import numpy as np
import pytest
from scipy.stats import binom, rankdata

from compolab.errors import InputError
from compolab.metrics import topsim
from compolab.theory import expected_topsim, j1, j2, least_j2


def distances(rows):
    return (rows[:, None] != rows).sum(axis=2)


@cache
def bijections(size):
    return np.array(list(permutations(range(size))), dtype=np.int8)


@cache
def sent_apart(k, n):
    """(P, N, N): the distance between the messages of two meanings, under each of P bijections."""
    apart, orders = (
        distances(np.indices([n] * k).reshape(k, -1).T).astype(np.int8),
        bijections(n**k),
    )
    return apart[orders[:, :, None], orders[:, None, :]]


def test_known_expected_topsims():
    assert [expected_topsim(n) for n in (3, 4, 5)] == pytest.approx([9 / 25, 8 / 35, 25 / 153])
    assert expected_topsim(4, ranks="min") == pytest.approx(0.1327, abs=5e-5)
    assert expected_topsim(4, ranks="max") == pytest.approx(0.2947, abs=5e-5)


@pytest.mark.parametrize("ranks", ["min", "average", "max"])
@pytest.mark.parametrize(("k", "n"), [(1, 3), (2, 2), (3, 2), (2, 3)])
@pytest.mark.slow
def test_expected_topsim_is_the_mean_over_all_bijections(grid, k, n, ranks):
    apart = distances(grid(*[n] * k))
    rank = rankdata(apart, method=ranks).reshape(apart.shape)
    shares = [
        (sent_apart(k, n) == d).sum(axis=0, dtype=np.int32) / len(bijections(n**k))
        for d in range(k + 1)
    ]
    mean_rank = sum(share * rank[apart == d][0] for d, share in enumerate(shares))
    expected = ((rank * mean_rank).mean() - rank.mean() ** 2) / rank.var()
    assert expected_topsim(n, k, ranks=ranks) == pytest.approx(expected)


@pytest.mark.parametrize("self_pairs", [True, False])
def test_expected_topsim_is_the_mean_of_our_topsim(grid, self_pairs):
    rows = grid(2, 2)
    scores = [
        topsim(rows, rows[order], "hamming", self_pairs=self_pairs) for order in bijections(4)
    ]
    assert expected_topsim(2, self_pairs=self_pairs) == pytest.approx(np.mean(scores))
    assert isnan(expected_topsim(2, 1, self_pairs=False))


@pytest.mark.parametrize(
    ("k", "n", "compositional", "best_at_one_meaning"),
    [(2, 2, 8, 8), (3, 2, 48, 288), (2, 3, 72, 5184)],
)
@pytest.mark.slow
def test_theorem_3_by_enumeration(grid, k, n, compositional, best_at_one_meaning):
    noise, rows = 0.2, grid(*[n] * k)
    apart, orders = distances(rows), bijections(n**k)
    arrival = (1 - noise) ** (k - np.arange(k + 1)) * (noise / (n - 1)) ** np.arange(k + 1)
    losses = np.stack(
        [arrival[sent_apart(k, n)[:, f]] @ apart[f] ** 2 for f in range(n**k)], axis=1
    )
    least = least_j2(k, noise, np.square)
    assert losses.min() == pytest.approx(least)
    assert np.isclose(losses[:, 0], least).sum() == best_at_one_meaning
    best = np.isclose(losses.mean(axis=1), least)
    assert best.sum() == compositional
    assert (sent_apart(k, n)[best] == apart).all()
    for order in orders[best]:
        assert j1(rows, rows[order], noise) == pytest.approx(0, abs=1e-12)
    for index in [*best.nonzero()[0], *np.random.default_rng(0).integers(len(orders), size=100)]:
        assert j2(rows, rows[orders[index]], noise, np.square) == pytest.approx(losses[index])


def test_any_language_and_channel_against_every_message_that_can_arrive(grid):
    rng = np.random.default_rng(0)
    meanings, messages = grid(2, 3), rng.permutation(grid(3, 3, 3))[:6]
    matrix = rng.dirichlet(np.ones(3), size=3)
    decode = dict(zip(map(tuple, messages), meanings, strict=True))
    errors, costs = np.zeros((6, 2)), np.zeros(6)
    for (i, sent), received in product(enumerate(messages), product(range(3), repeat=3)):
        chance = np.prod([matrix[s, r] for s, r in zip(sent, received, strict=True)])
        wrong = decode.get(received, -1) != meanings[i]
        errors[i] += chance * wrong
        costs[i] += chance * np.exp(wrong.sum())
    assert j1(meanings, messages, matrix, max) == pytest.approx(errors.max(axis=1))
    assert j1(meanings, messages, matrix) == pytest.approx(
        abs(errors - (1 - matrix.trace() / 3)).sum(axis=1)
    )
    assert j2(meanings, messages, matrix, np.exp) == pytest.approx(costs)


def test_a_noise_level_stands_for_the_uniform_matrix(grid):
    rows, matrix = grid(4, 4), np.where(np.eye(5), 0.8, 0.05)
    assert j2(rows, rows + 1, 0.2, vocab_size=5) == pytest.approx(j2(rows, rows + 1, matrix))
    assert j2(rows, rows + 1, 0.2) == pytest.approx(0.2)


def test_least_j2_is_a_binomial_expectation():
    assert least_j2(7, 0.3, np.sqrt) == pytest.approx(binom(7, 0.3).expect(np.sqrt))
    assert least_j2(7, 0.3) == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: expected_topsim(1), "n_values"),
        (lambda: expected_topsim(3, ranks="dense"), "ranks"),
        (lambda: least_j2(2, 1.5), "from 0 to 1"),
        (lambda: j2([0, 1], [0, 1], "0.1"), "from 0 to 1"),
        (lambda: j2([0, 1], [0, 0], 0.1), "message occurs twice"),
        (lambda: j2([0, 0], [0, 1], 0.1), "meaning occurs twice"),
        (lambda: j2([0, 1], [[0], [0, 1]], 0.1), "one length"),
        (lambda: j2([0, 1, 2], [0, 1, 2], 0.1, vocab_size=2), "at least 3"),
        (lambda: j2(range(20_001), range(20_001), 0.1), "at most 20,000"),
        (lambda: j2([0, 1], [0, 1], 0.1, vocab_size=10**6), "at most 5,000"),
        (lambda: j1([0, 1], [0, 1], [[1, 1], [0, 1]]), "rows sum to 1"),
        (lambda: j1([0, 1], [0, 2], np.eye(2)), "symbols 0 to 1"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
