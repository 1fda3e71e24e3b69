"""Reading a run's language into a grid of meanings with their messages."""

import math
from dataclasses import dataclass
from itertools import takewhile
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from compolab.errors import InputError
from compolab.experiments.report.results import Result
from compolab.experiments.report.study import Cell
from compolab.experiments.report.tables import number
from compolab.experiments.report.view import View
from compolab.files.runs import HELD_OUT, LANGUAGE, SAMPLES

MOST_VALUES = 6
MOST_SYMBOLS_ACROSS = 36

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


def median_run(cell: Cell, metric: str) -> Result | None:
    """The lower of the middle two, for an even count. Runs without the metric rank lowest."""
    ranked = sorted(
        (result for result in cell.finished if (result.folder / LANGUAGE).is_file()),
        key=lambda r: (np.nan_to_num(r.final.get(metric, math.nan), nan=-math.inf), r.seed),
    )
    return ranked[(len(ranked) - 1) // 2] if ranked else None


def read_grid(view: View, cell: Cell, result: Result) -> Grid:
    try:
        return _read_grid(view, cell, result)
    except (ValueError, KeyError, IndexError, EOFError, BadZipFile) as error:
        raise InputError(f"The language in {result.folder} is damaged: {error!r}") from None


def _read_grid(view: View, cell: Cell, result: Result) -> Grid:
    attributes: dict[str, list[str]] = result.config["attributes"]
    names = list(attributes)
    held_out = _commonest(result, HELD_OUT) if (result.folder / HELD_OUT).is_file() else {}
    language = _commonest(result, LANGUAGE) | held_out
    fixed = min((meaning[2:] for meaning in language), default=())
    length = max(len(message) for message, _ in language.values())
    limits = MOST_VALUES, min(MOST_VALUES, max(2, MOST_SYMBOLS_ACROSS // max(1, length)))
    axes = [
        (view.label(name), [view.value_label(value) for value in attributes[name][:limit]])
        for name, limit in zip(names, limits, strict=False)
    ]
    axes += [("", [""])] * (2 - len(axes))
    places = {
        (*(row, column)[: len(names)], *fixed): (row, column)
        for row, column in np.ndindex(len(axes[0][1]), len(axes[1][1]))
    }
    messages = {at: language[meaning][0] for meaning, at in places.items() if meaning in language}
    understood = {at: held_out[m][1] >= 0.5 for m, at in places.items() if m in held_out}
    images = {}
    if (result.folder / SAMPLES).is_file():
        with np.load(result.folder / SAMPLES, allow_pickle=False) as samples:
            pairs = zip(map(tuple, samples["meanings"].tolist()), samples["images"], strict=True)
            images = {places[meaning]: image for meaning, image in pairs if meaning in places}
    metric = view.compositionality
    score = f"{view.label(metric, capital=False)} {number(result.final.get(metric, math.nan))}"
    title = f"{view.describe(cell.options)}\nseed {result.seed}, {score}"
    if fixed:
        rest = {name: attributes[name][code] for name, code in zip(names[2:], fixed, strict=True)}
        title += f"\nat {view.describe(rest)}"
    return Grid(title.strip(), axes, messages, understood, images)


def _commonest(result: Result, file: str) -> dict[Meaning, tuple[list[int], float]]:
    """Each meaning's commonest message, and in held_out.csv the share of it that was understood."""
    attributes, eos = result.config["attributes"], result.config.get("eos")
    codes = [{value: code for code, value in enumerate(values)} for values in attributes.values()]
    table = pd.read_csv(result.folder / file, dtype=str, keep_default_na=False).to_numpy().tolist()
    rows = [(row[: len(codes)], *row[len(codes) :]) for row in table]
    # Later rows overwrite earlier ones.
    commonest = {tuple(row[0]): row[1:] for row in sorted(rows, key=lambda row: int(row[2]))}
    return {
        tuple(code[value] for code, value in zip(codes, values, strict=True)): (
            list(takewhile(lambda symbol: symbol != eos, map(int, message.split()))),
            int(understood[0]) / int(count) if understood else math.nan,
        )
        for values, (message, count, *understood) in commonest.items()
    }
