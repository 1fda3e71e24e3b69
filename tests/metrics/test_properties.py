import numpy as np
import pytest

from compolab import metrics


def test_reordering_rows_changes_nothing(metric, language):
    order = np.random.default_rng(0).permutation(150)
    assert metric(language[0][order], language[1][order]) == metric(*language)


def test_renaming_values_and_reordering_attributes_changes_nothing(metric, language):
    meanings, messages = language
    rng = np.random.default_rng(0)
    renamed = np.stack([(rng.permutation(4) * 1000 - 7)[column] for column in meanings.T[::-1]], 1)
    assert metric(renamed, messages) == pytest.approx(metric(meanings, messages))


@pytest.mark.parametrize("seed", range(3))
def test_renaming_symbols_changes_nothing(metric, seed):
    # Uneven frequencies, so that no two symbols tie as the commonest for a concept.
    rng = np.random.default_rng(seed)
    meanings = rng.integers(3, size=(400, 2))
    messages = np.where(rng.random((400, 2)) < [0.1, 0.4], 3, meanings + np.array([0, 4]))
    names = rng.permutation(7) * 10**9 - 5
    assert metric(meanings, names[messages], eos=names[3]) == pytest.approx(
        metric(meanings, messages, eos=3)
    )


def test_context_independence_gives_ties_to_the_lowest_symbol():
    assert metrics.context_independence([0, 1], [[1, 2], [2, 2]]) == pytest.approx(7 / 12)
    assert metrics.context_independence([0, 1], [[2, 1], [1, 1]]) == pytest.approx(5 / 12)


@pytest.mark.parametrize("sizes", [(2, 2), (10, 10, 10), (3, 7, 2, 5), (300, 2), (2,) * 9])
def test_a_perfect_positional_code_is_perfect_at_any_size(grid, sizes):
    rng = np.random.default_rng(0)
    meanings = grid(*sizes)
    columns = [rng.permutation(max(sizes))[column] for column in meanings.T]
    messages = rng.permutation(columns).T
    assert metrics.topsim(meanings, messages, "hamming") == 1
    assert metrics.posdis(meanings, messages) == pytest.approx(1, abs=1e-12)
    assert metrics.conflict_count(meanings, messages) == 0
    assert metrics.tree_reconstruction_error(meanings, messages) == 0


def test_long_messages_that_differ_only_at_the_start_stay_distinct():
    messages = np.ones((4, 200), dtype=int)
    messages[:, 0] = [0, 1, 2, 3]
    assert metrics.message_entropy(messages) == 2


def test_calls_share_no_options_and_leave_their_input_alone(metric, language):
    meanings, messages = language
    meanings.flags.writeable = messages.flags.writeable = False
    first = metric(meanings, messages)
    assert metric(meanings, messages, eos=2) != first
    assert metric(meanings, messages) == first
