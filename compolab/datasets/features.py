"""Choosing which of a data set's attributes the agents talk about."""

from collections.abc import Collection, Sequence

import numpy as np

from compolab.datasets.world import World
from compolab.errors import InputError


def check_features(dataset: str, features: Sequence[str], factors: Collection[str]) -> None:
    known = ", ".join(factors)
    if not features:
        raise InputError(f"--features is empty: choose from {known}")
    for feature in features:
        if feature not in factors:
            raise InputError(f"--features: {dataset} has no {feature!r}; choose from {known}")
        if features.count(feature) > 1:
            raise InputError(f"--features names {feature} twice")


def keep_features(world: World, features: Sequence[str] | None) -> World:
    """The same objects, with only the attributes `features`: by default, all that vary."""
    if features is None:
        features = [name for name, values in world.attributes.items() if len(values) > 1]
        if not features:
            raise InputError(f"--dataset {world.name}: all its images have the same attributes")
    check_features(world.name, features, world.attributes)
    for feature in features:
        if len(world.attributes[feature]) < 2:
            raise InputError(f"--features: {feature} has only one value in {world.name}")
    columns = [list(world.attributes).index(feature) for feature in features]
    attributes = {feature: world.attributes[feature] for feature in features}
    return World(world.name, attributes, np.ascontiguousarray(world.meanings[:, columns]))


def drop_absent_values(world: World) -> World:
    """The same objects, with only the values that occur among them."""
    attributes, columns = {}, []
    for (name, values), column in zip(world.attributes.items(), world.meanings.T, strict=True):
        present = np.bincount(column, minlength=len(values)) > 0
        attributes[name] = tuple(values[code] for code in np.flatnonzero(present))
        columns.append((present.cumsum() - 1)[column])
    return World(world.name, attributes, np.stack(columns, axis=1))


def combinations(sizes: Sequence[int]) -> np.ndarray:
    """(product of sizes, A) int64: every combination, the last attribute changing fastest."""
    return np.ascontiguousarray(np.indices(sizes, dtype=np.int64).reshape(len(sizes), -1).T)
