"""What the logger makes of interactions in every form. Nothing here needs EGG."""

import math
from dataclasses import replace
from itertools import combinations

import editdistance
import pytest
import torch
from scipy.stats import spearmanr
from torch.nn.functional import one_hot

from callbacks import CompositionalityLogger
from compolab.engine import Interaction
from compolab.engine.interactions import summarise
from compolab.errors import InputError

MEANINGS = torch.cartesian_prod(torch.arange(3), torch.arange(4))
ONE_HOTS = torch.cat([one_hot(column) for column in MEANINGS.T], dim=1)
IMAGES = torch.linspace(0, 1, 12 * 48).view(12, 3, 4, 4)
PLACEHOLDER = torch.zeros(12, 1)
# A third of them end at the second symbol, and one is empty.
MESSAGES = torch.tensor([[a + 1, (a + b) % 3, b + 1] for a, b in MEANINGS.tolist()])
MESSAGES[5, 0] = 0
CUT = [row[: [*row, 0].index(0)] for row in MESSAGES.tolist()]


def logged(logger=None, **fields):
    logs = replace(Interaction.empty(), **{"labels": MEANINGS, "message": MESSAGES} | fields)
    (logger or CompositionalityLogger()).on_validation_end(0.0, logs, 1)
    return summarise(0.0, logs, 1)


def scipy_topsim(messages, meanings=MEANINGS):
    pairs = list(combinations(range(len(meanings)), 2))
    return spearmanr(
        [(meanings[i] != meanings[j]).sum() for i, j in pairs],
        [editdistance.eval(messages[i], messages[j]) for i, j in pairs],
    ).statistic


@pytest.mark.parametrize("ids", [MESSAGES, MESSAGES[:, 0]], ids=["many", "one"])
def test_ids_one_hots_and_relaxed_symbols_score_alike(ids):
    expected = logged(message=ids)
    assert expected["topsim"] == pytest.approx(scipy_topsim(ids.view(12, -1).tolist()))
    relaxed = (2 * one_hot(ids) + torch.rand(one_hot(ids).shape)).softmax(-1)
    for form in (ids.float(), one_hot(ids).float(), relaxed, relaxed.half(), relaxed.bfloat16()):
        assert logged(message=form) == pytest.approx(expected, nan_ok=True)


def test_eos_is_given_or_found_from_the_lengths():
    cut, whole = scipy_topsim(CUT), scipy_topsim(MESSAGES.tolist())
    lengths = torch.tensor([min(len(message) + 1, 3) for message in CUT])
    closed = torch.nn.functional.pad(MESSAGES, (0, 1))
    assert [] in CUT and abs(cut - whole) > 0.05
    for expected, line in [
        (cut, logged(CompositionalityLogger(eos=0))),
        (cut, logged(message_length=lengths)),
        (cut, logged(message=closed, aux={"length": torch.full((12,), 2.5)})),
        (whole, logged(CompositionalityLogger(eos=None), message_length=lengths)),
        (whole, logged(message=closed, message_length=torch.full((12,), 4))),
        (
            whole,
            logged(message=torch.nn.functional.pad(closed, (1, 0)), message_length=torch.ones(12)),
        ),
    ]:
        assert line["topsim"] == pytest.approx(expected)


def test_a_message_that_ends_at_its_last_place_is_shorter_than_one_that_fills_it():
    message, labels = torch.tensor([[1, 2, 3], [1, 2, 0], [1, 2, 0]]), torch.tensor([0, 1, 1])
    line = logged(CompositionalityLogger(eos=0), message=message, labels=labels)
    assert line["topsim"] == pytest.approx(1)
    # Only [1, 2, 3] has a third symbol: the concepts score 1 / (3 × 3) and 2² / (4 × 3).
    assert line["context_independence"] == pytest.approx((1 / 9 + 4 / 12) / 2)


@pytest.mark.parametrize(
    ("meanings", "fields"),
    [
        (None, {"sender_input": IMAGES}),
        (None, {"sender_input": IMAGES, "labels": ONE_HOTS}),
        (None, {"sender_input": ONE_HOTS.float(), "labels": PLACEHOLDER}),
        (None, {"sender_input": ONE_HOTS, "labels": torch.arange(12)}),
        (None, {"sender_input": one_hot(MEANINGS).float(), "labels": None}),
        (None, {"sender_input": MEANINGS, "labels": None}),
        ("sender_input", {"sender_input": MEANINGS.float(), "labels": MEANINGS // 2}),
        ("sender_input", {"sender_input": ONE_HOTS}),
        ("labels", {"labels": ONE_HOTS.float()}),
        (
            lambda logs: logs.aux_input["id"].tolist(),
            {"labels": None, "aux_input": {"id": MEANINGS}},
        ),
    ],
)
def test_meanings_come_from_labels_one_hots_or_a_function(meanings, fields):
    line = logged(CompositionalityLogger(meanings), message=MEANINGS, **fields)
    assert (line["topsim"], line["posdis"], line["conflict_count"]) == pytest.approx((1, 1, 0))


@pytest.mark.parametrize("images", [IMAGES, IMAGES.flatten(1), (IMAGES.flatten(1) * 255).byte()])
def test_images_are_scored_by_their_class_and_never_by_pixel(images):
    line = logged(sender_input=images, labels=MEANINGS[:, 0], message=MEANINGS[:, 0])
    assert line["topsim"] == pytest.approx(1)


def test_binary_labels_that_look_like_one_hots_stay_attributes_when_named():
    labels = torch.eye(3).long()
    assert (
        logged(CompositionalityLogger("labels"), labels=labels, message=labels)["conflict_count"]
        == 0
    )


@pytest.mark.parametrize(
    ("meanings", "fields", "advice"),
    [
        (None, {"sender_input": IMAGES, "labels": PLACEHOLDER}, "pass meanings="),
        (None, {"labels": MEANINGS[:, 0], "receiver_input": IMAGES}, "pass meanings="),
        ("sender_input", {"sender_input": IMAGES}, "pass meanings="),
        ("label", {}, "meanings must be"),
        (lambda logs: IMAGES, {}, "look like images"),
        (lambda logs: MEANINGS[:5], {}, "5 meanings for 12 messages"),
        (None, {"message": None}, "store_message=True"),
        (None, {"message": IMAGES.flatten(1)}, "neither whole symbol ids"),
    ],
)
def test_what_cannot_be_read_says_what_to_pass(meanings, fields, advice):
    with pytest.raises(InputError, match=advice):
        logged(CompositionalityLogger(meanings), **fields)


@pytest.mark.parametrize("ids", [MEANINGS, MEANINGS[:, 0]], ids=["many", "one"])
def test_a_diverged_run_leaves_the_scores_of_the_others_in_its_stack(ids):
    symbols = one_hot(ids).float()
    logs = replace(
        Interaction.empty(),
        labels=MEANINGS.repeat(2, 1),
        message=torch.cat([symbols * math.nan, symbols]),
        aux_input={"run": torch.arange(2).repeat_interleave(12)},
    )
    CompositionalityLogger().on_validation_end(0.0, logs, 1)
    diverged, whole = logs.aux["topsim"][0].tolist()
    assert math.isnan(diverged) and whole == pytest.approx(scipy_topsim(ids.view(12, -1).tolist()))
