"""The objects that a task makes its batches from, on the device."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from compolab.datasets.transforms import shuffle_tiles
from compolab.stacked.streams import Streams
from games.parts.data import Data

MAX_KEPT_ONE_HOTS = 2**16  # Entries. A larger table is no faster than making them anew.


@dataclass(eq=False)
class Objects:
    """Looks up objects by their row numbers (R, ...), for each run of a stack."""

    data: Data
    streams: Streams
    pool: Tensor
    """(R, N): the rows that a batch may show beside its own, as in training only training rows.

    A run with fewer than N repeats some.
    """
    all_meanings: Tensor
    """(R, all rows, A). The runs' meanings differ if they are scrambled."""
    cache: dict[Any, Any] = field(default_factory=dict, init=False)
    """For what a task works out from the pool once."""

    def meanings(self, rows: Tensor) -> Tensor:
        """(R, B) -> each attribute's value, (R, B, A)."""
        if not self.data.scrambled and self.all_meanings.numel():
            return torch.embedding(self._shared_meanings, rows)
        index = rows.unsqueeze(-1).expand(-1, -1, self.all_meanings.shape[-1])
        return self.all_meanings.gather(1, index)

    @cached_property
    def _shared_meanings(self) -> Tensor:
        return self.all_meanings[0].contiguous()

    def inputs(self, rows: Tensor) -> Tensor:
        """(R, ...) -> what an agent sees of them, (R, ..., *input shape)."""
        data = self.data
        if data.array is not None:
            return data.table_on(rows.device)[rows]
        if data.images is None:
            if self._all_one_hots is None:
                return self._one_hots(rows)
            return torch.embedding(self._all_one_hots, rows)
        images = data.images.images(rows)
        if data.tile is None:
            return images
        n_tiles = math.prod(data.input_shape[:2]) // data.tile**2
        order = self.streams.uniform("tiles", (*rows.shape, n_tiles)).argsort(-1)
        return shuffle_tiles(images, data.tile, order)

    def _one_hots(self, rows: Tensor) -> Tensor:
        codes = torch.zeros(*rows.shape, *self.data.input_shape, device=rows.device)
        return codes.scatter_(-1, self.data.table_on(rows.device)[rows], 1.0)

    @cached_property
    def _all_one_hots(self) -> Tensor | None:
        count = len(self.data.world)
        is_small = count * self.data.input_shape[0] <= MAX_KEPT_ONE_HOTS
        return self._one_hots(torch.arange(count, device=self.pool.device)) if is_small else None
