"""The objects that a task makes its batches from, on the device."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from compolab.datasets.transforms import shuffle_tiles
from compolab.stacked.streams import Streams
from games.parts.data import Data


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
        index = rows.unsqueeze(-1).expand(-1, -1, self.all_meanings.shape[-1])
        return self.all_meanings.gather(1, index)

    def inputs(self, rows: Tensor) -> Tensor:
        """(R, ...) -> what an agent sees of them, (R, ..., *input shape)."""
        data = self.data
        if data.array is not None:
            return data.table_on(rows.device)[rows]
        if data.images is None:
            codes = torch.zeros(*rows.shape, *data.input_shape, device=rows.device)
            return codes.scatter_(-1, data.table_on(rows.device)[rows], 1.0)
        images = data.images.images(rows)
        if data.tile is None:
            return images
        n_tiles = math.prod(data.input_shape[:2]) // data.tile**2
        order = self.streams.uniform("tiles", (*rows.shape, n_tiles)).argsort(-1)
        return shuffle_tiles(images, data.tile, order)
