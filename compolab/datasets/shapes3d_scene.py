"""The room, light and objects of Shapes3D, fitted to real frames. The camera's height is 1."""

import colorsys
from collections.abc import Sequence
from itertools import product

import numpy as np

from compolab.datasets import raytrace as rt
from compolab.datasets.shapes3d import HUES, KEPT_HUES

SCENE_VERSION = 1
"""Raise it with any change to the pixels, so that caches are drawn again."""

SIZE = 64
SUBPIXELS = 2
CAMERA_DISTANCE, FIELD_OF_VIEW = 3.29, 50.7
WALL_DISTANCE, WALL_HEIGHT = 4.68, 2.77
SKY = np.array([153, 226, 249]) / 255
LAMP, LAMP_TARGET = rt.vector(-1.5, 0.4, 8.4), rt.vector(-2, 0.5, 0)

_RGB = np.array([colorsys.hsv_to_rgb(hue, 1, 1) for hue in HUES]).round(6)


def solids(shape: str, scale: float) -> list[rt.Solid]:
    r = 0.47 * scale
    if shape == "cube":
        return [rt.cube(r, r)]
    if shape == "cylinder":
        return [rt.cylinder(1.05 * r, 1.07 * r, 1.05 * r)]
    if shape == "sphere":
        return [rt.ellipsoid(1.21 * r, (1.21 * r,) * 3)]
    caps = [rt.ellipsoid(height * r, (0.91 * r,) * 3) for height in (0.91, 2.81)]
    return [rt.cylinder(1.86 * r, 0.91 * r, 0.95 * r), *caps]


class View:
    """The empty room, seen from one orientation."""

    def __init__(self, degrees: float) -> None:
        self.camera = rt.turn(rt.vector(0, -CAMERA_DISTANCE, 1), np.radians(degrees))
        self.forward = rt.turn(rt.vector(0, 1, 0), np.radians(degrees))
        self.rays = rt.camera_rays(self.forward, FIELD_OF_VIEW, SIZE * SUBPIXELS)
        # The floor, then the left, right and back walls, as planes: normal · point = offset.
        normals = np.array([[0, 0, 1], [1, 0, 0], [-1, 0, 0], [0, -1, 0]], dtype=np.float32)
        offsets = np.array([[0], *[[-WALL_DISTANCE]] * 3], dtype=np.float32)
        approach = np.minimum(normals @ self.rays, -1e-9)
        distances = (offsets - normals @ self.camera) / approach
        plane = distances.argmin(axis=0)
        self.points = self.camera + self.rays * distances.min(axis=0)
        self.normals = normals[plane].T
        self.floor = plane == 0
        self.sky = self.points[2] > WALL_HEIGHT

    def layers(self, shape: Sequence[rt.Solid]) -> list[np.ndarray]:
        """The floor in 10 hues, walls and sky in 10, and the object in 4: each (K, H, W, 3) uint8.

        An image is the sum of one of each.
        """
        distances, normals = rt.trace(shape, self.camera, self.rays)
        covered = np.isfinite(distances)
        points = self.points.copy()
        points[:, covered] = self.camera + self.rays[:, covered] * distances[covered]
        normals = np.where(covered, normals, self.normals)
        shadowed = ~covered & (rt.trace(shape, LAMP, points - LAMP)[0] < 1)
        brightness, gloss = self._shade(points, normals, shadowed)
        floor = _paint(self.floor & ~covered, brightness, 0, _RGB)
        walls = _paint(~self.floor & ~self.sky & ~covered, brightness, 0, _RGB)
        walls += _to_pixels(self.sky & ~covered)[..., None] * SKY
        thing = _paint(covered, brightness, gloss, _RGB[:KEPT_HUES])
        # Rounding down keeps the sum of three layers within a byte.
        return [(layer * 255 + 0.001).astype(np.uint8) for layer in (floor, walls, thing)]

    def _shade(
        self, points: np.ndarray, normals: np.ndarray, shadowed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Brightness (P,), which scales a surface's colour, and gloss (P,), which whitens it."""
        to_lamp = rt.unit(LAMP - points)
        beam = np.maximum(rt.dot(to_lamp, rt.unit(LAMP - LAMP_TARGET)), 0) ** 6.6
        cosine = np.maximum(rt.dot(normals, to_lamp), 0) * ~shadowed
        headlight = np.maximum(-rt.dot(normals, self.forward), 0)
        return 0.345 + 0.59 * headlight + 0.94 * beam * cosine, 0.14 * beam * (cosine > 0)


def _paint(
    region: np.ndarray, brightness: np.ndarray, gloss: np.ndarray | float, colours: np.ndarray
) -> np.ndarray:
    """(K, H, W, 3): the region in each of K colours, and black elsewhere."""
    # The hues' channels take only six levels, so each level is shaded once.
    levels, level = np.unique(colours, return_inverse=True)
    shaded = np.minimum(levels.astype(np.float32)[:, None] * brightness + gloss, 1) * region
    return _to_pixels(shaded)[level].transpose(0, 2, 3, 1)


def _to_pixels(samples: np.ndarray) -> np.ndarray:
    """(..., P) -> (..., H, W): the mean of each pixel's rays."""
    grid = samples.astype(np.float32).reshape(*samples.shape[:-1], SIZE, SUBPIXELS, SIZE, SUBPIXELS)
    corners = product(range(SUBPIXELS), repeat=2)
    return np.mean([grid[..., row, :, column] for row, column in corners], axis=0)
