"""A page of a data set's images, each above its meaning."""

import math
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageDraw, ImageFont

from compolab.datasets.images import ImageSet
from compolab.datasets.splits import row_ids

TILES, COLUMNS = 32, 8
TILE, GAP, LINE = 128, 8, 14
MAX_CAPTION_LINES = 8


def sample_objects(meanings: np.ndarray) -> np.ndarray:
    """Up to `TILES` objects that show as many meanings as possible, sorted by meaning."""
    shuffled = np.random.default_rng(0).permutation(len(meanings))
    meaning = row_ids(meanings[shuffled])
    rank_in_meaning = pd.Series(meaning).groupby(meaning).cumcount()
    chosen = np.argsort(rank_in_meaning.to_numpy(), kind="stable")[:TILES]
    return shuffled[chosen[np.argsort(meaning[chosen], kind="stable")]]


def contact_sheet(data: ImageSet) -> Image.Image:
    world = data.world
    objects = sample_objects(world.meanings)
    captions = list(world.attributes.items())[:MAX_CAPTION_LINES]
    width, height = TILE + GAP, TILE + LINE * len(captions) + GAP
    top = LINE + 2 * GAP
    size = (GAP + COLUMNS * width, top + math.ceil(len(objects) / COLUMNS) * height)
    sheet = Image.new("RGB", size, "white")
    # Pillow's own font lacks most letters outside ASCII.
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 11)
    ImageDraw.Draw(sheet).text((GAP, GAP), f"{world.name}: {len(world):,} images", "black", font)

    zoom = max(1, TILE // max(data.image_shape[:2]))
    for place, pixels in enumerate(data.images(torch.from_numpy(objects)).expand(-1, -1, -1, 3)):
        cell = Image.new("RGB", (TILE, height), "white")  # It also cuts off long captions.
        cell.paste(Image.fromarray(pixels.numpy().repeat(zoom, axis=0).repeat(zoom, axis=1)))
        for line, (name, values) in enumerate(captions):
            caption = " ".join(f"{name}: {values[world.meanings[objects[place], line]]}".split())
            ImageDraw.Draw(cell).text((0, TILE + 1 + line * LINE), caption[:60], "black", font)
        row, column = divmod(place, COLUMNS)
        sheet.paste(cell, (GAP + column * width, top + row * height))
    return sheet
