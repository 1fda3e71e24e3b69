"""The factors of Shapes3D (Burgess and Kim 2018), and the part of it that the paper uses."""

from collections.abc import Sequence

import numpy as np

from compolab.datasets.features import check_features

HUES = np.arange(10) / 10
SCALES = np.linspace(0.75, 1.25, 8)
SHAPES = ("cube", "cylinder", "sphere", "capsule")
ORIENTATIONS = np.linspace(-30, 30, 15)

_COLOURS = ("red", "orange", "yellow", "green", "mint", "cyan", "blue", "indigo", "violet", "pink")
FACTORS = {
    "floor_hue": _COLOURS,
    "wall_hue": _COLOURS,
    "object_hue": _COLOURS,
    "scale": tuple(f"{scale:.2f}" for scale in SCALES),
    "shape": SHAPES,
    "orientation": tuple(f"{degrees:.0f}" for degrees in ORIENTATIONS),
}
"""Value names, in the order of the published file: the first factor changes slowest."""

DEFAULT_FEATURES = ("object_hue", "shape")
KEPT_HUES = 4


def kept_values(dataset: str, features: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Every factor's values, with the object's hue and any hue among `features` cut to four."""
    check_features(dataset, features, FACTORS)
    cut = {"object_hue", *(feature for feature in features if feature.endswith("_hue"))}
    return {name: values[:KEPT_HUES] if name in cut else values for name, values in FACTORS.items()}
