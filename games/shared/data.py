"""A game's data, and the batches that a stack of runs draws from it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from compolab.datasets.images import ImageSet
from compolab.datasets.splits import Split, hold_out, row_ids, split_rows
from compolab.datasets.transforms import scramble, shuffle_tiles
from compolab.datasets.world import World
from compolab.engine.streams import Streams, generator, upload
from games.shared.options import Options

EVALUATION_BATCH = 256
TRAIN_ROWS_EVALUATED = 2048
MAX_TEST_MEANINGS = 10_000  # Topsim takes time in the square of the distinct rows.
REPEATS = 100  # Enough that pairs of equal meanings weigh in topsim as they do among images.
INDEX_BLOCK = 100  # Updates whose rows are drawn at once.

Batch = tuple[Tensor, Tensor]


@dataclass(frozen=True, eq=False)
class Data:
    """The sender sees an object's image if there are images, else its attributes' one-hots."""

    world: World
    images: ImageSet | None = None
    tile: int | None = None
    scrambled: bool = False
    trains_on_all: bool = False

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.images.image_shape if self.images else (sum(self.world.n_values),)

    @cached_property
    def objects(self) -> np.ndarray:
        """An id for each row. Rows of one meaning are one object, unless their images differ."""
        return np.arange(len(self.world)) if self.images else row_ids(self.world.meanings)

    def labels(self, seed: int) -> np.ndarray:
        meanings = self.world.meanings
        return scramble(meanings, generator(seed, "scramble")) if self.scrambled else meanings

    def split(self, options: Options, seed: int) -> Split:
        rng, labels = generator(seed, "split"), self.labels(seed)
        held_out = hold_out(labels, options.holdout, rng)
        if not self.trains_on_all:
            return split_rows(self.objects, labels, held_out, options.train_fraction, rng)
        seen, unseen = (np.tile(np.flatnonzero(part), REPEATS) for part in (~held_out, held_out))
        return Split(seen, rng.permutation(seen), unseen)

    def splits_evenly(self, options: Options) -> bool:
        """Whether every seed's split has the same sizes, as the runs of a stack need."""
        groups = [self.objects]
        if options.holdout:
            groups += [row_ids(self.world.meanings), row_ids(self.world.meanings[:, :2])]
        return all(np.ptp(np.bincount(ids)) == 0 for ids in groups)


class Batches:
    """Turns each run's row numbers into batches, on the device.

    A run's split and labels follow from its seed, unless `split_seeds` lends it another run's.
    """

    def __init__(
        self, data: Data, options: Options, streams: Streams, split_seeds: Sequence[int] = ()
    ) -> None:
        self.data, self.streams, self.batch_size = data, streams, options.batch_size
        seeds, device, world = split_seeds or streams.seeds, streams.device, data.world
        splits = [data.split(options, seed) for seed in seeds]
        self.train_rows, self.test_rows, self.zero_shot_rows = (
            upload(np.stack([getattr(split, part) for split in splits]), device)
            for part in ("train", "test", "zero_shot")
        )
        if len(world) > MAX_TEST_MEANINGS and row_ids(world.meanings).max() >= MAX_TEST_MEANINGS:
            self.test_rows = self.test_rows[:, :MAX_TEST_MEANINGS]
        labelled = [data.labels(seed) for seed in (seeds if data.scrambled else seeds[:1])]
        self._labels = upload(np.stack(labelled), device).expand(len(seeds), -1, -1)
        self._hot_columns = upload(world.meanings + np.cumsum([0, *world.n_values[:-1]]), device)

    def training(self, updates: int) -> "RandomBatches":
        return RandomBatches(self, updates)

    def evaluation(self, rows: Tensor) -> "OrderedBatches":
        return OrderedBatches(self, rows)

    def get(self, rows: Tensor) -> Batch:
        """Row numbers (R, B) -> the sender's input (R, B, ...) and the labels (R, B, A)."""
        labels = self._labels.gather(1, rows.unsqueeze(-1).expand(-1, -1, self._labels.shape[-1]))
        return self.inputs(rows), labels

    def inputs(self, rows: Tensor) -> Tensor:
        if self.data.images is None:
            codes = torch.zeros(*rows.shape, *self.data.input_shape, device=rows.device)
            return codes.scatter_(-1, self._hot_columns[rows], 1.0)
        images = self.data.images.images(rows)
        if (tile := self.data.tile) is None:
            return images
        n_tiles = math.prod(images.shape[2:4]) // tile**2
        order = self.streams.uniform("tiles", (*rows.shape, n_tiles)).argsort(-1)
        return shuffle_tiles(images, tile, order)


@dataclass
class RandomBatches:
    """An epoch of batches drawn from the training rows, with replacement."""

    batches: Batches
    updates: int

    def __len__(self) -> int:
        return self.updates

    def __iter__(self) -> Iterator[Batch]:
        rows, streams = self.batches.train_rows, self.batches.streams
        for done in range(0, self.updates, INDEX_BLOCK):
            shape = (min(INDEX_BLOCK, self.updates - done), self.batches.batch_size)
            picks = [rng.integers(rows.shape[1], size=shape) for rng in streams.generators("rows")]
            for pick in upload(np.stack(picks, axis=1), streams.device):
                yield self.batches.get(rows.gather(1, pick))


@dataclass
class OrderedBatches:
    """Each of `rows` (R, N) once, in batches of nearly equal size."""

    batches: Batches
    rows: Tensor

    def __iter__(self) -> Iterator[Batch]:
        n_batches = math.ceil(self.rows.shape[1] / EVALUATION_BATCH)
        return map(self.batches.get, self.rows.tensor_split(n_batches, dim=1))
