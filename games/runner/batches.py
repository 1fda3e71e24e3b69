"""The batches that a stack of runs draws from its game's data."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from compolab.datasets.splits import row_ids
from compolab.engine.meanings import MEANINGS
from compolab.stacked.streams import Streams, upload
from games.parts.data import EVALUATION_BATCH
from games.parts.objects import Objects
from games.parts.tasks import Batch, Task
from games.runner.run import Run

MAX_TEST_MEANINGS = 10_000  # Topsim takes time in the square of the distinct rows.
MAX_TRAIN_ROWS_EVALUATED = 2048
MIN_TRIALS = 500
INDEX_BLOCK = 100  # Updates whose rows are drawn at once.

COUNTED = "counted"
"""Key in `aux_input`, if the runs' sets differ in size: the runs (R,) that this batch is for."""

Rows = Sequence[np.ndarray]
"""Row numbers for each run. Their counts may differ."""
MakeBatch = Callable[[Tensor, Objects], Batch]


class Batches:
    """Each run's split, and its batches on the device.

    A run's split and meanings follow from its seed, unless `split_seeds` gives it another run's.
    """

    def __init__(
        self, run: Run, task: Task, streams: Streams, split_seeds: Sequence[int] = ()
    ) -> None:
        self.run, self.task, self.streams = run, task, streams
        seeds, data = split_seeds or streams.seeds, run.data
        splits = [data.split(run.options, seed) for seed in seeds]
        self.train_rows, self.test_rows, self.zero_shot_rows = zip(*splits, strict=True)
        by_run = [data.meanings(seed) for seed in (seeds if data.scrambled else seeds[:1])]
        meanings = upload(np.stack(by_run), streams.device).expand(len(seeds), -1, -1)
        everything = torch.arange(len(data.world), device=streams.device).expand(len(seeds), -1)
        known = meanings if data.training_sees_labels else meanings[..., :0]
        self.training_objects = Objects(data, streams, self.stacked(self.train_rows), known)
        self.seen_objects = self.all_objects = Objects(data, streams, everything, meanings)
        if run.options.holds_out:
            seen = self.stacked([np.concatenate([split.train, split.test]) for split in splits])
            self.seen_objects = Objects(data, streams, seen, meanings)
        if data.n_meanings > MAX_TEST_MEANINGS:
            self.test_rows = tuple(rows[:MAX_TEST_MEANINGS] for rows in self.test_rows)

    def training(self, updates: int) -> "RandomBatches":
        return RandomBatches(self, updates)

    def test(self) -> "OrderedBatches":
        return OrderedBatches(self, self._trials(self.test_rows), self.seen_objects, "evaluation")

    def trained(self) -> "OrderedBatches":
        rows = self._trials([rows[:MAX_TRAIN_ROWS_EVALUATED] for rows in self.train_rows])
        return OrderedBatches(self, rows, self.training_objects, "training set")

    def zero_shot(self) -> "OrderedBatches":
        rows = self._trials(self.zero_shot_rows)
        return OrderedBatches(self, rows, self.all_objects, "held-out set")

    def language(self) -> "OrderedBatches":
        """The rows that every language metric gets."""
        if not self.run.data.whole_language:
            return self.test()
        parts = zip(self.test_rows, self.zero_shot_rows, self.train_rows, strict=True)
        rows = [np.concatenate(each)[:MAX_TEST_MEANINGS] for each in parts]
        if self.run.data.trains_on_all:  # Then the test set is the training set.
            rows = [each[: np.count_nonzero(self.run.data.frequencies)] for each in rows]
        return OrderedBatches(self, rows, self.all_objects, "language")

    def get(self, rows: Tensor, objects: Objects, make: MakeBatch | None = None) -> Batch:
        """The task's batch about `rows` (R, B), without the run axis for a game that has none."""
        *tensors, aux_input = (make or self.task.batch)(rows, objects)
        aux_input = {**(aux_input or {}), MEANINGS: objects.meanings(rows), "rows": rows}
        if self.run.structure.run_axis:
            return Batch._make([*tensors, aux_input])
        alone: list[Any] = [None if tensor is None else tensor[0] for tensor in tensors]
        return Batch._make([*alone, {name: tensor[0] for name, tensor in aux_input.items()}])

    def for_training(self, rows: Tensor) -> Batch:
        """A task may have a `training_batch` that differs from its `batch` for evaluation."""
        return self.get(rows, self.training_objects, getattr(self.task, "training_batch", None))

    def stacked(self, rows: Rows, size: int | None = None) -> Tensor:
        """(R, size), by default as long as the longest. Each run's rows are cut or repeated."""
        size = size or max(map(len, rows))
        return upload(np.stack([np.resize(each, size) for each in rows]), self.streams.device)

    def draw(self, shape: tuple[int, int]) -> Tensor:
        """For (updates, B): positions in each run's training rows, (updates, R, B)."""
        runs = zip(self.streams.generators("rows"), self.train_rows, self._odds, strict=True)
        picks = [
            rng.integers(len(rows), size=shape) if p is None else rng.choice(len(rows), shape, p=p)
            for rng, rows, p in runs
        ]
        return upload(np.stack(picks, axis=1), self.streams.device)

    def _trials(self, rows: Rows) -> Rows:
        """Where the language has its own rows, a small set is played several times over."""
        if not self.run.data.whole_language:
            return rows
        return [np.tile(each, math.ceil(MIN_TRIALS / len(each))) for each in rows]

    @cached_property
    def _ranks(self) -> np.ndarray:
        """Each row's meaning, counted from 1 in sorted order."""
        return row_ids(self.run.data.world.meanings) + 1

    @cached_property
    def _odds(self) -> list[np.ndarray | None]:
        """The probability of each of a run's training rows, or None if all are equal."""
        exponent, odds = self.run.options.power_law, list[np.ndarray | None]()
        for rows in self.train_rows:
            weights = self.run.data.frequencies[rows]
            if exponent:  # The rows of one meaning share its 1 / rank^exponent.
                ranks = self._ranks[rows]
                weights *= (ranks / ranks.min()) ** -exponent / np.bincount(ranks, weights)[ranks]
            odds.append(weights / weights.sum() if exponent or np.ptp(weights) else None)
        return odds


