"""Shapes3D and obverter, on small files in their formats."""

import hashlib
import shutil
import sys
import tarfile
from itertools import product

import h5py
import numpy as np
import pytest
from PIL import Image

from compolab.datasets import array_files, shapes3d
from compolab.datasets.catalog import open_images
from compolab.errors import InputError

# Shape 2 and most hues are absent, so a value's rank is not its index.
LABELS = np.array(list(product([0.1, 0.7], [0.2], np.arange(10) * 0.1, [1.25], [0, 1, 3], [-30])))
KEPT = LABELS[:, 2] < 0.35


@pytest.fixture
def h5(tmp_path, cache, random_images):
    path = tmp_path / "data" / "3dshapes.h5"
    path.parent.mkdir()
    with h5py.File(path, "w") as file:
        images = random_images(len(LABELS), 64, 64, 3)
        file.create_dataset("images", data=images, chunks=(25, 16, 16, 1), compression="gzip")
        file["labels"] = LABELS
    return path


def test_h5_keeps_four_object_hues(h5, random_images, pixels_of, names_of, monkeypatch, capsys):
    monkeypatch.setattr(array_files, "_BLOCK_BYTES", 1)
    data = open_images("shapes3d", data_dir=h5.parent)
    assert data.world.name == "shapes3d"
    np.testing.assert_array_equal(pixels_of(data), random_images(60, 64, 64, 3)[KEPT])
    meanings = product(["red", "orange", "yellow", "green"], ["cube", "cylinder", "capsule"])
    assert names_of(data.world) == list(meanings) * 2
    assert "24 of these images, but the published set has 192,000" in capsys.readouterr().err
    blocks = array_files.list_arrays(h5)["images"].blocks()
    assert [len(block) for block in blocks] == [25, 25, 10]  # Whole chunks.


def test_a_hue_among_the_features_is_cut_too(h5, random_images, pixels_of):
    with h5py.File(h5, "r+") as file:
        file["labels"][:6, 0] = 0.0
    data = open_images("shapes3d", ["floor_hue", "shape"], h5)
    assert data.world.attributes["floor_hue"] == ("red", "orange")
    np.testing.assert_array_equal(pixels_of(data), random_images(60, 64, 64, 3)[:12])


@pytest.mark.slow
def test_tfds_gives_the_same_set_as_the_h5(h5, tmp_path, monkeypatch, pixels_of, names_of, capsys):
    tfds = pytest.importorskip("tensorflow_datasets", reason="needs the extra [tfds]")
    from tensorflow_datasets.datasets.shapes3d.shapes3d_dataset_builder import Builder

    # TFDS's own builder, kept from the network and from TensorFlow's PNG encoder.
    monkeypatch.setattr("tensorflow_datasets.core.utils.gcs_utils._is_gcs_disabled", True)
    monkeypatch.setattr(tfds.download.DownloadManager, "download", lambda manager, url: h5)
    encode = tfds.features.Image.encode_example
    monkeypatch.setattr(
        tfds.features.Image, "encode_example", lambda self, x: encode(self, Image.fromarray(x))
    )
    Builder(data_dir=tmp_path / "tfds", file_format="array_record").download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    capsys.readouterr()

    data, expected = (open_images("shapes3d", data_dir=x) for x in (tmp_path / "tfds", h5))
    assert names_of(data.world) == names_of(expected.world)
    np.testing.assert_array_equal(pixels_of(data), pixels_of(expected))
    assert capsys.readouterr().out == ""

    (records,) = tmp_path.glob("tfds/shapes3d/*/*array_record*")
    records.write_bytes(records.read_bytes()[:100_000])
    with pytest.raises(InputError, match="can't read shapes3d"):
        open_images("shapes3d", ["shape"], tmp_path / "tfds")


def test_the_download_is_checked_and_not_kept(h5, cache, monkeypatch, refusal, pixels_of):
    monkeypatch.setattr(shapes3d, "URL", h5.with_name("gone.h5").as_uri())
    line = refusal("shapes3d")
    assert "gone.h5" in line and "3dshapes.h5" in line and "--data_dir" in line
    monkeypatch.setattr(shapes3d, "URL", h5.as_uri())
    assert "invalid hash" in refusal("shapes3d")
    monkeypatch.setattr(shapes3d, "SHA256", hashlib.sha256(h5.read_bytes()).hexdigest())
    data, expected = open_images("shapes3d"), open_images("shapes3d", data_dir=h5)
    np.testing.assert_array_equal(pixels_of(data), pixels_of(expected))
    assert not list(cache.rglob("*.h5"))


