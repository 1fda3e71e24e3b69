"""The cache of features, and the games on it, with a stand-in for timm's model."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from compolab.datasets import embeddings
from compolab.datasets.catalog import open_images
from compolab.datasets.embeddings import embed
from compolab.datasets.pictures import Originals
from compolab.errors import InputError
from games import noisy_images, referential


@pytest.fixture(autouse=True)
def backbone(monkeypatch, cache):
    class MeanColour:
        """Its features are a picture's width and its mean colour."""

        side, batch_size, weights_digest = 224, 8, "first"
        seen, before_batch = 0, None

        def __init__(self, name, side, device):
            pass

        def __call__(self, pictures):
            if MeanColour.before_batch:
                MeanColour.before_batch()
            pictures = list(pictures)
            MeanColour.seen += len(pictures)
            means = [np.asarray(each.convert("RGB")).mean((0, 1)) for each in pictures]
            return np.float32(np.c_[[each.width for each in pictures], means])

    monkeypatch.setattr(embeddings, "Backbone", MeanColour)
    return MeanColour


@pytest.fixture
def from_array(tmp_path):
    def saved(images):
        np.savez(tmp_path / "a.npz", images=images, kind=np.arange(len(images)) % 2)
        return open_images(str(tmp_path / "a.npz")).originals

    return saved


def test_files_and_arrays_are_seen_at_their_own_size(tmp_path, random_images, from_array):
    images = random_images(3, 150, 300, 3)
    expected = np.c_[[300] * 3, images.mean((1, 2))]
    for number, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / f"{number}.bmp")
    (tmp_path / "t.csv").write_text("file,kind\n0.bmp,a\n1.bmp,b\n2.bmp,a")
    table = open_images(str(tmp_path / "t.csv"))
    assert table.image_shape == (64, 128, 3)
    for pictures in (table.originals, from_array(images)):
        np.testing.assert_allclose(embed(pictures, "m").features, expected, rtol=1e-6)


def test_the_cache_follows_the_pictures_content(cards, backbone):
    files = sorted(cards.glob("*/*"))
    before = embed(Originals.from_files(files), "m").features
    backbone.seen = 0
    moved = shutil.copytree(cards, cards.with_name("copy"))
    embed(Originals.from_files(sorted(moved.glob("*/*"))), "m")
    assert backbone.seen == 0
    shutil.copy2(files[-1], files[0])
    after = embed(Originals.from_files(files), "m").features
    np.testing.assert_array_equal(after, before[[-1, *range(1, 30)]])
    for other in ({"backbone": "n"}, {"backbone": "m", "side": 64}):
        backbone.seen = 0
        embed(Originals.from_files(files), **other)
        assert backbone.seen > 30


def test_a_picture_that_changes_meanwhile_is_noticed(cards, backbone):
    files = sorted(cards.glob("*/*"))
    backbone.before_batch = lambda: shutil.copy(files[-1], files[0])
    with pytest.raises(InputError, match="changed while"):
        embed(Originals.from_files(files), "m")


@pytest.mark.slow
@pytest.mark.parametrize("view", [None, 1])
@pytest.mark.parametrize(("weights", "n_computed"), [("first", 14), ("second", 30)])
def test_a_killed_extraction_goes_on(
    backbone, from_array, random_images, cache, view, weights, n_computed
):
    pictures = from_array(random_images(30, 20, 20, 3))
    expected = embed(pictures, "whole", view=view).features

    def kill():
        if backbone.seen > 16:
            raise KeyboardInterrupt

    backbone.seen, backbone.before_batch = 0, kill
    with pytest.raises(KeyboardInterrupt):
        embed(pictures, "m", view=view)
    with next(cache.glob(".partial-*/features.f32")).open("ab") as file:
        file.write(b"half a batch")
    backbone.seen, backbone.before_batch, backbone.weights_digest = 0, None, weights
    np.testing.assert_array_equal(embed(pictures, "m", view=view).features, expected)
    assert backbone.seen == 1 + n_computed  # One blank picture gives the number of features.


def test_views_differ_by_seed_and_by_picture_but_keep_the_hue(from_array):
    pictures = from_array(np.broadcast_to(np.uint8([150, 40, 40]), (9, 50, 50, 3)))
    first, second = (embed(pictures, "m", view=view).features for view in (0, 1))
    assert len(np.unique(np.r_[first, second], axis=0)) == 18
    width, red, green, blue = first.T
    assert (width >= 35).all() and (red > green).all() and (green == blue).all()


@pytest.mark.parametrize("name", ["hf-hub:me/model", "hf_hub:a", "local-dir:.", "../a", "a b", ""])
def test_only_timms_own_names_pass_the_flag(name):
    with pytest.raises(InputError, match="--vision"):
        noisy_images.parse_flags(["--vision", f"timm:{name}"])


@pytest.mark.slow
@pytest.mark.parametrize("game", [noisy_images, referential])
def test_the_games_learn_from_features_and_resume(game, cards, card_pattern, tmp_path, backbone):
    def train(folder, n_epochs):
        flags = f"--vision timm:m --random_seed 1 --train_fraction 0.7 --n_epochs {n_epochs}"
        flags += " --updates_per_epoch 60 --batch_size 32 --lr 0.01 --kl_updates 60"
        paths = ["--dataset", str(cards), "--out_dir", str(tmp_path / folder)]
        game.main([*paths, "--folder_pattern", card_pattern, *flags.split()])
        last = json.loads((tmp_path / folder / "metrics.jsonl").read_text().splitlines()[-1])
        return last["train_acc"], last["loss"]

    train("resumed", 1)
    accuracy, loss = train("resumed", 2)
    assert accuracy > 0.8 and train("whole", 2) == (accuracy, loss)
    assert backbone.seen == 1 + 30
