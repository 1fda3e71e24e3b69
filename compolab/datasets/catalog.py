"""The data sets that `--dataset` can name."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from compolab.datasets.features import combinations
from compolab.datasets.images import ImageSet
from compolab.datasets.rendered_shapes3d import open_rendered_shapes3d
from compolab.datasets.shapes3d_factors import DEFAULT_FEATURES, kept_values
from compolab.datasets.world import World
from compolab.errors import InputError


def open_images(
    dataset: str,
    features: Sequence[str] | None = None,
    data_dir: Path | None = None,
    per_combination: int | None = None,
) -> ImageSet:
    return _open(dataset, DEFAULT_FEATURES if features is None else tuple(features))


@lru_cache(maxsize=8)
def _open(dataset: str, features: tuple[str, ...]) -> ImageSet:
    if dataset != "rendered_shapes3d":
        raise InputError(f"--dataset {dataset} is unknown: choose rendered_shapes3d")
    return open_rendered_shapes3d(features)


def symbolic_world(features: Sequence[str] | None = None) -> World:
    """Every combination of some Shapes3D features, once, with no images."""
    features = DEFAULT_FEATURES if features is None else features
    values = kept_values("symbolic", features)
    attributes = {feature: values[feature] for feature in features}
    return World("symbolic", attributes, combinations([len(v) for v in attributes.values()]))
