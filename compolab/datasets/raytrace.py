"""A small ray tracer. z is up, and P points or directions are a (3, P) float32 array."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Solid:
    """The points inside all of some ellipsoids that share a centre on the z axis.

    With one infinite radius an ellipsoid is a tube, and with two it is a slab.
    """

    height: float
    ellipsoids: tuple[Vector, ...]


def ellipsoid(height: float, radii: Vector) -> Solid:
    return Solid(height, (radii,))


def cylinder(height: float, radius: float, half_length: float) -> Solid:
    return Solid(height, ((radius, radius, np.inf), (np.inf, np.inf, half_length)))


def cube(height: float, half_side: float) -> Solid:
    far = np.inf
    return Solid(height, ((half_side, far, far), (far, half_side, far), (far, far, half_side)))


def vector(x: float, y: float, z: float) -> np.ndarray:
    return np.array([[x], [y], [z]], dtype=np.float32)


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def unit(directions: np.ndarray) -> np.ndarray:
    return directions / np.sqrt(dot(directions, directions))


def turn(points: np.ndarray, radians: float) -> np.ndarray:
    """Rotate about the z axis, anticlockwise from above."""
    cos, sin = np.cos(radians), np.sin(radians)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]], dtype=np.float32) @ points


def camera_rays(forward: np.ndarray, field_of_view: float, size: int) -> np.ndarray:
    """(3, size²) unit rays of an upright camera, row by row from the top left."""
    forward = unit(forward)
    right = unit(np.cross(forward, vector(0, 0, 1), axis=0))
    down = np.cross(forward, right, axis=0)
    offsets = ((np.arange(size) + 0.5) * 2 / size - 1) * np.tan(np.radians(field_of_view / 2))
    x, y = np.meshgrid(offsets.astype(np.float32), offsets.astype(np.float32))
    return unit(forward + right * x.ravel() + down * y.ravel())


def trace(
    solids: Sequence[Solid], origin: np.ndarray, rays: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where rays from an outside point first meet a solid.

    Returns distances (P,), in lengths of the ray and infinite for a miss, and unit normals (3, P).
    """
    distances = np.full(rays.shape[1], np.inf, dtype=np.float32)
    normals = np.zeros_like(rays)
    for solid in solids:
        start = origin - vector(0, 0, solid.height)
        scales = np.stack([1 / vector(*radii) for radii in solid.ellipsoids])
        spans = [_inside_unit_sphere(start * scale, rays * scale) for scale in scales]
        entries, exits = np.array(spans).swapaxes(0, 1)
        entry = entries.max(axis=0)
        hit = np.flatnonzero((entry > 0) & (entry < exits.min(axis=0)) & (entry < distances))
        surface = scales[entries[:, hit].argmax(axis=0), :, 0].T
        distances[hit] = entry[hit]
        normals[:, hit] = unit((start + rays[:, hit] * entry[hit]) * surface**2)
    return distances, normals


def _inside_unit_sphere(start: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The roots t of |start + t ray| = 1. For a miss they are equal, which is an empty span."""
    a = np.maximum(dot(rays, rays), 1e-12)  # A ray may run along a slab.
    b = dot(start, rays)
    root = np.sqrt(np.maximum(b * b - a * (dot(start, start) - 1), 0))
    return (-b - root) / a, (-b + root) / a
