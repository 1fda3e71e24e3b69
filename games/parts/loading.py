"""Loading the data that a game's flags ask for."""

import sys
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from compolab.datasets import NAMED_SETS
from compolab.datasets.attributes import grid_world, read_world
from compolab.datasets.backbone import Backbone
from compolab.datasets.catalog import open_images
from compolab.datasets.embeddings import Embeddings, embed
from compolab.datasets.images import ImageSet
from compolab.datasets.pictures import as_picture
from compolab.errors import InputError
from compolab.kernels import n_features
from games.parts.data import Data
from games.parts.data_options import GridOptions, ImageOptions
from games.parts.pretraining import pretrained_data

D = TypeVar("D", bound=Data)


def attribute_data(options: GridOptions) -> Data:
    if options.dataset == "grid":
        return Data(grid_world(options.grid))
    if not Path(options.dataset).is_file():
        raise InputError(f"--dataset {options.dataset} is neither grid nor a file")
    return Data(read_world(Path(options.dataset), options.features, options.frequency_column))


def image_data(options: ImageOptions) -> Data:
    if getattr(options, "frequency_column", None):
        raise InputError("--frequency_column needs a table without images as --dataset")
    images = image_set(options)
    data = Data(
        images.world,
        images,
        tile=options.tile,
        scrambled=options.scramble_features,
        trains_on_all=options.test_images == "training",
    )
    if options.backbone:
        return through_backbone(data, options)
    n_features(images.image_shape, options.filters)  # Refuses images that are too small.
    height, width, _ = images.image_shape
    if options.tile and (height % options.tile or width % options.tile):
        raise InputError(f"--tile {options.tile} must divide the images' {height}×{width} pixels")
    return pretrained_data(images, options) if options.vision == "pretrained" else data


def image_set(options: ImageOptions, **labelling: Any) -> ImageSet:
    flags = options.data_dir, options.images_per_combination, options.folder_pattern
    images = open_images(options.dataset, options.features, *flags, **labelling)
    if options.dataset not in NAMED_SETS:
        show_once(images.summary())
    return images


def through_backbone(data: D, options: ImageOptions, n_views: int = 1) -> D:
    """`data`, with a backbone's features of its images as the agents' inputs."""
    device = "cuda" if torch.cuda.is_available() and not options.no_cuda else "cpu"
    embeddings = _embed_views(data.images, options.backbone, options.vision_size, n_views, device)
    world = replace(data.world, name=f"{data.world.name} ({options.vision})")
    return replace(data, world=world, inputs=embeddings.features, embeddings=embeddings)


@lru_cache(maxsize=4)  # The runs of a sweep share one copy.
def _embed_views(
    images: ImageSet, backbone: str, side: int | None, n_views: int, device: str
) -> Embeddings:
    """All pictures in the first view, then in the second. A single view is the picture itself."""
    compute = partial(embed, images.originals, backbone, side=side, device=device)
    if n_views == 1:
        return compute()
    views = [compute(view=seed) for seed in range(n_views)]
    if len({view.weights_digest for view in views}) > 1:
        raise InputError(f"cached views come from other weights of {backbone}: empty the cache")
    return replace(views[0], features=np.concatenate([view.features for view in views]))


class StoredBackbone:
    """The backbone of a stored run: a path, Pillow image or uint8 array -> its features."""

    def __init__(self, options: ImageOptions, weights_digest: str) -> None:
        self._backbone = Backbone(str(options.backbone), options.vision_size)
        if self._backbone.weights_digest != weights_digest:
            raise InputError(f"{options.vision} has other weights now than when the run trained")

    def __call__(self, picture: Any) -> torch.Tensor:
        return torch.from_numpy(self._backbone([as_picture(picture, self._backbone.side)])[0])


@lru_cache(maxsize=2)  # A sweep loads its data for every run.
def show_once(summary: str) -> None:
    print(summary, file=sys.stderr)
