from collections import Counter
from itertools import pairwise, permutations
from math import isnan, log2

import numpy as np
import pytest

from compolab import metrics
from compolab.errors import InputError


def test_boundaries_by_hand():
    # h(1) = 0 and h(1 2) = 1 bit. h(3) = h(3 4) = 0, because 3 4 is always followed by 5.
    messages = [[1, 2, 5, 0, 9], [1, 2, 6, 0, 9], [3, 4, 5, 0, 9], [0, 1, 2, 3, 4]]
    assert metrics.segment(messages, eos=0) == [[(1, 2), (5,)], [(1, 2), (6,)], [(3, 4, 5)], []]
    assert metrics.segment(messages, eos=0, threshold=0.99)[0] == [(1, 2), (5,)]
    assert metrics.segment(messages, eos=0, threshold=1)[0] == [(1, 2, 5)]


def by_enumeration(messages, threshold):
    spans = {m: [(i, j) for j in range(len(m) + 1) for i in range(j)] for m in messages}
    seen = Counter(m[i:j] for m in messages for i, j in spans[m])

    def h(context):
        shares = [seen[(*context, symbol)] / seen[context] for symbol in range(3)]
        return -sum(share * log2(share) for share in shares if share)

    for m in messages:
        rises = {j for i, j in spans[m] if j > i + 1 and h(m[i:j]) - h(m[i : j - 1]) > threshold}
        yield [m[i:j] for i, j in pairwise(sorted({0, len(m), *rises}))]


@pytest.mark.parametrize("threshold", [0, 0.3])
@pytest.mark.parametrize("seed", range(4))
def test_segments_are_those_of_counting_every_substring(seed, threshold):
    rng = np.random.default_rng(seed)
    words = [tuple(rng.integers(3, size=rng.integers(9)).tolist()) for _ in range(25)]
    messages = [words[index] for index in rng.integers(25, size=60)]
    expected = list(by_enumeration(messages, threshold + 1e-9))
    assert max(map(len, expected)) > 1
    assert metrics.segment(messages, threshold=threshold) == expected


def test_topsim_on_segments_sees_words_of_unequal_length(grid):
    stems, suffixes = [[1, 2, 3, 4], [5, 6], [7, 8, 9]], [[10], [11, 12], [13, 14, 15]]
    messages = [stems[a] + suffixes[b] for a, b in grid(3, 3)]
    assert metrics.topsim(grid(3, 3), messages) < 0.9
    assert metrics.segment_topsim(grid(3, 3), messages) == 1


@pytest.mark.parametrize("threshold", [-1, float("nan"), "1"])
def test_a_bad_threshold_is_refused(threshold):
    with pytest.raises(InputError, match="threshold must be"):
        metrics.segment([[1, 2]], threshold=threshold)


def test_lengths_by_hand():
    messages = [[1, 0, 0], [2, 0, 7], [1, 2, 0], [0, 3, 3]]
    assert metrics.mean_length(messages, eos=0) == 1
    assert metrics.length_entropy(messages, eos=0) == 1.5
    assert (metrics.mean_length(messages), metrics.length_entropy(messages)) == (3, 0)
    assert isnan(metrics.mean_length([])) and isnan(metrics.length_entropy([]))
    assert isnan(metrics.relative_length([], [])) and isnan(metrics.relative_length([0], [[]]))


def test_relative_length_against_every_assignment():
    frequencies, lengths = np.array([9, 5, 3, 2, 1]), (1, 3, 2, 4, 4)
    means = np.array([frequencies @ order / 20 for order in permutations(lengths)])
    meanings = np.arange(5).repeat(frequencies)
    messages = [[meaning] * lengths[meaning] for meaning in meanings]
    assert metrics.relative_length(meanings, messages) == pytest.approx(means[0] / means.mean())
    result = metrics.chance_level(metrics.relative_length, meanings, messages, permutations=3000)
    assert result.chance == pytest.approx(1, abs=0.01)
    assert result.p_value == pytest.approx(np.mean(means <= means[0]), abs=0.015)
