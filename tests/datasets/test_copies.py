"""Equal pictures in a labelled set never stand on both sides of the split."""

import numpy as np
import pytest

from compolab.datasets.catalog import open_images
from compolab.errors import InputError
from games import Data, SenderOptions

OPTIONS = SenderOptions(train_fraction=0.5)


@pytest.fixture
def data_of(tmp_path, cache):
    def load(images, name):
        np.savez(tmp_path / name, images=images, kind=np.arange(len(images)) % 2)
        opened = open_images(str(tmp_path / name))
        return Data(opened.world, opened)

    return load


@pytest.mark.parametrize("seed", range(3))
def test_only_the_test_images_that_training_shows_are_dropped(data_of, random_images, seed):
    images = random_images(40, 4, 4)
    distinct = data_of(images, "distinct.npz")
    images[30:] = images[:10]
    copied = data_of(images, "copied.npz")
    before, after = distinct.split(OPTIONS, seed), copied.split(OPTIONS, seed)
    assert sorted([*before.train, *before.test]) == list(range(40))
    assert after.train.tolist() == before.train.tolist()
    trained = {image.tobytes() for image in images[after.train]}
    assert after.test.tolist() == [x for x in before.test if images[x].tobytes() not in trained]
    assert len(after.test) < 20
    assert distinct.splits_evenly(OPTIONS) and not copied.splits_evenly(OPTIONS)


def test_a_set_with_nothing_but_copies_to_test_on_is_refused(data_of, random_images):
    data = data_of(np.tile(random_images(2, 4, 4), (20, 1, 1)), "twins.npz")
    with pytest.raises(InputError, match="--test_images training"):
        data.split(OPTIONS, 0)