@dataclass
class RandomBatches:
    """An epoch of batches drawn from the training rows, with replacement."""

    batches: Batches
    updates: int

    def __len__(self) -> int:
        return self.updates

    def __iter__(self) -> Iterator[Batch]:
        batches, objects = self.batches, self.batches.training_objects
        for done in range(0, self.updates, INDEX_BLOCK):
            shape = min(INDEX_BLOCK, self.updates - done), batches.run.options.batch_size
            picks = batches.draw(shape)
            for rows in objects.pool.expand(len(picks), -1, -1).gather(2, picks):
                yield batches.for_training(rows)


@dataclass
class OrderedBatches:
    """Each of a run's `rows` once, in batches of nearly equal size.

    Runs whose sets differ in size take turns, so each gets the batches and draws it gets alone.
    """

    batches: Batches
    rows: Rows
    objects: Objects
    phase: str
    """Names the random draws, which don't depend on what was evaluated before."""
    make: MakeBatch | None = None

    def __iter__(self) -> Iterator[Batch]:
        streams, sizes = self.batches.streams, np.array([len(each) for each in self.rows])
        for size in np.unique(sizes).tolist():
            streams.restart(streams.epoch, self.phase)
            counted = {COUNTED: upload(sizes == size, streams.device)} if np.ptp(sizes) else {}
            stacked = self.batches.stacked(self.rows, size)
            largest = getattr(self.batches.task, "evaluation_batch", EVALUATION_BATCH)
            for rows in stacked.tensor_split(math.ceil(size / largest), dim=1):
                batch = self.batches.get(rows, self.objects, self.make)
                yield batch._replace(aux_input={**(batch.aux_input or {}), **counted})
