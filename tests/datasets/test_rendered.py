import colorsys
from itertools import product

import numpy as np
import pytest
import torch

from compolab.datasets import raytrace as rt
from compolab.datasets import rendered_obverter
from compolab.datasets.catalog import open_images, symbolic_world
from compolab.datasets.shapes3d import FACTORS, ORIENTATIONS, SCALES, SHAPES
from compolab.datasets.shapes3d_scene import View, solids

FEATURES = ["object_hue", "shape", "floor_hue", "wall_hue"]


def scenes(features=None):
    """From the cache that all tests share, so that it is drawn once."""
    return open_images("rendered_shapes3d", features)


def draw(shape, degrees=0.0, floor=5, wall=7):
    floors, walls, objects = View(degrees).layers(solids(shape, 1.0))
    return floors[floor].astype(int) + walls[wall] + objects[0]


@pytest.mark.slow
@pytest.mark.parametrize(("count", "size"), [(2, 192_000), (3, 76_800), (4, 30_720)])
def test_sizes_are_the_papers_and_meanings_are_balanced(count, size):
    world = scenes(FEATURES[:count]).world
    assert (world.name, len(world), world.n_values) == ("rendered_shapes3d", size, (4,) * count)
    assert set(np.unique(world.meanings, axis=0, return_counts=True)[1]) == {size // 4**count}


@pytest.mark.slow
def test_default_features_and_memoising():
    assert scenes().world.attributes == {
        "object_hue": ("red", "orange", "yellow", "green"),
        "shape": ("cube", "cylinder", "sphere", "capsule"),
    }
    assert scenes(FEATURES) is scenes(tuple(FEATURES))


@pytest.mark.parametrize("shape", [(), (0,), (5,), (3, 2)])
def test_batches_take_the_shape_of_the_index(shape):
    data = scenes()
    index = torch.randint(192_000, shape, generator=torch.Generator().manual_seed(0))
    batch = data.images(index)
    assert (batch.shape, batch.dtype) == ((*shape, *data.image_shape), torch.uint8)
    assert batch.is_contiguous() and data.image_shape == (64, 64, 3)
    for image, number in zip(
        batch.flatten(0, -4) if shape else [batch], index.ravel(), strict=True
    ):
        assert torch.equal(image, data.images(number))


@pytest.mark.slow
def test_strips_join_into_the_scene_that_the_labels_describe():
    data = scenes(list(FACTORS))
    for number in np.random.default_rng(0).integers(len(data.world), size=25):
        floor, wall, hue, scale, shape, orientation = data.world.meanings[number]
        layers = View(ORIENTATIONS[orientation]).layers(solids(SHAPES[shape], SCALES[scale]))
        whole = layers[0][floor].astype(int) + layers[1][wall] + layers[2][hue]
        np.testing.assert_array_equal(data.images(torch.tensor(number)), whole)


def test_every_image_of_a_full_grid_is_different():
    data = scenes(list(FACTORS))
    numbers = np.flatnonzero((data.world.meanings[:, :2] == [3, 1]).all(axis=1))
    assert len({image.tobytes() for image in data.images(torch.tensor(numbers)).numpy()}) == 1920


def test_pixels_have_the_labelled_hues():
    data = scenes()
    for number in np.random.default_rng(1).integers(192_000, size=50):
        image = data.images(torch.tensor(number)).numpy()
        floor, wall, hue, *_ = np.unravel_index(number, (10, 10, 4, 8, 4, 15))
        assert data.world.meanings[number, 0] == hue
        assert image[0, 0].tolist() == [153, 226, 249]
        for pixel, index in [(image[60, 62], floor), (image[25, 3], wall), (image[48, 34], hue)]:
            found = colorsys.rgb_to_hsv(*pixel / 255)[0]
            assert abs((found - index / 10 + 0.5) % 1 - 0.5) < 0.05


def test_shading_tells_a_cylinder_from_a_cube_and_the_shadow_falls_right():
    cube, cylinder = draw("cube")[45, 24:40], draw("cylinder")[45, 24:40]
    assert np.ptp(cube, axis=0).max() == 0
    assert np.ptp(cylinder, axis=0).max() > 30
    floor = draw("sphere")[54, :, 2]
    assert floor[44] == pytest.approx(0.345 * 255, abs=1) and floor[18] > 240


def test_a_turning_camera_sees_the_cubes_side():
    front, side = draw("cube", 30)[45, [28, 43], 0] / 255
    assert front == pytest.approx(0.345 + 0.59 * np.cos(np.radians(30)), abs=0.01)
    assert side == pytest.approx(0.345 + 0.59 * np.sin(np.radians(30)), abs=0.01)


@pytest.mark.parametrize(
    ("solid", "inside"),
    [
        (rt.cube(1, 1), lambda x, y, z: np.max(np.abs([x, y, z - 1]), axis=0) < 1),
        (rt.cylinder(2, 1, 2), lambda x, y, z: (x**2 + y**2 < 1) & (abs(z - 2) < 2)),
        (rt.ellipsoid(1, (2, 1, 1)), lambda x, y, z: x**2 / 4 + y**2 + (z - 1) ** 2 < 1),
    ],
)
def test_tracing_agrees_with_walking_along_each_ray(solid, inside):
    origin = rt.vector(3.1, -4.3, 5.2)
    rays = rt.camera_rays(rt.vector(0, 0, 1) - origin, 50, 15)
    distances, normals = rt.trace([solid], origin, rays)
    steps = np.arange(0, 12, 0.002)
    walked = inside(*(origin[..., None] + rays[..., None] * steps))
    hit = walked.any(axis=1)
    assert 10 < hit.sum() < 200
    np.testing.assert_array_equal(np.isfinite(distances), hit)
    np.testing.assert_allclose(distances[hit], steps[walked.argmax(axis=1)][hit], atol=0.003)
    points = origin + rays[:, hit] * distances[hit]
    assert inside(*points - 1e-3 * normals[:, hit]).all()
    assert not inside(*points + 1e-3 * normals[:, hit]).any()


def test_a_ray_along_a_face_is_traced():
    distances, normals = rt.trace([rt.cube(1, 1)], rt.vector(0, -3, 1), rt.vector(0, 1, 0))
    assert (distances.tolist(), normals.ravel().tolist()) == ([2], [0, -1, 0])


def test_obverter_objects_have_their_colour_and_small_sets_are_parts(cache, pixels_of, names_of):
    data = open_images("rendered_obverter", per_combination=3)
    assert (data.world.name, data.image_shape) == ("rendered_obverter", (128, 128, 3))
    assert len(set(names_of(data.world))) * 3 == len(data.world) == 48
    images = pixels_of(data)
    for image, (colour, _) in zip(images, names_of(data.world), strict=True):
        r, g, b = image.transpose(2, 0, 1)
        shown = {
            "blue": (r == 0) & (g == 0),
            "cyan": (r == 0) & (g == b),
            "gray": (r == g) & (g == b),
            "green": (r == 0) & (b == 0),
        }
        assert [name for name, mask in shown.items() if mask.any()] == [colour]
    assert len({image.tobytes() for image in images}) == 48
    smaller = open_images("rendered_obverter", per_combination=1)
    np.testing.assert_array_equal(pixels_of(smaller), images[:16])


def test_obverter_shading_follows_its_formula():
    image = rendered_obverter.Stage().draw("gray", "box", 0, 0, 0)
    assert image[47, 64] == pytest.approx([0.5 * (0.7 + 0.6) * 255] * 3, abs=1)  # Under the lamp.
    assert image[68, 64] == pytest.approx([0.5 * 0.7 * 255] * 3, abs=1)  # The unlit front.


def test_skipping_far_rays_changes_no_pixel(monkeypatch):
    stage = rendered_obverter.Stage()
    cases = [("cyan", shape, 2.5, -1, 2.0) for shape in rendered_obverter.SOLIDS]
    culled = [stage.draw(*case) for case in cases]
    monkeypatch.setattr(rendered_obverter, "_BOUNDING_RADIUS", 100)
    np.testing.assert_array_equal(culled, [stage.draw(*case) for case in cases])


def test_symbolic_world_lists_each_combination_once():
    assert symbolic_world().n_values == (4, 4)
    world = symbolic_world(["scale", "wall_hue"])
    assert world.name == "symbolic"
    assert list(map(tuple, world.meanings)) == list(product(range(8), range(4)))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_resident_copy_holds_the_same_images(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    data = scenes(FEATURES)
    index = torch.arange(0, 30_720, 307)
    strips, rows = data._upload(torch.device(device))
    assert len(strips) < len(data._strips)
    assert torch.equal(strips[rows[index].long()].flatten(1, 2).cpu(), data.images(index))
    batch = data.images(index.to(device))
    assert batch.device.type == device and torch.equal(batch.cpu(), data.images(index))
