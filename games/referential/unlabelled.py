"""Loading the objects of a run with `--unlabelled`."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from compolab.datasets import NAMED_SETS
from compolab.datasets.cache import file_stamp
from compolab.datasets.catalog import names_images
from compolab.datasets.embedding_files import holds_embeddings, load_embeddings
from compolab.datasets.embeddings import embed
from compolab.datasets.images import ImageSet
from compolab.datasets.unlabelled import (
    embedding_world,
    first_copies,
    first_picture_copies,
    open_picture_folder,
)
from compolab.errors import InputError
from compolab.metrics.registry import METRICS
from games.parts.loading import image_set, show_once
from games.parts.unlabelled import UnlabelledData, UnlabelledPictures
from games.referential.options import ReferentialOptions

Features = tuple[str, ...] | None


def unlabelled_data(options: ReferentialOptions) -> UnlabelledData:
    path = Path(options.dataset).expanduser()
    labels = None if options.labels is None else Path(options.labels).expanduser()
    features = None if options.features is None else tuple(options.features)
    if options.dataset not in NAMED_SETS and holds_embeddings(path):
        options.refuse_image_flags("filters")
        if options.views is not None:
            raise InputError(f"--views needs pictures, and --dataset {path} holds embeddings")
        data = _embeddings(path, labels, features, _stamps(path, labels))
    else:
        data = _pictures(options, path, labels, features)
    if features and not data.world.attributes:
        raise InputError("--features chooses among labels, and there are none: add --labels")
    for name in options.metric or ():
        if name in METRICS and METRICS[name].needs_meanings and not data.world.attributes:
            raise InputError(f"--metric {name} needs attributes, and there are none: add --labels")

    copies = len(data.world) - data.n_meanings
    labelled = ", ".join(data.world.attributes)
    show_once(
        f"{data.world.name}: {data.n_meanings:,} objects"
        + f", without {copies:,} duplicates" * (copies > 0)
        + (f"; labels for evaluation only: {labelled}" if labelled else "; no labels")
    )
    train, test, _ = map(len, data.split(options, options.random_seed or 0))
    if options.n_distractors >= min(train, test):
        raise InputError(
            f"{options.n_distractors + 1} candidates need as many objects, but training has "
            f"{train} and testing {test}: lower --n_distractors, or change --train_fraction"
        )
    return data


def _pictures(
    options: ReferentialOptions, path: Path, labels: Path | None, features: Features
) -> UnlabelledData:
    if options.dataset == "grid" or not names_images(options.dataset):
        raise InputError("--unlabelled needs pictures or embeddings as --dataset")
    if not options.backbone:
        raise InputError(
            "training without labels needs a backbone, as in --vision timm:resnet18.a1_in1k; to "
            "train with labels, give a CSV of file names and attributes, or --folder_pattern"
        )
    if options.dataset not in NAMED_SETS and path.is_dir() and options.folder_pattern is None:
        if options.data_dir or options.images_per_combination:
            raise InputError("--data_dir and --images_per_combination do nothing for a folder")
        arguments = path.resolve(), labels, features, _stamps(labels)
        if _folder(*arguments).is_outdated():
            _folder.cache_clear()
        images = _folder(*arguments)
    elif labels is not None:
        raise InputError("these pictures have labels already: drop --labels")
    else:
        images = image_set(options)
    device = "cuda" if torch.cuda.is_available() and not options.no_cuda else "cpu"
    return _in_views(images, options.backbone, options.vision_size, options.views or 1, device)


def _stamps(*paths: Path | None) -> tuple[object, ...]:
    return tuple(file_stamp(path) for path in paths if path and path.exists())


# The runs of a sweep share one copy of each of these, until its files change.


@lru_cache(maxsize=1)
def _embeddings(path: Path, labels: Path | None, features: Features, _: object) -> UnlabelledData:
    vectors = load_embeddings(path)
    world = embedding_world(path, len(vectors), labels, features)
    copies = first_copies(row + 0 for row in vectors)  # Adding 0 turns −0 into 0.
    return UnlabelledData(world, inputs=vectors, first_copies=copies)


@lru_cache(maxsize=1)
def _folder(root: Path, labels: Path | None, features: Features, _: object) -> ImageSet:
    return open_picture_folder(root, labels, features)


@lru_cache(maxsize=2)
def _in_views(
    images: ImageSet, backbone: str, side: int | None, n_views: int, device: str
) -> UnlabelledData:
    """A single view is the picture as it is."""
    seeds = [None] if n_views == 1 else range(n_views)
    views = [embed(images.originals, backbone, side=side, view=x, device=device) for x in seeds]
    if len({view.weights_digest for view in views}) > 1:
        raise InputError(f"cached views come from other weights of {backbone}: empty the cache")
    features = np.concatenate([view.features for view in views])
    return UnlabelledPictures(
        replace(images.world, name=f"{images.world.name} (timm:{backbone})"),
        images,
        backbone=backbone,
        embeddings=replace(views[0], features=features),
        first_copies=first_picture_copies(images),
        n_views=n_views,
    )
