"""Shuffled tiles and scrambled labels (Kuciński et al. 2021, appendices D.7 and D.8)."""

import numpy as np
import torch
from torch import Tensor

from compolab.datasets.splits import row_ids


def shuffle_tiles(images: Tensor, tile: int, order: Tensor) -> Tensor:
    """Rearrange square tiles: images (..., H, W, C), and a permutation (..., tiles) for each."""
    height, width, channels = images.shape[-3:]
    grid = images.reshape(-1, height // tile, tile, width // tile, tile * channels).transpose(2, 3)
    tiles = grid.reshape(len(grid), -1, tile * tile * channels)
    order = order.reshape(len(grid), -1)
    offsets = torch.arange(len(grid), device=order.device)[:, None] * order.shape[1]
    shuffled = tiles.flatten(0, 1).index_select(0, (order + offsets).flatten())
    return shuffled.view(grid.shape).transpose(2, 3).reshape(images.shape)


def scramble(meanings: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Relabel by a random bijection among the distinct meanings: (N, A) -> (N, A)."""
    ids = row_ids(meanings)
    distinct = meanings[np.unique(ids, return_index=True)[1]]
    return rng.permutation(distinct)[ids]
