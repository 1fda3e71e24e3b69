"""A backbone's features of many pictures, computed once and cached."""

import json
import os
import shutil
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageEnhance

from compolab.datasets.backbone import Backbone
from compolab.datasets.cache import cached, with_progress
from compolab.datasets.pictures import Originals
from compolab.errors import InputError
from compolab.files.writing import write_json

VERSION = 1
"""Raise it with any change to what a backbone sees, so that caches are made again."""


@dataclass(frozen=True, eq=False)
class Embeddings:
    features: np.ndarray
    """(N, features) float32, mapped from the cache."""
    backbone: str
    weights_digest: str
    pictures_digest: str


def embed(
    pictures: Originals,
    backbone: str,
    *,
    side: int | None = None,
    view: int | None = None,
    device: torch.device | str = "cpu",
) -> Embeddings:
    """The features of each picture. If `view` is a seed, each picture is `augmented` first.

    With a full cache, timm isn't imported. A killed extraction resumes where it stopped.
    """

    def build(folder: Path) -> None:
        _extract(folder, pictures, Backbone(backbone, side, device), view, f"{backbone} features")
        if pictures.digest() != digest:
            shutil.rmtree(folder)
            raise InputError("the pictures changed while their features were computed: start again")

    digest = pictures.digest()
    source = (digest, backbone, side, view)
    folder = cached("features", source, VERSION, build, resumable=True)
    about = json.loads((folder / "features.json").read_bytes())
    # Copy-on-write, because torch takes no read-only array.
    features = np.memmap(folder / "features.f32", np.float32, "c", shape=tuple(about["shape"]))
    return Embeddings(np.asarray(features), backbone, about["weights"], digest)


def augmented(picture: Image.Image, rng: np.random.Generator, side: int) -> Image.Image:
    """A random crop of 70 to 100% of each side, maybe mirrored, in another light. Hues are kept.

    It is stretched to the picture's own shape, with `side` as the longer side, because a backbone
    is much faster on pictures of one shape.
    """
    shape = [max(1, round(length * side / max(picture.size))) for length in picture.size]
    size = np.ceil(rng.uniform(0.7, 1, 2) * picture.size).astype(int)
    corner = rng.integers(picture.size - size, endpoint=True)
    picture = picture.crop((*corner.tolist(), *(corner + size).tolist())).convert("RGBA")
    picture = picture.resize((shape[0], shape[1]), Image.Resampling.BILINEAR)
    if rng.random() < 0.5:
        picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast):
        picture = enhancer(picture).enhance(rng.uniform(0.7, 1.3))
    return picture


def _extract(
    folder: Path, pictures: Originals, backbone: Backbone, view: int | None, title: str
) -> None:
    """Append to the rows that a killed process has left in `folder`."""
    n_features = backbone([Image.new("RGB", (1, 1))]).shape[1]
    about = {"shape": [pictures.count, n_features], "weights": backbone.weights_digest}
    about_file, rows_file = folder / "features.json", folder / "features.f32"
    if not about_file.exists() or json.loads(about_file.read_bytes()) != about:
        rows_file.write_bytes(b"")
        write_json(about_file, about)

    with rows_file.open("ab") as file:
        # Whole batches, so that the numbers are the same as without the kill.
        row_bytes, batch_size = 4 * n_features, backbone.batch_size
        done = file.tell() // (row_bytes * batch_size) * batch_size
        file.truncate(done * row_bytes)
        stream = pictures.read(done, backbone.side)
        if view is not None:
            stream = (
                augmented(picture, np.random.default_rng([view, row]), backbone.side)
                for row, picture in enumerate(stream, done)
            )
        starts = range(done, pictures.count, batch_size)
        batches = (backbone(islice(stream, batch_size)) for _ in starts)
        for features in with_progress(batches, title, pictures.count, done):
            if not np.isfinite(features).all():
                raise InputError(f"the {title} hold NaN or infinity: choose another --vision")
            file.write(features.tobytes())
            file.flush()
        os.fsync(file.fileno())
