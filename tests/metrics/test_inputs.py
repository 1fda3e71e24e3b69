from math import isnan

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn.functional import one_hot

from compolab import metrics
from compolab.errors import InputError


@pytest.fixture
def language():
    """A small one: these tests are about the forms of the input."""
    rng = np.random.default_rng(0)
    return np.indices((2, 3, 4)).reshape(3, -1).T, rng.integers(5, size=(24, 3))


def relaxed(ids):
    noise = torch.rand(*ids.shape, 5, generator=torch.Generator().manual_seed(0))
    return (2 * one_hot(ids, 5) + noise).requires_grad_().softmax(-1)


def test_ids_and_one_hots_score_alike(metric, language):
    meanings, ids = language[0], torch.tensor(language[1])
    soft = relaxed(ids)
    forms = [
        *(ids, ids.tolist(), ids.float(), ids.byte(), list(ids), pd.DataFrame(ids.numpy())),
        *(one_hot(ids), one_hot(ids).bool(), soft, soft.log(), soft.bfloat16(), list(soft)),
    ]
    assert {metric(meanings, form, eos=0) for form in forms} == {metric(*language, eos=0)}


def test_messages_of_one_symbol(metric, language):
    meanings, ids = language[0], torch.tensor(language[1][:, 0])
    soft = relaxed(ids)
    straight_through = one_hot(ids, 5) + soft - soft.detach()
    forms = [ids, ids.float(), one_hot(ids).float(), soft, soft.half(), straight_through]
    expected = metric(meanings, ids[:, None])
    assert isnan(expected) == (metric is metrics.conflict_count)
    for form in [*forms, soft[:, None]]:
        assert metric(meanings, form) == pytest.approx(expected, nan_ok=True)


def test_only_float_rows_that_sum_to_one_are_single_symbols():
    rows = np.array([[1, 0], [0, 1]])
    assert metrics.conflict_count([[0, 0], [1, 1]], rows) == 0
    assert metrics.conflict_count([0, 1], rows.astype(float)) == 0
    assert isnan(metrics.conflict_count([0, 1], rows))
    assert isnan(metrics.conflict_count([0, 1], 2.0 * rows))


def test_cutting_at_eos_is_the_same_as_ragged_messages(metric, language, cut):
    meanings, messages = language
    ragged = cut(messages)
    assert [] in ragged
    tensors = [torch.tensor(row, dtype=torch.long) for row in ragged]
    expected = metric(meanings, np.pad(messages, [(0, 0), (0, 1)]), eos=0)
    for form in (ragged, tensors, [one_hot(row, 5) for row in tensors], pd.Series(ragged)):
        assert metric(meanings, form) == expected
    assert metric(meanings, [[*row, 0, i] for i, row in enumerate(ragged)], eos=0) == expected


def test_one_hot_meanings_score_like_their_values(metric, language):
    values, messages = torch.tensor(language[0]), language[1]
    joined = torch.cat([one_hot(column) for column in values.T], dim=1).float()
    for form in (values.float(), one_hot(values), one_hot(values, 200).flatten(1).float(), joined):
        assert metric(form, messages) == metric(*language)


def test_binary_attributes_are_not_taken_for_one_hots(grid):
    assert metrics.conflict_count(grid(2, 2, 2).astype(float), grid(2, 2, 2)) == 0
    two_of_three = 1 - np.eye(3)
    assert metrics.conflict_count(two_of_three, two_of_three) == 0


def test_no_rows_is_undefined(metric):
    assert isnan(metric([], []))
    assert isnan(metric(np.zeros((0, 2)), np.zeros((0, 2, 5)), eos=0))


@pytest.mark.parametrize(("messages", "eos"), [([[]] * 4, None), ([[0, 1], [0, 2]] * 2, 0)])
def test_only_empty_messages(grid, messages, eos):
    meanings = grid(2, 2)
    for distance in ("edit", "normalized_edit", "hamming"):
        assert isnan(metrics.topsim(meanings, messages, distance, eos))
    for name in ("posdis", "bosdis", "conflict_count", "context_independence"):
        assert isnan(getattr(metrics, name)(meanings, messages, eos))
    assert isnan(metrics.tree_reconstruction_error(meanings, messages, eos))
    assert metrics.message_entropy(messages, eos) == 0
    assert metrics.mutual_information(meanings, messages, eos) == 0
    assert metrics.concept_best_matching(meanings, messages, eos) == 0


def test_one_row_has_no_topsim():
    assert isnan(metrics.topsim([[1, 2]], [[3, 4, 5]]))


@pytest.mark.parametrize(
    ("meanings", "messages", "cause"),
    [
        (torch.zeros(2, 3, 8, 8), [0, 1], "look like images"),
        (np.ones((2, 8, 8), dtype=np.uint8), [0, 1], "look like images"),
        (np.ones((2, 784), dtype=np.uint8), [0, 1], "look like images"),
        ([[0.5, 1], [0.25, 2]], [0, 1], "continuous"),
        ([np.nan, 1], [0, 1], "missing"),
        ([[0, 1], [0]], [0, 1], "differ in length"),
        ([[], []], [0, 1], "no attributes"),
        (["red", "blue"], [0, 1], "integer ids"),
        (None, [0, 1], "meanings must be"),
        ([0, 1, 2], [0, 1], "3 meanings but 2 messages"),
        ([0, 1], None, "messages must be"),
        ([0, 1], [["ka"], ["ka", "mo"]], "integer symbol ids"),
        ([0, 1], [[0.5], [1, 2]], "whole ids"),
        ([0, 1], [[0.3, -2.0], [1.5, 0.1]], "neither whole symbol ids nor rows that sum to 1"),
        ([0, 1], np.full((2, 2, 3), np.nan), "NaN"),
        ([0, 1], np.zeros((2, 2, 2, 2)), r"\(N, L, V\)"),
    ],
)
def test_bad_input_is_named_in_one_line(meanings, messages, cause):
    with pytest.raises(InputError, match=cause) as error:
        metrics.topsim(meanings, messages)
    assert "\n" not in str(error.value)


def test_eos_must_be_an_id():
    with pytest.raises(InputError, match="eos must be"):
        metrics.posdis([0, 1], [0, 1], eos="0")
