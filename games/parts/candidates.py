"""The task of a referential game: pick the target among objects of other meanings."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from compolab.datasets.splits import row_ids
from compolab.errors import InputError
from compolab.stacked.streams import upload
from games.parts.objects import Objects
from games.parts.tasks import Batch, cross_entropy

DIFFERENCES = "differences"
"""Key in `aux_input`: in how many attributes each candidate differs from the target."""


@dataclass
class PickCandidate:
    """The receiver sees C candidates (..., C, *input shape), and gives a logit for each.

    No two candidates share a meaning, every other meaning is equally likely to be among them, and
    their order is random. The label is the target's position.
    """

    n_distractors: int

    def batch(self, rows: Tensor, objects: Objects) -> Batch:
        candidates, position = self.candidates(rows, objects)
        return Batch(objects.inputs(rows), position, objects.inputs(candidates))

    def loss(
        self,
        sender_input: Tensor,
        message: Tensor,
        receiver_input: Any,
        receiver_output: Tensor,
        labels: Tensor,
        aux_input: Any,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        losses, acc, _ = cross_entropy(receiver_output.unsqueeze(-2), labels.unsqueeze(-1))
        if DIFFERENCES not in (aux_input or {}):
            return losses, {"acc": acc}
        # The target must beat its rivals. Those with its own meaning are none.
        differences = aux_input[DIFFERENCES]
        beaten_by = receiver_output >= receiver_output.gather(-1, labels.unsqueeze(-1))
        fewest = differences.masked_fill(differences == 0, 2**14).amin(-1, keepdim=True)
        rivals = {"acc_all": differences > 0, "acc_near": differences == fewest}
        return losses, {name: 1 - (beaten_by & x).any(-1).float() for name, x in rivals.items()}

    def hard_batch(self, rows: Tensor, objects: Objects) -> Batch:
        """All B targets share their candidates (R, 1, C, ...): themselves, and every meaning.

        `loss` then scores the target against all other meanings, and against its near misses:
        the meanings that differ from it in the fewest attributes.
        """
        pool = self._pool(objects)
        last = pool.n_meanings[:, 0] - 1
        numbers = torch.arange(pool.starts.shape[1], device=rows.device).minimum(last)
        others = pool.rows.gather(1, pool.starts.gather(1, numbers))
        unequal = objects.meanings(rows).unsqueeze(2) != objects.meanings(others).unsqueeze(1)
        differences = pad(unequal.sum(-1, dtype=torch.int16), (rows.shape[1], 0))
        position = torch.arange(rows.shape[1], device=rows.device).expand_as(rows)
        candidates = objects.inputs(torch.cat([rows, others], dim=1)).unsqueeze(1)
        return Batch(objects.inputs(rows), position, candidates, {DIFFERENCES: differences})

    def _pool(self, objects: Objects) -> "PoolByMeaning":
        if PoolByMeaning not in objects.cache:
            objects.cache[PoolByMeaning] = _by_meaning(objects, self.n_distractors)
        return objects.cache[PoolByMeaning]

    def candidates(self, rows: Tensor, objects: Objects) -> tuple[Tensor, Tensor]:
        """Targets (R, B) -> the candidates' rows (R, B, C), and the target's position (R, B)."""
        pool, n = self._pool(objects), self.n_distractors
        draws = objects.streams.uniform("candidates", (*rows.shape, 3 * n + 1)).double()
        for_meanings, for_rows, for_order = draws.split([n, n, n + 1], dim=-1)

        others = distinct_below(pool.n_meanings - 1, for_meanings)
        others += others >= pool.meaning_of_row.gather(1, rows).unsqueeze(-1)  # Skips the target's.
        start, count = (each.gather(1, others.flatten(1)) for each in (pool.starts, pool.counts))
        distractors = pool.rows.gather(1, start + (for_rows.flatten(1) * count).long())
        candidates = torch.cat([rows.unsqueeze(-1), distractors.view_as(others)], dim=-1)
        order = for_order.argsort(-1)
        return candidates.gather(-1, order), order.argmin(-1)


def distinct_below(limit: Tensor, draws: Tensor) -> Tensor:
    """Floyd's algorithm: from K uniform draws (..., K), K different integers below `limit`."""
    n = draws.shape[-1]
    tops = limit - n + torch.arange(n, device=draws.device)
    chosen = (draws * (tops + 1)).long()
    for k in range(1, n):
        taken = (chosen[..., :k] == chosen[..., k, None]).any(-1)
        chosen[..., k] = torch.where(taken, tops[..., k], chosen[..., k])
    return chosen


class PoolByMeaning(NamedTuple):
    """Each run's pool, sorted by meaning. Meanings are numbered within the run's pool."""

    rows: Tensor
    starts: Tensor
    counts: Tensor
    meaning_of_row: Tensor
    n_meanings: Tensor


def _by_meaning(objects: Objects, n_distractors: int) -> PoolByMeaning:
    meanings, by_run = row_ids(objects.data.world.meanings), []
    for padded in objects.pool.cpu().numpy():
        pool = padded[np.sort(np.unique(padded, return_index=True)[1])]
        present, counts = np.unique(meanings[pool], return_counts=True)
        if len(present) <= n_distractors:
            raise InputError(f"{n_distractors} distractors need more than {len(present)} meanings")
        counts = np.pad(counts, (0, meanings.max() + 1 - len(present)))
        rows = np.resize(pool[np.argsort(meanings[pool], kind="stable")], len(padded))
        numbers = np.searchsorted(present, meanings)
        by_run.append((rows, counts.cumsum() - counts, counts, numbers, [[len(present)]]))
    parts = (upload(np.stack(part), objects.pool.device) for part in zip(*by_run, strict=True))
    return PoolByMeaning(*parts)
