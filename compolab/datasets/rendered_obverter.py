"""An imitation of the obverter set that needs no download: one object on a chequered floor."""

from collections.abc import Iterator, Sequence

import numpy as np

from compolab.datasets import raytrace as rt
from compolab.datasets.cache import cached_pixels
from compolab.datasets.images import ImageSet
from compolab.datasets.obverter import COMBINATIONS, obverter_world

NAME = "rendered_obverter"
SCENE_VERSION = 1
"""Raise it with any change to the pixels, so that caches are drawn again."""
PAPER_COUNT = 1000

SIZE, FIELD_OF_VIEW = 128, 53.13
CAMERA, LAMP = rt.vector(0, 7, 8), rt.vector(0, 0, 10)
CHECKS = rt.vector(0.47, 0.6, 0.74), rt.vector(0.34, 0.48, 0.6)
CHECK_SIDE = 4
FLOOR_AMBIENT, OBJECT_AMBIENT, DIFFUSE = 0.5, 0.7, 0.6
COLOURS = {"blue": (0, 0, 1), "cyan": (0, 1, 1), "gray": (0.5, 0.5, 0.5), "green": (0, 1, 0)}
SOLIDS = {
    "box": rt.cube(1, 1),
    "cylinder": rt.cylinder(2, 1, 2),
    "ellipsoid": rt.ellipsoid(0.45, (0.75, 1.5, 0.45)),
    "sphere": rt.ellipsoid(1, (1, 1, 1)),
}

_BOUNDING_RADIUS = 2.3


def open_rendered_obverter(features: Sequence[str] | None, per_combination: int | None) -> ImageSet:
    count = per_combination or PAPER_COUNT
    world = obverter_world(NAME, features, count)
    return ImageSet(world, cached_pixels(NAME, count, SCENE_VERSION, _images(count), len(world)))


def _images(per_combination: int) -> Iterator[np.ndarray]:
    stage = Stage()
    for number in range(per_combination):
        random = np.random.default_rng(number)  # So a smaller set is a part of a larger one.
        for colour, shape in COMBINATIONS:
            x, y = random.uniform(-3, 3, size=2)
            if shape == "ellipsoid":  # The original script scales the position too.
                x, y = 0.75 * x, 1.5 * y
            yield stage.draw(colour, shape, x, y, random.uniform(0, 2 * np.pi))[None]


class Stage:
    """The empty floor, which is the same in every image."""

    def __init__(self) -> None:
        self.rays = rt.camera_rays(-CAMERA, FIELD_OF_VIEW, SIZE)
        points = CAMERA - self.rays * CAMERA[2] / self.rays[2]
        self.lamp_rays = rt.unit(points - LAMP)
        colours = np.where((points[:2] // CHECK_SIDE).sum(axis=0) % 2 == 0, *CHECKS)
        self.lit = _to_bytes(colours * (FLOOR_AMBIENT - DIFFUSE * self.lamp_rays[2]))
        self.shadowed = _to_bytes(colours * FLOOR_AMBIENT)

    def draw(self, colour: str, shape: str, x: float, y: float, angle: float) -> np.ndarray:
        """(H, W, 3) uint8: an object placed at (x, y), then turned about the floor's centre."""
        solid, place = SOLIDS[shape], rt.vector(x, y, 0)
        image = self.lit.copy()
        shadow, _, _ = _hits(solid, place, angle, LAMP, self.lamp_rays)
        image[shadow] = self.shadowed[shadow]
        seen, distances, normals = _hits(solid, place, angle, CAMERA, self.rays)
        to_lamp = rt.unit(LAMP - CAMERA - self.rays[:, seen] * distances)
        brightness = OBJECT_AMBIENT + DIFFUSE * np.maximum(rt.dot(normals, to_lamp), 0)
        image[seen] = _to_bytes(rt.vector(*COLOURS[colour]) * brightness)
        return image.reshape(SIZE, SIZE, 3)


def _hits(
    solid: rt.Solid, place: np.ndarray, angle: float, origin: np.ndarray, rays: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The indices (n,) of the rays that hit the solid, their distances, and the normals there."""
    # Most rays pass far from the solid, and one dot product rules them out.
    to_centre = rt.turn(place, angle) + rt.vector(0, 0, solid.height) - origin
    passing = rt.dot(to_centre, to_centre) - rt.dot(to_centre, rays) ** 2
    near = np.flatnonzero(passing < _BOUNDING_RADIUS**2)
    start = rt.turn(origin, -angle) - place
    distances, normals = rt.trace([solid], start, rt.turn(rays[:, near], -angle))
    hit = np.isfinite(distances)
    return near[hit], distances[hit], rt.turn(normals[:, hit], angle)


def _to_bytes(colours: np.ndarray) -> np.ndarray:
    """(3, P) -> (P, 3) uint8."""
    return np.rint(np.minimum(colours.T, 1) * 255).astype(np.uint8, order="C")
