"""The data and the task of a referential game in which training sees no labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from games.options import Options
from games.parts.data import EVALUATION_BATCH, Data
from games.parts.objects import Objects
from games.parts.tasks import Batch, cross_entropy

HIDDEN = "hidden_candidates"
"""Key in `aux_input`: (R, B, B), the candidates that don't count for each target."""


@dataclass(frozen=True, eq=False, kw_only=True)
class UnlabelledData(Data):
    """N objects, each seen as a vector. The world's attributes, if any, are only for evaluation.

    `array` holds `n_views` × N rows: all objects in the first view, then all in the second.
    """

    first_copies: np.ndarray
    """(N,): for each row, the first that is equal to it. Only those first rows are used."""
    n_views: int = 1

    @property
    def training_sees_labels(self) -> bool:
        return False

    @cached_property
    def object_ids(self) -> np.ndarray:
        return self.first_copies

    @cached_property
    def frequencies(self) -> np.ndarray:
        return (self.first_copies == np.arange(len(self.world))).astype(float)

    @cached_property
    def n_meanings(self) -> int:
        """Each object is a meaning of its own."""
        return int(self.frequencies.sum())

    def splits_evenly(self, options: Options) -> bool:
        return True


@dataclass
class PickInBatch:
    """The batch's B objects are the candidates (R, 1, B, D), and target i is at position i.

    In training, all other objects in the batch are a target's rivals. In evaluation only the next
    `n_distractors` are, which is a random choice, since a split's rows are in random order.
    """

    n_distractors: int

    @property
    def evaluation_batch(self) -> int:
        """A set is cut into batches of at least half this size, so each has enough rivals."""
        return max(EVALUATION_BATCH, 2 * (self.n_distractors + 1))

    def training_batch(self, rows: Tensor, objects: Objects) -> Batch:
        """The agents get two different views of each object, drawn at random."""
        n_views = _data(objects).n_views
        first, offset = objects.streams.uniform("views", (*rows.shape, 2)).double().unbind(-1)
        sender_view = (first * n_views).long()
        receiver_view = (sender_view + 1 + (offset * (n_views - 1)).long()) % n_views
        # A batch is drawn with replacement, and an object must not be its own rival.
        copies = rows.unsqueeze(-1) == rows.unsqueeze(-2)
        copies.diagonal(dim1=-2, dim2=-1).fill_(False)
        return _batch(rows, objects, sender_view, receiver_view, copies)

    def batch(self, rows: Tensor, objects: Objects, sender_view: int = 0) -> Batch:
        """For evaluation. The receiver gets the view after the sender's."""
        size = rows.shape[1]
        position = torch.arange(size, device=rows.device)
        too_far = (position - position[:, None]) % size > self.n_distractors
        receiver_view = (sender_view + 1) % _data(objects).n_views
        return _batch(rows, objects, sender_view, receiver_view, too_far.expand(len(rows), -1, -1))

    def loss(
        self,
        sender_input: Tensor,
        message: Tensor,
        receiver_input: Any,
        receiver_output: Tensor,
        labels: Tensor,
        aux_input: Any,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        logits = receiver_output.masked_fill(aux_input[HIDDEN], -torch.inf)
        losses, acc, _ = cross_entropy(logits.unsqueeze(-2), labels.unsqueeze(-1))
        return losses, {"acc": acc}


def _batch(
    rows: Tensor,
    objects: Objects,
    sender_view: Tensor | int,
    receiver_view: Tensor | int,
    hidden: Tensor,
) -> Batch:
    count = len(objects.data.world)
    targets, candidates = (objects.inputs(rows + count * x) for x in (sender_view, receiver_view))
    position = torch.arange(rows.shape[1], device=rows.device).expand_as(rows)
    return Batch(targets, position, candidates.unsqueeze(1), {HIDDEN: hidden})


def _data(objects: Objects) -> UnlabelledData:
    assert isinstance(objects.data, UnlabelledData)
    return objects.data
