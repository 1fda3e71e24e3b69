"""A game's objects: what the sender sees of each, what it means, and how a run splits them."""

import json
import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from compolab.datasets.embeddings import Embeddings
from compolab.datasets.images import ImageSet
from compolab.datasets.splits import Split, hold_out, row_ids, split_rows, without_trained_copies
from compolab.datasets.transforms import scramble
from compolab.datasets.world import World
from compolab.errors import InputError
from compolab.files.records import DATA, digest
from compolab.stacked.streams import generator, upload
from games.options import Options

EVALUATION_BATCH = 256
REPEATS = 100  # Enough that pairs of equal meanings weigh in topsim as they do among images.


@dataclass(frozen=True, eq=False)
class Data:
    """The sender sees an object's row of `inputs`, else its image, else one-hots of its meaning."""

    world: World
    images: ImageSet | None = None
    inputs: np.ndarray | None = None
    one_class: bool = False
    """One one-hot for the whole meaning, in place of one for each attribute."""
    tile: int | None = None
    scrambled: bool = False
    trains_on_all: bool = False
    """Test on the training objects, since there are too few to spare any."""
    whole_language: bool = False
    """Score the language on all objects, once each, and not on the test set alone."""
    embeddings: Embeddings | None = None
    """Set if the `inputs` are a backbone's features of the `images`."""
    _tables: dict[torch.device, Tensor] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_columns(cls, name: str, attributes: Mapping[str, Any], inputs: Any = None) -> Self:
        """N objects, from a column of N values for each attribute, and what the sender sees.

        `inputs` is an array (N, ...) of numbers. Without it, the sender sees one-hots.
        """
        columns = {key: np.asarray(values) for key, values in attributes.items()}
        shapes = {column.shape for column in columns.values()}
        if len(shapes) != 1 or len(shape := shapes.pop()) != 1 or not shape[0]:
            raise InputError("each attribute needs one value for each object, and all equally many")
        if inputs is not None:
            inputs = np.array(inputs, order="C", ndmin=1)
            inputs = inputs.astype(np.float32) if inputs.dtype.kind == "f" else inputs
            if len(inputs) != shape[0] or inputs.dtype.kind not in "fiub":
                raise InputError(
                    f"inputs must be numbers, with a row for each of {shape[0]} objects"
                )
        return cls(World.from_columns(name, columns), inputs=inputs)

    @property
    def input_kind(self) -> str:
        """Stored with a run, so that it can be asked about an object without its data."""
        if self.inputs is not None:
            return self.inputs.dtype.name
        if self.images is not None:
            return "images"
        return "class" if self.one_class else "attributes"

    @property
    def input_shape(self) -> tuple[int, ...]:
        if self.inputs is not None:
            return self.inputs.shape[1:]
        if self.images is not None:
            return self.images.image_shape
        return (len(self.world) if self.one_class else sum(self.world.n_values),)

    @property
    def shows_pixels(self) -> bool:
        return self.images is not None and self.inputs is None

    @property
    def training_sees_labels(self) -> bool:
        return True

    @property
    def array(self) -> np.ndarray | None:
        """(N, ...): what batches hold of each object, unless that is an image or one-hots."""
        return self.inputs

    def table_on(self, device: torch.device) -> Tensor:
        """`array` or, without one, the columns (N, ones) in which each object's one-hots are 1."""
        if device not in self._tables:
            meanings, n_values = self.world.meanings, self.world.n_values
            if (table := self.array) is None and self.one_class:
                table = np.ravel_multi_index(tuple(meanings.T), n_values)[:, None]
            elif table is None:
                table = meanings + np.cumsum([0, *n_values[:-1]])
            self._tables[device] = upload(table, device)
        return self._tables[device]

    def connect(self, game: nn.Module) -> None:
        """Give the agents whatever comes with the data, such as pretrained weights."""

    def seen_by(self, model: Mapping[str, Tensor]) -> "Data":
        """This data as a checkpoint's agents saw it. Their own vision may give other inputs."""
        return self

    @property
    def pretrained(self) -> dict[str, str] | None:
        """The `recipe` and `weights` of any pretrained vision. Runs in a stack must share them."""
        if self.embeddings is None:
            return None
        return {"recipe": self.embeddings.backbone, "weights": self.embeddings.weights_digest}

    def digests(self, with_pixels: bool) -> dict[str, str]:
        """What a resumed run compares, to notice that its data has changed."""
        inputs = None if self.embeddings else self.inputs  # Features differ by a CPU's rounding.
        arrays, more = (self.world.meanings, inputs, self.world.weights), {}
        checksums = [zlib.crc32(np.ascontiguousarray(x).data) for x in arrays if x is not None]
        if self.embeddings is not None:
            more = {"pictures": self.embeddings.pictures_digest} if with_pixels else {}
            more["vision"] = self.embeddings.weights_digest
        elif self.images is not None and with_pixels:
            checksums += self.images.checksum
        return {DATA: digest(json.dumps([self.world.attributes, checksums]).encode())} | more

    @cached_property
    def n_meanings(self) -> int:
        return int(row_ids(self.world.meanings).max()) + 1

    @cached_property
    def object_ids(self) -> np.ndarray:
        """An id for each row. Equal inputs share one. For equal images, see `split`."""
        if self.images is not None:
            return np.arange(len(self.world))
        if self.inputs is None:
            return row_ids(self.world.meanings)
        return np.unique(self.inputs.reshape(len(self.world), -1), axis=0, return_inverse=True)[1]

    @cached_property
    def frequencies(self) -> np.ndarray:
        """(N,): how often each row occurs. The first of equal rows has them all, and the rest 0."""
        ids = row_ids(np.column_stack([self.object_ids, self.world.meanings]))
        frequencies = np.zeros(len(ids))
        frequencies[np.unique(ids, return_index=True)[1]] = np.bincount(ids, self.world.weights)
        return frequencies

    def meanings(self, seed: int) -> np.ndarray:
        meanings = self.world.meanings
        return scramble(meanings, generator(seed, "scramble")) if self.scrambled else meanings

    def split(self, options: Options, seed: int) -> Split:
        """The seed's split. A repeated row appears once, and is drawn by its `frequencies`."""
        rng, meanings = generator(seed, "split"), self.meanings(seed)
        held_out = hold_out(
            replace(self.world, meanings=meanings),
            rng,
            options.holdout,
            options.holdout_attributes,
            options.holdout_combinations,
            options.holdout_value,
        )
        if self.trains_on_all:
            repeats = 1 if self.whole_language or self.images is not None else REPEATS
            seen, unseen = (np.tile(np.flatnonzero(x), repeats) for x in (~held_out, held_out))
            split = Split(seen, rng.permutation(seen), unseen)
        else:
            split = split_rows(self.object_ids, meanings, held_out, options.train_fraction, rng)
            if self.images is not None:
                split = without_trained_copies(split, self.images.first_copies)
        return Split(*(rows[self.frequencies[rows] > 0] for rows in split))

    def splits_evenly(self, options: Options) -> bool:
        """Whether every seed's split has the same sizes."""
        if self.images is not None and not self.trains_on_all and self.images.has_copies:
            return False
        distinct = self.frequencies > 0
        groups = [self.object_ids[distinct]]
        if options.holds_out:
            meanings = self.world.meanings[distinct]
            groups.append(row_ids(meanings))
            if groups[-1].max() + 1 < math.prod(self.world.n_values):
                return False
        return all(np.ptp(np.unique(ids, return_counts=True)[1]) == 0 for ids in groups)
