"""The logger, the pressure and `measure` find the same meanings, and never a position or a mask."""

from dataclasses import replace

import pytest
import torch
from scipy.spatial.distance import pdist
from scipy.stats import pearsonr
from torch import nn
from torch.nn.functional import one_hot

from compolab.engine import Interaction
from compolab.engine.meanings import MeaningFinder
from compolab.errors import InputError
from losses import TopographicPressure

MEANINGS = torch.cartesian_prod(torch.arange(3), torch.arange(4))
ONE_HOTS = torch.cat([one_hot(column) for column in MEANINGS.T], dim=1).float()
SEEDED = torch.Generator().manual_seed(0)
FEATURES, CANDIDATES = (torch.rand(12, *shape, generator=SEEDED) for shape in [(7,), (6, 7)])
ORDERS = torch.rand(12, 6, generator=SEEDED).argsort(1)
POINTERS = {
    "position": ORDERS[:, 0],
    "always first": torch.zeros(12, dtype=torch.long),
    "one-hot position": (ORDERS == 0).float(),
    "positions": ORDERS[:, :2],
    "mask": (ORDERS < 3).float(),
    "boolean mask": ORDERS < 2,
    "first half": (torch.arange(6) < 3).repeat(12, 1).float(),
}


class Game(nn.Module):
    def __init__(self):
        super().__init__()
        self.sender = nn.Sequential(nn.Linear(7, 5), nn.Softmax(-1))

    def forward(self, *batch):
        return 0, replace(Interaction.empty(), message=self.sender(batch[0]))


def logs_of(sender_input, labels, receiver_input=None, aux_input=None):
    return Interaction(sender_input, receiver_input, labels, aux_input, None, None, None, {})


def assert_finds_the_meanings(*batch):
    assert MeaningFinder()(logs_of(*batch)).tolist() == MEANINGS.tolist()
    loss, logs = TopographicPressure(Game(), 1, "meaning")(*batch)
    rho = pearsonr(pdist(MEANINGS, "hamming"), pdist(logs.message.detach(), "cosine")).statistic
    assert loss.item() == pytest.approx(1 - rho, abs=1e-4)


@pytest.mark.parametrize("labels", POINTERS.values(), ids=POINTERS)
def test_labels_that_point_at_candidates_are_passed_over(labels):
    assert_finds_the_meanings(ONE_HOTS, labels, CANDIDATES)
    assert_finds_the_meanings(FEATURES, labels, CANDIDATES, {"meanings": MEANINGS})
    with pytest.raises(InputError, match="can't tell the meanings"):
        MeaningFinder()(logs_of(FEATURES, labels, CANDIDATES))
    with pytest.raises(InputError, match="position of a target"):
        TopographicPressure(Game(), 1, "meaning")(FEATURES, labels, CANDIDATES)


@pytest.mark.parametrize("labels", [MEANINGS, ONE_HOTS])
def test_attributes_as_labels_count_even_beside_candidates(labels):
    assert_finds_the_meanings(FEATURES, labels, CANDIDATES)


def test_given_meanings_come_before_labels_and_may_lead_with_a_run_axis():
    assert_finds_the_meanings(ONE_HOTS.flip(0), MEANINGS // 2, None, {"meanings": MEANINGS})
    stacked = logs_of(None, None, None, {"meanings": MEANINGS.view(2, 6, 2)})
    assert MeaningFinder()(stacked).tolist() == MEANINGS.tolist()
