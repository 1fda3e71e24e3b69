"""Arranging a run's language as a grid of meanings with their messages."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from compolab.errors import InputError
from compolab.experiments.report.tables import number
from compolab.experiments.report.view import View
from compolab.files.runs import HELD_OUT, LANGUAGE, RunFolder

MOST_GRIDS = 120
MOST_VALUES = 6
MOST_SYMBOLS_ACROSS = 36

T = TypeVar("T")
Meaning = tuple[int, ...]
Place = tuple[int, int]
"""A row and a column."""


@dataclass
class Grid:
    """A language over two attributes."""

    title: str
    axes: list[tuple[str, list[str]]]
    messages: dict[Place, list[int]]
    understood: dict[Place, bool]
    """For the held-out meanings only."""
    images: dict[Place, np.ndarray]


def median_grids(view: View) -> tuple[list[Grid], list[str]]:
    """The language of each cell's median run, and remarks on those that are not shown."""
    runs = view.finished.assign(score=view.finished.get(view.compositionality, np.nan))
    is_stored = [
        bool(config.get("attributes")) and Path(folder, LANGUAGE).is_file()
        for config, folder in zip(runs["config"], runs["folder"], strict=True)
    ]
    cells = [seeds for _, seeds in runs.loc[is_stored].groupby("cell", sort=False)]
    grids, remarks = [], []
    if len(cells) > MOST_GRIDS:
        remarks.append(f"These are {MOST_GRIDS} of {len(cells)} cells. --where picks others.")
    for seeds in cells[:MOST_GRIDS]:
        ranked = seeds.sort_values(["score", "seed"], na_position="first")
        try:
            grids.append(_read_grid(view, ranked.iloc[(len(ranked) - 1) // 2]))
        except InputError as error:
            remarks.append(str(error))
    return grids, remarks


def _read_grid(view: View, run: pd.Series) -> Grid:
    """The first two attributes vary. The others have the first values that occur."""
    folder = RunFolder(Path(run["folder"]))
    files = [LANGUAGE, HELD_OUT] if (folder.path / HELD_OUT).is_file() else [LANGUAGE]
    languages = [folder.language(name).commonest() for name in files]
    messages: dict[Meaning, list[int]] = {}
    understood: dict[Meaning, bool] = {}
    for language in languages:
        for row, meaning in enumerate(map(tuple, language.meanings.tolist())):
            messages[meaning] = language.symbols(row)
            if language.understood is not None:
                understood[meaning] = bool(2 * language.understood[row] >= language.counts[row])

    attributes = list(languages[0].attributes.items())
    fixed = min(meaning[2:] for meaning in messages)
    length = max(1, *map(len, messages.values()))
    limits = MOST_VALUES, min(MOST_VALUES, max(2, MOST_SYMBOLS_ACROSS // length))
    axes = [
        (view.label(name), [view.value_label(value) for value in values[:limit]])
        for (name, values), limit in zip(attributes, limits, strict=False)
    ]
    axes += [("", [""])] * (2 - len(axes))
    places = {
        (*(row, column)[: len(attributes)], *fixed): (row, column)
        for row, column in np.ndindex(len(axes[0][1]), len(axes[1][1]))
    }

    def placed(by_meaning: dict[Meaning, T]) -> dict[Place, T]:
        return {places[meaning]: each for meaning, each in by_meaning.items() if meaning in places}

    score = f"{view.label(view.compositionality, capital=False)} {number(run['score'])}"
    title = f"{view.describe(view.cells.loc[run['cell']])}\nseed {run['seed']}, {score}"
    if rest := {name: values[i] for (name, values), i in zip(attributes[2:], fixed, strict=True)}:
        title += f"\nat {view.describe(rest)}"
    samples, images = folder.samples(), {}
    if "images" in samples:
        images = dict(zip(map(tuple, samples["meanings"].tolist()), samples["images"], strict=True))
    return Grid(title.strip(), axes, placed(messages), placed(understood), placed(images))
