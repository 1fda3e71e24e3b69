"""Objects that need no labels: a folder of pictures, or an array of embeddings."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from compolab.datasets.cache import cached, write_array
from compolab.datasets.embedding_files import holds_embeddings
from compolab.datasets.folder_names import find_pictures
from compolab.datasets.image_tables import read_picture_labels, table_world, tables_in
from compolab.datasets.images import ImageSet, open_files
from compolab.datasets.world import World
from compolab.errors import InputError
from compolab.tables import read_table


def lacks_labels(path: Path) -> bool:
    """Whether `path` is a file of embeddings, or a folder with no table of attributes."""
    return not tables_in(path) if path.is_dir() else holds_embeddings(path)


def open_picture_folder(
    root: Path, labels: Path | None, features: Sequence[str] | None
) -> ImageSet:
    """Every picture under `root`, in an order that the table of `labels` doesn't affect."""
    folders = find_pictures(root)
    files = [file for each in folders.values() for file in each]
    if not files:
        raise InputError(f"--dataset {root} holds no pictures")
    world = without_attributes(root, len(files))
    if labels is not None:
        labelled, listed = read_picture_labels(labels, features, root)
        row_of = {file: row for row, file in enumerate(listed)}
        if missing := [file for file in files if file not in row_of]:
            raise InputError(
                f"--labels {labels} must list every picture, but lacks {len(missing):,}, such as "
                f"{missing[0].relative_to(root)}"
            )
        meanings = labelled.meanings[[row_of[file] for file in files]]
        world = replace(labelled, name=world.name, meanings=meanings)
    return open_files(world, files, root, list(folders))


def embedding_world(
    path: Path, count: int, labels: Path | None, features: Sequence[str] | None
) -> World:
    """The `count` objects in `path`. The table of `labels` has a row for each, in their order."""
    world = without_attributes(path, count)
    if labels is None:
        return world
    labelled = table_world(read_table(labels), features)
    if len(labelled) != count:
        raise InputError(
            f"--labels {labels} has {len(labelled):,} rows, but needs one for each of the "
            f"{count:,} embeddings"
        )
    return replace(labelled, name=world.name)


def without_attributes(path: Path, count: int) -> World:
    return World(f"file:{path.name}", {}, np.zeros((count, 0), np.int64))


def first_copies(rows: Iterable[np.ndarray]) -> np.ndarray:
    """For each row, the number of the first row that equals it.

    >>> first_copies(np.array([[1, 2], [3, 4], [1, 2]])).tolist()
    [0, 1, 0]
    """
    first: dict[bytes, int] = {}
    digests = (hashlib.sha256(row.tobytes()).digest() for row in rows)
    return np.array([first.setdefault(digest, number) for number, digest in enumerate(digests)])


def first_picture_copies(images: ImageSet) -> np.ndarray:
    """`first_copies` by pixels, so that a picture saved again in another format is found too."""

    def build(folder: Path) -> None:
        pixels = (images.images(row).numpy() for row in torch.arange(len(images.world)))
        write_array(folder / "first.npy", first_copies(pixels))

    folder = cached("duplicates", images.originals.digest(), images.image_shape, build)
    return np.load(folder / "first.npy")
