"""An imitation of Shapes3D that needs no download.

Its 192,000 images show only 480 geometries, and a thin strip of an image seldom shows floor, wall
and object at once. So the cache holds the distinct strips, and a batch is one gather from them.
"""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from compolab.datasets.cache import cached, read_pixels, write_array, write_pixels
from compolab.datasets.images import ImageSet
from compolab.datasets.shapes3d import ORIENTATIONS, SCALES, SHAPES, kept_values
from compolab.datasets.shapes3d_scene import SCENE_VERSION, SIZE, View, solids
from compolab.datasets.world import World

NAME = "rendered_shapes3d"

_STRIP_HEIGHT = 2
_EXPECTED_STRIPS = 570_000
"""A round figure, for the progress bar and the check of free space."""


def open_rendered_shapes3d(features: Sequence[str]) -> ImageSet:
    world = World.grid(NAME, kept_values(NAME, features))
    folder = cached(NAME, NAME, SCENE_VERSION, _build)
    rows = np.asarray(np.load(folder / "rows.npy", mmap_mode="r"))
    return ImageSet(world.keep(features), read_pixels(folder), rows[*map(slice, world.n_values)])


def _build(folder: Path) -> None:
    sizes = [len(names) for names in kept_values(NAME, ["object_hue"]).values()]
    rows = np.empty((*sizes, SIZE // _STRIP_HEIGHT), dtype=np.int32)
    write_pixels(folder, NAME, _distinct_strips(rows), _EXPECTED_STRIPS)
    write_array(folder / "rows.npy", rows)


def _distinct_strips(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the distinct strips. `rows` (*six factors, strips per image) gets their numbers."""
    count = 0
    for orientation, degrees in enumerate(ORIENTATIONS):
        view = View(degrees)
        numbers: dict[bytes, np.ndarray] = {}
        for scale, shape in product(range(len(SCALES)), range(len(SHAPES))):
            layers = view.layers(solids(SHAPES[shape], SCALES[scale]))
            for strip, top in enumerate(range(0, SIZE, _STRIP_HEIGHT)):
                parts = [layer[:, top : top + _STRIP_HEIGHT] for layer in layers]
                key = hashlib.sha256(b"".join(part.tobytes() for part in parts)).digest()
                if key not in numbers:
                    strips = _in_all_hues(parts)
                    hues = strips.shape[:3]
                    numbers[key] = count + np.arange(np.prod(hues)).reshape(hues)
                    count += numbers[key].size
                    yield strips.reshape(-1, *strips.shape[3:])
                rows[..., scale, shape, orientation, strip] = numbers[key]


def _in_all_hues(parts: Sequence[np.ndarray]) -> np.ndarray:
    """(floor hues, wall hues, object hues, h, W, 3). A part that isn't visible has one hue."""
    floor, wall, thing = (part[:1] if (part == part[0]).all() else part for part in parts)
    return floor[:, None, None] + wall[:, None] + thing
