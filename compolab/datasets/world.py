"""A data set's objects and their attributes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from compolab.errors import InputError


@dataclass(frozen=True, eq=False)
class World:
    """N objects, each described by A attributes."""

    name: str
    """Appears in every result, so that a rendered set is never taken for a real one."""
    attributes: dict[str, tuple[str, ...]]
    """Each attribute's name, and the names of its values."""
    meanings: np.ndarray
    """(N, A) int64: each object's values, as indices into `attributes`."""
    weights: np.ndarray | None = None
    """(N,) float: how often training shows each object, relative to the others. None is equal."""

    @classmethod
    def grid(cls, name: str, attributes: dict[str, tuple[str, ...]]) -> Self:
        """Every combination of values, with the last attribute changing fastest."""
        indices = np.indices([len(values) for values in attributes.values()], dtype=np.int64)
        return cls(name, attributes, np.ascontiguousarray(indices.reshape(len(attributes), -1).T))

    @classmethod
    def from_columns(
        cls, name: str, columns: Mapping[str, np.ndarray], as_text: Callable[[Any], str] = str
    ) -> Self:
        """N objects from an array (N,) for each attribute. Each attribute's values are sorted."""
        attributes, indices = {}, []
        for attribute, column in columns.items():
            values, index = np.unique(column, return_inverse=True)
            attributes[attribute] = tuple(map(as_text, values))
            indices.append(index)
        return cls(name, attributes, np.stack(indices, axis=1, dtype=np.int64))

    @classmethod
    def unlabelled(cls, name: str, count: int) -> Self:
        return cls(name, {}, np.zeros((count, 0), np.int64))

    @property
    def n_values(self) -> tuple[int, ...]:
        return tuple(len(values) for values in self.attributes.values())

    def __len__(self) -> int:
        return len(self.meanings)

    def keep(self, features: Sequence[str] | None) -> "World":
        """The same objects, with only the attributes `features`: by default, all that vary."""
        varying = [name for name, values in self.attributes.items() if len(values) > 1]
        if not varying:
            raise InputError(f"--dataset {self.name}: all its objects have the same attributes")
        features = varying if features is None else features
        check_features(self.name, features, self.attributes)
        if constant := [feature for feature in features if feature not in varying]:
            raise InputError(f"--features: {constant[0]} has only one value in {self.name}")
        columns = [list(self.attributes).index(feature) for feature in features]
        attributes = {feature: self.attributes[feature] for feature in features}
        return World(self.name, attributes, np.ascontiguousarray(self.meanings[:, columns]))


def numbered(count: int) -> tuple[str, ...]:
    """Names for `count` values that have none."""
    return tuple(map(str, range(count)))


def check_features(dataset: str, features: Sequence[str], attributes: Collection[str]) -> None:
    known = ", ".join(attributes)
    if not features:
        raise InputError(f"--features is empty: choose from {known}")
    for feature in features:
        if feature not in attributes:
            raise InputError(f"--features: {dataset} has no {feature!r}; choose from {known}")
        if features.count(feature) > 1:
            raise InputError(f"--features names {feature} twice")