def test_without_tfds_the_extra_is_named(tmp_path, monkeypatch, refusal):
    for name in {"tensorflow_datasets", *sys.modules}:
        if name.startswith("tensorflow_datasets"):
            monkeypatch.setitem(sys.modules, name, None)
    (tmp_path / "tfds/shapes3d/2.0.0/records").mkdir(parents=True)
    assert "[tfds]" in refusal("shapes3d", "--data_dir", "tfds")


def test_bad_copies_of_shapes3d_are_refused(h5, refusal):
    params = ("shapes3d", "--data_dir", h5.parent)
    with h5py.File(h5, "r+") as file:
        file["labels"][3, 1] = 7  # An index in place of a value.
    assert "wall_hue is 7" in refusal(*params)
    with h5py.File(h5, "r+") as file:
        file["labels"][:, 1:3] = 0.9
    assert "no images" in refusal(*params)
    with h5py.File(h5, "r+") as file:
        del file["labels"]
    assert "is not Shapes3D" in refusal(*params)
    h5.write_bytes(h5.read_bytes()[:50_000])
    assert "may be incomplete" in refusal(*params)
    h5.unlink()
    assert "holds neither" in refusal(*params)


@pytest.fixture
def assets(tmp_path, cache):
    """Each image's pixels spell its colour, shape and number."""
    folder = tmp_path / "obverter" / "assets"
    folder.mkdir(parents=True)
    colours = ["blue", "cyan", "gray", "green", "red"]
    shapes = ["box", "cylinder", "ellipsoid", "sphere", "torus"]
    for colour, shape, number in product(range(5), range(5), [0, 2, 10]):
        image = Image.new("RGB", (128, 128), (colour, shape, number))
        image.save(folder / f"{colours[colour]}-{shapes[shape]}-{number}.png")
    return folder


def pack(assets):
    path = assets.parent / "dataset.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        archive.add(assets, "../assets")
    shutil.rmtree(assets)
    return path


@pytest.mark.parametrize("source", ["folder", "parent", "archive", "archive's folder"])
def test_obverter_keeps_the_papers_combinations(assets, source, pixels_of):
    path = pack(assets) if "archive" in source else assets
    path = path.parent if source in {"parent", "archive's folder"} else path
    data = open_images("obverter", data_dir=path)
    assert (data.world.name, data.image_shape) == ("obverter", (128, 128, 3))
    assert data.world.attributes["color"] == ("blue", "cyan", "gray", "green")
    spelled = pixels_of(data)[:, 0, 0]
    np.testing.assert_array_equal(spelled[:, :2], data.world.meanings)
    assert spelled[:, 2].tolist() == [0] * 16 + [2] * 16 + [10] * 16
    fewer = open_images("obverter", ["shape"], path, per_combination=2)
    np.testing.assert_array_equal(pixels_of(fewer)[:, 0, 0, 1], fewer.world.meanings[:, 0])
    assert len(fewer.world) == 32
    with pytest.raises(InputError, match="has only 3"):
        open_images("obverter", data_dir=path, per_combination=4)


def test_bad_copies_of_obverter_are_refused(assets, refusal):
    params = ("obverter", "--data_dir", assets.parent)
    image = assets / "gray-box-2.png"
    image.write_bytes(image.read_bytes()[:100])
    assert "gray-box-2.png can't be read" in refusal(*params)
    image.unlink()
    assert "gray-box-2.png is missing" in refusal(*params)
    shutil.copy(assets / "blue-box-0.png", assets.parent)
    assert "blue-box-0.png twice" in refusal(*params)
    (assets.parent / "blue-box-0.png").unlink()
    archive = pack(assets)
    whole = archive.read_bytes()
    for length in (len(whole) - 4, len(whole) // 2, 0):
        archive.write_bytes(whole[:length])
        assert "not a complete .tar.gz" in refusal(*params)
    archive.unlink()
    assert "holds neither" in refusal(*params)
