"""What a game needs to know of a data set."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class World:
    """N objects, each described by A attributes."""

    name: str
    """Stands in every result, so that a rendered set is never taken for a real one."""
    attributes: dict[str, tuple[str, ...]]
    """Each attribute's name, and the names of its values."""
    meanings: np.ndarray
    """(N, A) int64: each object's values, as indices into `attributes`."""
    weights: np.ndarray | None = None
    """(N,) float: how often training shows each object, relative to the others. None is equal."""

    @property
    def n_values(self) -> tuple[int, ...]:
        return tuple(len(values) for values in self.attributes.values())

    def __len__(self) -> int:
        return len(self.meanings)
