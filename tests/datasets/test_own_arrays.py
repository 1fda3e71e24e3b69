import pickle
from itertools import product

import h5py
import numpy as np
import pytest
import torch

from compolab.datasets import array_files
from compolab.datasets.catalog import open_images

LABELS = np.array(list(product([5, 10], [0.5, 1.0, 2.0])))


@pytest.fixture
def npz(tmp_path, cache):
    def save(**arrays):
        np.savez_compressed(tmp_path / "own.npz", **arrays)
        return str(tmp_path / "own.npz")

    return save


@pytest.mark.parametrize(
    "stored_as",
    [
        lambda images: images,
        lambda images: images / 255,
        lambda images: (images / 255).astype(np.float16),
        lambda images: images.astype(">f4"),
        lambda images: images.astype(np.int64),
        lambda images: images.astype(np.uint16) * 257,
        lambda images: images.transpose(0, 3, 1, 2),
        lambda images: np.concatenate([images, np.full((6, 9, 7, 1), 255, np.uint8)], axis=3),
        np.asfortranarray,
    ],
)
def test_all_ways_to_store_pixels_agree(npz, stored_as, random_images, pixels_of, monkeypatch):
    monkeypatch.setattr(array_files, "_BLOCK_BYTES", 400)
    images = random_images(6, 9, 7, 3)
    images[:2] //= 255  # A dark first block mustn't set the scale.
    data = open_images(npz(images=stored_as(images), labels=LABELS))
    np.testing.assert_array_equal(pixels_of(data), images)
    assert data.world.name == "file:own.npz"
    assert data.world.attributes == {"a0": ("5", "10"), "a1": ("0.5", "1", "2")}
    assert data.world.meanings.tolist() == [list(row) for row in product(range(2), range(3))]


def test_dsprites(npz, random_images, pixels_of):
    classes = np.array(list(product([0], range(3), range(2), range(2), range(2), range(11))))
    imgs = random_images(len(classes), 64, 64) // 128
    metadata = np.array({"title": "dSprites"})  # A pickle, as in the published file.
    path = npz(imgs=imgs, latents_classes=classes, latents_values=classes / 2, metadata=metadata)
    data = open_images(path)
    assert list(data.world.attributes) == ["shape", "scale", "orientation", "x", "y"]
    assert data.world.attributes["shape"] == ("square", "ellipse", "heart")
    np.testing.assert_array_equal(data.world.meanings, classes[:, 1:])
    np.testing.assert_array_equal(pixels_of(data), imgs[..., None] * 255)
    np.testing.assert_array_equal(
        open_images(path, ["y", "shape"]).world.meanings, classes[:, [5, 1]]
    )


def test_dsprites_without_the_colour_column(npz, monkeypatch):
    classes = np.array(list(product(range(3), range(6), range(2), range(2), range(2))))
    path = npz(
        imgs=np.ones((len(classes), 8, 8), np.uint8),
        latents_classes=classes,
        original_dataset_indices=np.arange(len(classes)),
        metadata=np.array({"title": "dSprites"}),
    )
    for reader in ("load", "loads"):
        monkeypatch.setattr(pickle, reader, lambda *args, **kwargs: pytest.fail("unpickled"))
    assert list(open_images(path).world.attributes) == ["shape", "scale", "orientation", "x", "y"]
    world = open_images(path, ["shape", "scale"]).world
    assert world.attributes["shape"] == ("square", "ellipse", "heart")
    np.testing.assert_array_equal(world.meanings, classes[:, :2])


@pytest.mark.slow
@pytest.mark.parametrize("kinds", [6, 4])
def test_mpi3d_labels_follow_from_row_order(npz, kinds):
    images = np.zeros((kinds, kinds, 2, 3, 3, 40, 40, 1, 1, 3), np.uint8)
    images[3, 1, 0, 2, 1, 17, 30] = 200
    data = open_images(npz(images=images.reshape(-1, 1, 1, 3)))
    assert data.world.n_values == (kinds, kinds, 2, 3, 3, 40, 40)
    marked = data.images(torch.arange(len(data.world)))[:, 0, 0, 0].argmax()
    assert data.world.meanings[marked].tolist() == [3, 1, 0, 2, 1, 17, 30]


def test_h5_with_an_array_per_attribute(tmp_path, cache, random_images, pixels_of, names_of):
    with h5py.File(tmp_path / "own.HDF5", "w") as file:
        file["images"] = random_images(3, 5, 8)
        file["colour"] = ["żółty", "red", "red"]
        file["size"] = [10, 9, 10]
        file["version"] = 1
        file.create_group("notes")
    data = open_images(str(tmp_path / "own.HDF5"))
    assert names_of(data.world) == [("żółty", "10"), ("red", "9"), ("red", "10")]
    np.testing.assert_array_equal(pixels_of(data), random_images(3, 5, 8, 1))


def test_label_names_and_large_images(npz, pixels_of):
    images = np.zeros((6, 200, 400), bool)
    images[:, :, 200:] = True
    data = open_images(npz(images=images, labels=LABELS, label_names=[b"size", b"weight"]))
    assert (list(data.world.attributes), data.image_shape) == (["size", "weight"], (64, 128, 1))
    assert pixels_of(data)[0, 0, [0, 60, 68, 127], 0].tolist() == [0, 0, 255, 255]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"images": None}, "needs an array named 'images'"),
        ({"images": np.zeros((0, 4, 4))}, "needs an array named 'images'"),
        ({"images": np.zeros((6, 16))}, "shape (6, 16)"),
        ({"images": np.zeros((6, 5, 5, 2))}, "C of 1, 3 or 4"),
        ({"images": np.full((6, 4, 4), -1.0)}, "pixels run from -1"),
        ({"images": np.full((6, 4, 4), 1.2)}, "pixels run from 1.2"),
        ({"images": np.full((6, 4, 4), 300)}, "pixels run from 300"),
        ({"images": np.full((6, 4, 4), np.nan)}, "pixels run from nan"),
        ({"labels": None}, "has no attributes"),
        ({"labels": LABELS[:5]}, "a row for each of the 6 images"),
        ({"labels": np.ones((6, 2))}, "the same attributes"),
        ({"labels": np.where(LABELS == 2, np.nan, LABELS)}, "'a1' is NaN in row 2"),
        ({"labels": LABELS.astype(object)}, "never unpickled"),
        ({"labels": np.c_[LABELS, range(6)]}, "--features a0,a1"),
        ({"label_names": ["a", "a"]}, "2 different names"),
    ],
)
def test_bad_arrays_are_refused(npz, refusal, change, cause):
    arrays = {"images": np.zeros((6, 4, 4)), "labels": LABELS} | change
    assert cause in refusal(npz(**{name: a for name, a in arrays.items() if a is not None}))


def test_damaged_files_are_refused(tmp_path, refusal, random_images):
    path = tmp_path / "own.npz"
    np.savez(path, images=random_images(6, 64, 64), labels=LABELS)
    whole = path.read_bytes()
    flipped = whole[:20_000] + bytes([whole[20_000] ^ 1]) + whole[20_001:]
    for content in (whole[:-100], flipped, b""):
        path.write_bytes(content)
        assert "own.npz can't be read" in refusal(path)
