"""Loading the data that a game's flags ask for."""

import sys
from functools import lru_cache
from pathlib import Path

from compolab.datasets import NAMED_SETS
from compolab.datasets.attributes import grid_world, read_world
from compolab.datasets.catalog import open_images
from compolab.datasets.images import ImageSet
from compolab.errors import InputError
from compolab.kernels import n_features
from games.parts.backbone_data import backbone_data
from games.parts.data import Data
from games.parts.data_options import GridOptions, ImageOptions
from games.parts.pretraining import pretrained_data


def attribute_data(options: GridOptions) -> Data:
    if options.dataset == "grid":
        return Data(grid_world(options.grid))
    if not Path(options.dataset).is_file():
        raise InputError(f"--dataset {options.dataset} is neither grid nor a file")
    return Data(read_world(Path(options.dataset), options.features, options.frequency_column))


def image_set(options: ImageOptions) -> ImageSet:
    if getattr(options, "frequency_column", None):
        raise InputError("--frequency_column needs a table without images as --dataset")
    folder = None if options.data_dir is None else Path(options.data_dir)
    images = open_images(
        options.dataset,
        options.features,
        folder,
        options.images_per_combination,
        options.folder_pattern,
    )
    if options.dataset not in NAMED_SETS:
        show_once(images.summary())
    return images


def image_data(options: ImageOptions) -> Data:
    images = image_set(options)
    if options.backbone:
        return backbone_data(images, options)
    n_features(images.image_shape, options.filters)  # Refuses images that are too small.
    height, width, _ = images.image_shape
    if options.tile and (height % options.tile or width % options.tile):
        raise InputError(f"--tile {options.tile} must divide the images' {height}×{width} pixels")
    if options.vision == "pretrained":
        return pretrained_data(images, options)
    return Data(
        images.world,
        images,
        tile=options.tile,
        scrambled=options.scramble_features,
        trains_on_all=options.test_images == "training",
    )


@lru_cache(maxsize=2)
def show_once(summary: str) -> None:
    """A sweep loads its data for every run."""
    print(summary, file=sys.stderr)
