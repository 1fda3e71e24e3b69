"""The batches that a stack of runs draws from its game's data."""

import math
from collections.abc import Iterator, Sequence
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
MIN_TRIALS = 500
INDEX_BLOCK = 100  # Updates whose rows are drawn at once.


class Batches:
    """Each run's split, and its batches on the device.

    A run's split and meanings follow from its seed, unless `split_seeds` lends it another run's.
    """

    evaluation_size = EVALUATION_BATCH

    def __init__(
        self, run: Run, task: Task, streams: Streams, split_seeds: Sequence[int] = ()
    ) -> None:
        self.run, self.task, self.streams = run, task, streams
        seeds, device, data = split_seeds or streams.seeds, streams.device, run.data
        splits = [data.split(run.options, seed) for seed in seeds]
        self.train_rows, self.test_rows, self.zero_shot_rows = (
            upload(np.stack([getattr(split, part) for split in splits]), device)
            for part in ("train", "test", "zero_shot")
        )
        by_run = [data.meanings(seed) for seed in (seeds if data.scrambled else seeds[:1])]
        meanings = upload(np.stack(by_run), device).expand(len(seeds), -1, -1)
        everything = torch.arange(len(data.world), device=device).expand(len(seeds), -1)
        self.training_objects = Objects(data, streams, self.train_rows, meanings)
        self.all_objects = Objects(data, streams, everything, meanings)
        self.seen_objects = self.all_objects
        if self.zero_shot_rows.numel():
            seen = torch.cat([self.train_rows, self.test_rows], dim=1)
            self.seen_objects = Objects(data, streams, seen, meanings)
        if len(data.world) > MAX_TEST_MEANINGS and self._ranks.max() > MAX_TEST_MEANINGS:
            self.test_rows = self.test_rows[:, :MAX_TEST_MEANINGS]

    def training(self, updates: int) -> "RandomBatches":
        return RandomBatches(self, updates)

    def test(self) -> "OrderedBatches":
        return self.trials(self.test_rows, self.seen_objects)

    def language(self) -> "OrderedBatches":
        rows = torch.cat([self.test_rows, self.zero_shot_rows, self.train_rows], dim=1)
        n_objects = min(len(self.run.data.world), MAX_TEST_MEANINGS)
        return OrderedBatches(self, rows[:, :n_objects], self.all_objects)

    def trials(self, rows: Tensor, objects: Objects) -> "OrderedBatches":
        """Batches for an accuracy. Few objects come several times, unless they score a language."""
        if self.run.data.whole_language:
            rows = rows.repeat(1, math.ceil(MIN_TRIALS / rows.shape[1]))
        return OrderedBatches(self, rows, objects)

    def get(self, rows: Tensor, objects: Objects) -> Batch:
        """The task's batch about `rows` (R, B), without the run axis for a game that has none."""
        *tensors, aux_input = self.task.batch(rows, objects)
        aux_input = {**(aux_input or {}), MEANINGS: objects.meanings(rows), "rows": rows}
        if self.run.anatomy.run_axis:
            return Batch(*tensors, aux_input)  # type: ignore[call-arg, arg-type]
        alone: list[Any] = [None if tensor is None else tensor[0] for tensor in tensors]
        return Batch(*alone, {name: tensor[0] for name, tensor in aux_input.items()})  # type: ignore[call-arg, arg-type]

    def draw(self, shape: tuple[int, int]) -> Tensor:
        """For (updates, B): positions in each run's training rows, (updates, R, B)."""
        rngs, n_rows = self.streams.generators("rows"), self.train_rows.shape[1]
        if not self.run.options.power_law:
            picks = [rng.integers(n_rows, size=shape) for rng in rngs]
        else:
            picks = [
                rng.choice(n_rows, shape, p=p) for rng, p in zip(rngs, self._odds, strict=True)
            ]
        return upload(np.stack(picks, axis=1), self.streams.device)

    @cached_property
    def _ranks(self) -> np.ndarray:
        """Each row's meaning, counted from 1 in sorted order."""
        return row_ids(self.run.data.world.meanings) + 1

    @cached_property
    def _odds(self) -> list[np.ndarray]:
        """Each training row's probability. The rows of one meaning divide its 1 / rank^exponent."""
        odds = []
        for ranks in self._ranks[self.train_rows.cpu().numpy()]:
            weights = (ranks / ranks.min()) ** -self.run.options.power_law
            weights /= np.bincount(ranks)[ranks]
            odds.append(weights / weights.sum())
        return odds


@dataclass
class RandomBatches:
    """An epoch of batches drawn from the training rows, with replacement."""

    batches: Batches
    updates: int

    def __len__(self) -> int:
        return self.updates

    def __iter__(self) -> Iterator[Batch]:
        batches, batch_size = self.batches, self.batches.run.options.batch_size
        for done in range(0, self.updates, INDEX_BLOCK):
            picks = batches.draw((min(INDEX_BLOCK, self.updates - done), batch_size))
            for rows in batches.train_rows.expand(len(picks), -1, -1).gather(2, picks):
                yield batches.get(rows, batches.training_objects)


@dataclass
class OrderedBatches:
    """Each of `rows` (R, N) once, in batches of nearly equal size."""

    batches: Batches
    rows: Tensor
    objects: Objects

    def __iter__(self) -> Iterator[Batch]:
        n_batches = math.ceil(self.rows.shape[1] / self.batches.evaluation_size)
        for rows in self.rows.tensor_split(n_batches, dim=1):
            yield self.batches.get(rows, self.objects)
