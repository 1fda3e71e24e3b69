"""The referential game. Its objective is the cross-entropy of `PickCandidate`."""

from dataclasses import replace

from compolab.datasets.catalog import names_images
from compolab.datasets.splits import row_ids
from compolab.errors import InputError
from games.parts.candidates import PickCandidate
from games.parts.data import Data
from games.parts.game import Game
from games.parts.loading import attribute_data, image_data
from games.parts.setup import Setup
from games.parts.tasks import Task
from games.parts.unlabelled import PickInBatch
from games.referential.agents import Receiver, make_sender
from games.referential.options import ReferentialOptions
from games.referential.unlabelled import unlabelled_data
from games.spec import GameSpec


def data(options: ReferentialOptions) -> Data:
    if options.unlabelled:
        return unlabelled_data(options)
    if options.dataset != "grid" and names_images(options.dataset):
        objects = image_data(options)
    else:
        options.refuse_image_flags("scramble_features", "filters")
        objects = replace(
            attribute_data(options), trains_on_all=options.train_fraction == 1, whole_language=True
        )
    trained = objects.split(options, options.random_seed or 0).train
    n_meanings = row_ids(objects.world.meanings[trained]).max() + 1
    if options.n_distractors >= n_meanings:
        raise InputError(
            f"--n_distractors may be {n_meanings - 1} at most, since training has {n_meanings} "
            "meanings and each candidate needs its own"
        )
    return objects


def task(options: ReferentialOptions) -> Task:
    return (PickInBatch if options.unlabelled else PickCandidate)(options.n_distractors)


def build(options: ReferentialOptions, setup: Setup) -> Game:
    return Game(make_sender(options, setup), Receiver(options, setup), setup.task.loss)


GAME = GameSpec(
    ReferentialOptions,
    data,
    build,
    task=task,
    stack_size=lambda data: 4 if data.shows_pixels else 50,
    name="games.referential",
)
