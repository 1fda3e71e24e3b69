from itertools import product

import numpy as np
import pytest
from PIL import Image

from compolab.cli import main
from compolab.datasets.contact_sheet import sample_objects


def test_the_sheet_shows_every_image_of_a_small_set(tmp_path, cache, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    colours = [(200, 10, 10), (10, 200, 10), (10, 10, 200)]
    images = np.broadcast_to(np.uint8(colours)[:, None, None], (3, 8, 16, 3))
    np.savez("my set.npz", images=images, kind=["[red]", "$x^$", "a\nb"])
    main(["data", "my set.npz"])
    out, err = capsys.readouterr()
    assert out == "" and "file:my set.npz: 3 images of 8x16x3" in err and "[red]" in err
    with Image.open("my_set_npz_contact_sheet.png") as sheet:
        areas = {colour: area for area, colour in sheet.getcolors(10**6)}
    assert [areas[colour] for colour in colours] == [64 * 128] * 3


def test_grey_images_and_a_chosen_file(tmp_path, cache):
    np.savez(tmp_path / "a.npz", images=np.full((2, 128, 128), 99), kind=[0, 1])
    main(["data", str(tmp_path / "a.npz"), "--out", str(tmp_path / "new" / "a.png")])
    with Image.open(tmp_path / "new" / "a.png") as sheet:
        assert (np.asarray(sheet) == 99).all(axis=2).sum() >= 2 * 128 * 128


def test_rare_meanings_reach_the_sheet():
    meanings = np.array([*product(range(4), range(4)), *[(0, 0)] * 500])
    objects = sample_objects(meanings)
    shown = meanings[objects].tolist()
    assert len(set(objects)) == 32 and shown == sorted(shown)
    assert len(np.unique(shown, axis=0)) == 16


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        (["shapes"], "--dataset 'shapes' is neither"),
        ([""], "--dataset '' is neither"),
        ([__file__], "ending in one of .npz"),
        (["rendered_shapes3d", "--features", "colour"], "--features: rendered_shapes3d has no"),
        (["rendered_shapes3d", "--features", "shape,shape"], "--features names shape twice"),
        (["rendered_shapes3d", "--data_dir", "."], "--data_dir is not used"),
        (["rendered_shapes3d", "--images_per_combination", 5], "only for obverter"),
        (["rendered_obverter", "--images_per_combination", 0], "from 1 to 10,000"),
        (["rendered_obverter", "--images_per_combination", 10**9], "from 1 to 10,000"),
        (["rendered_obverter", "--out", "labels.csv"], "must name a .png"),
        (["obverter"], "needs --data_dir"),
        (["obverter", "--data_dir", "nowhere"], "does not exist"),
    ],
)
def test_bad_flags_are_refused(refusal, params, cause):
    assert cause in refusal(*params)
