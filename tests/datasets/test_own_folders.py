import unicodedata

import numpy as np
import pytest
from PIL import Image

from compolab.datasets.catalog import open_images

TABLE = "file,colour,size\na.png,red,10\nsub/é.png,blue,9\n"


@pytest.fixture
def folder(tmp_path, cache, random_images):
    folder = tmp_path / "photos"
    (folder / "sub").mkdir(parents=True)
    first, second = map(Image.fromarray, random_images(2, 6, 10, 3))
    first.save(folder / "a.png")
    second.save(folder / "sub" / unicodedata.normalize("NFD", "é.png"))
    (folder / "labels.csv").write_text(TABLE, encoding="utf-8")
    return folder


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeffMy photos;;\r\nColour;Size;File_Name\r\nred;10;a.png\r\n;;\r\nblue;9;sub\\é.png\r\n",
        "Unnamed: 0,index,file,colour,size\n0,0,a.png,red,10\n1,1,sub/é.png,blue,9",
        ",path,colour,size\n0,./a.png,red,10\n1,sub/é.png,blue,9",
    ],
)
def test_tables_as_users_save_them(folder, text, random_images, pixels_of, names_of):
    (folder / "labels.csv").write_bytes(text.encode())
    (folder / "._labels.csv").write_bytes(b"\0")
    data = open_images(str(folder))
    assert data.world.name == "file:photos/labels.csv"
    assert data.world.attributes == {"colour": ("blue", "red"), "size": ("9", "10")}
    assert names_of(data.world) == [("red", "10"), ("blue", "9")]
    np.testing.assert_array_equal(pixels_of(data), random_images(2, 6, 10, 3))


def test_a_table_elsewhere_with_columns_that_are_not_features(folder, tmp_path, names_of):
    (tmp_path / "t.tsv").write_text("file\tnote\tSize\na.png\t\t1\nsub/é.png\tdim\t2\n", "utf-8")
    data = open_images(str(tmp_path / "t.tsv"), ["Size"], data_dir=folder)
    assert names_of(data.world) == [("1",), ("2",)]


def test_an_edited_image_replaces_the_cache(folder, cache, pixels_of):
    open_images(str(folder))
    Image.new("RGB", (10, 6), (1, 2, 3)).save(folder / "a.png")
    assert pixels_of(open_images(str(folder)))[0, 0, 0].tolist() == [1, 2, 3]
    assert len(list(cache.glob("*/pixels.u8"))) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE + "gone.png,red,9", "line 4: the image"),
        (TABLE + "x" * 5000 + ",red,9", "line 4: the image"),
        (TABLE + "./a.png,red,9", "already listed on line 2"),
        (TABLE + ",red,9", "line 4: 'file' is empty"),
        (TABLE + "labels.csv,red,9", "labels.csv is not an image"),
        (TABLE.replace("file", "photo"), "has no column 'file'"),
        ("file\na.png\n", "no attribute columns"),
    ],
    ids=range(7),
)
def test_bad_tables_are_refused(folder, refusal, text, cause):
    (folder / "labels.csv").write_text(text, encoding="utf-8")
    assert cause in refusal(folder)


def test_an_id_column_is_refused_until_features_are_named(folder, refusal):
    rows = [f"{number}.png,{'ab'[number % 2]},card{number}" for number in range(6)]
    for number in range(6):
        Image.new("L", (2, 2)).save(folder / f"{number}.png")
    (folder / "labels.csv").write_text("\n".join(["file,kind,card", *rows]))
    assert "--features kind" in refusal(folder)
    assert open_images(str(folder), ["kind"]).world.n_values == (2,)


def test_bad_folders_are_refused(folder, refusal, monkeypatch):
    assert "--features: file:photos/labels.csv has no 'hue'" in refusal(folder, "--features", "hue")
    assert "--folder_pattern" in refusal(folder / "sub")
    (folder / "a.png").write_bytes((folder / "a.png").read_bytes()[:120])
    assert "a.png can't be read" in refusal(folder)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert "exceeds limit" in refusal(folder)
    (folder / "more.csv").touch()
    assert "labels.csv, more.csv" in refusal(folder)
