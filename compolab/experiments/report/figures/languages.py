"""Languages as grids of meanings, with sample images and with messages coloured by symbol."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.path import Path as Outline
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D
from PIL import Image, ImageOps

from compolab.errors import InputError
from compolab.experiments.report.figures import style
from compolab.experiments.report.figures.rendering import ReportFigure
from compolab.experiments.report.tables import number
from compolab.experiments.report.view import View
from compolab.files.runs import HELD_OUT, LANGUAGE, RunFolder

MOST_GRIDS = 120
MOST_VALUES = 6
MOST_SYMBOLS_ACROSS = 36
GAP = 0.5
EMPTY = "∅"  # Tells a message without symbols from a meaning that was not tested.
SAMPLE_PIXELS = 64
FILLS = mpl.colormaps["tab20"](np.r_[0:20:2, 1:20:2])
FRAMES: dict[str, style.Look] = {
    "held out, misunderstood": {"color": "#c4161c", "linestyle": (0, (1.6, 1))},
    "held out, understood": {"color": "#00795a"},
}

Place = tuple[int, ...]
"""A row and a column."""


class Grid(NamedTuple):
    """A language over two attributes, each with its name and values."""

    title: str
    axes: list[tuple[str, list[str]]]
    messages: dict[Place, list[int]]
    understood: dict[Place, bool]  # For the held-out meanings only.
    images: dict[Place, np.ndarray]

    @property
    def tile(self) -> np.ndarray:
        """A meaning's width and height, in symbols."""
        width = max([1, *map(len, self.messages.values())])
        return np.array([width, 1 + width * bool(self.images)]) + GAP

    @property
    def size(self) -> np.ndarray:
        return self.tile * [len(values) for _, values in self.axes[::-1]]


def median_grids(view: View) -> tuple[list[Grid], list[str]]:
    """The language of each cell's median run, and remarks on those that are not shown."""
    is_stored = [
        bool(run.config.get("attributes")) and Path(run.folder, LANGUAGE).is_file()
        for run in view.finished[["config", "folder"]].itertuples()
    ]
    runs = style.median_runs(view.finished.loc[is_stored], view.compositionality)
    grids, remarks = [], []
    if len(runs) > MOST_GRIDS:
        remarks.append(f"These are {MOST_GRIDS} of {len(runs)} cells. --where picks others.")
    for run in runs[:MOST_GRIDS]:
        try:
            grids.append(_read_grid(view, run))
        except InputError as error:
            remarks.append(str(error))
    return grids, remarks


def _read_grid(view: View, run: pd.Series) -> Grid:
    """The first two attributes vary. The others have the first values that occur."""
    folder = RunFolder(Path(run["folder"]))
    messages, understood, images = {}, {}, {}
    for name in [LANGUAGE, HELD_OUT] if (folder.path / HELD_OUT).is_file() else [LANGUAGE]:
        language = folder.language(name).commonest()
        for row, meaning in enumerate(map(tuple, language.meanings.tolist())):
            messages[meaning] = language.symbols(row)
            if language.understood is not None:
                understood[meaning] = bool(2 * language.understood[row] >= language.counts[row])
    if "images" in (samples := folder.samples()):
        images = dict(zip(map(tuple, samples["meanings"].tolist()), samples["images"], strict=True))

    attributes, fixed = list(language.attributes.items()), min(each[2:] for each in messages)
    fitting = MOST_SYMBOLS_ACROSS // max(1, *map(len, messages.values()))
    limits = MOST_VALUES, np.clip(fitting, 2, MOST_VALUES)
    axes = [
        (view.label(name), list(map(view.value_label, values[:limit])))
        for (name, values), limit in zip([*attributes, ("", [""])], limits, strict=False)
    ]
    grid = np.ndindex(*(len(values) for _, values in axes))
    places = {(*place[: len(attributes)], *fixed): place for place in grid}

    def placed(by_meaning: dict) -> dict:
        return {places[meaning]: each for meaning, each in by_meaning.items() if meaning in places}

    rest = {name: values[i] for (name, values), i in zip(attributes[2:], fixed, strict=True)}
    about = {"seed": run["seed"], view.compositionality: number(run["score"])}
    title = ", ".join(filter(None, map(view.describe, (view.cells.loc[run["cell"]], about, rest))))
    return Grid(title, axes, placed(messages), placed(understood), placed(images))


def arrangement(view: View, grids: Sequence[Grid]) -> tuple[int, float]:
    """How many grids fit side by side, and the height in inches of a row of them."""
    width, height = np.max([grid.size for grid in grids], axis=0)
    across = min(len(grids), style.panels_across(view, np.clip(0.6 + 0.11 * width, 1.7, 3.6)))
    inches = min((view.width or style.WIDTH) / across - 0.3, max(2, 0.16 * width))
    return across, inches * height / width + 0.8


def sheet(view: View, grids: Sequence[Grid]) -> ReportFigure:
    caption = (
        f"The language of each cell's median run by {view.label(view.compositionality, False)}: the"
        f" commonest message for each meaning, coloured by symbol, for up to {MOST_VALUES} values"
        " of two attributes. Meanings that were not tested are blank."
    )
    figure, axes = style.flowing_panels(view, caption, len(grids), *arrangement(view, grids))
    for ax, grid in zip(axes, grids, strict=True):
        _draw(ax, grid)
        (row_name, rows), (column_name, columns) = grid.axes
        (width, height), (right, bottom) = grid.tile, grid.size
        style.set_title(ax, grid.title)
        style.set_xticks(ax, [(i + 0.5) * width for i in range(len(columns))], columns)
        ax.set_yticks([(i + 0.5) * height for i in range(len(rows))], map(style.wrapped, rows))
        ax.set(xlabel=style.wrapped(column_name), ylabel=style.wrapped(row_name))
        ax.set(xlim=(0, right), ylim=(bottom, 0), aspect="equal", frame_on=False)
        ax.tick_params(length=0, labelsize=5)
        if all(other.axes == grid.axes for other in grids):
            ax.yaxis.set_visible(ax.get_subplotspec().is_first_col())
    if any(grid.understood for grid in grids):
        style.legend(figure, FRAMES)
        figure.caption += " A frame marks a combination that training never showed."
    return figure


def _draw(ax: Axes, grid: Grid) -> None:
    tile, (right, bottom) = grid.tile, grid.size
    if grid.images:
        ax.imshow(_mosaic(grid), extent=(0, right, bottom, 0), interpolation="none")
    centres: dict[int | str, list] = defaultdict(list)
    for (row, column), message in grid.messages.items():
        symbols: Sequence[int | str] = message or (EMPTY,)
        for position, symbol in enumerate(symbols):
            centres[symbol].append(tile * (column, row + 1) + (position + 0.75, -0.75))
    # Text artists would take seconds, so each symbol gets one path of squares and one of digits.
    paths, colours = [], []
    for symbol, places in centres.items():
        fill = np.ones(4) if symbol == EMPTY else FILLS[int(symbol) % len(FILLS)]
        paths += [_repeated(outline, places) for outline in _outlines(symbol)]
        colours += [fill, "black" if fill[:3] @ (0.3, 0.59, 0.11) > 0.56 else "white"]
    ax.add_collection(PathCollection(paths, facecolors=colours, linewidths=0), autolim=False)
    frame = Outline.unit_rectangle().vertices * (tile - GAP / 2) + GAP / 4
    for (row, column), understood in grid.understood.items():
        ax.plot(*(frame + tile * (column, row)).T, **list(FRAMES.values())[understood])


def _mosaic(grid: Grid) -> Image.Image:
    """All sample images in one, since each image in a figure is slow to draw."""
    scale = SAMPLE_PIXELS / (grid.tile[0] - GAP)
    mosaic = Image.new("RGBA", tuple(map(round, grid.size * scale)), "white")
    for (row, column), pixels in grid.images.items():
        sample = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).convert("RGB")
        left, top = map(round, (grid.tile * (column, row) + GAP / 2) * scale)
        mosaic.paste(ImageOps.pad(sample, (SAMPLE_PIXELS,) * 2, color="white"), (left, top))
    return mosaic


def _repeated(outline: Outline, places: Sequence[np.ndarray]) -> Outline:
    vertices = np.reshape(places, (-1, 1, 2)) + outline.vertices
    return Outline(vertices.reshape(-1, 2), np.tile(np.asarray(outline.codes), len(places)))


@cache
def _outlines(symbol: int | str) -> list[Outline]:
    """A square and the symbol's digits, centred on the origin, for a y axis that points down."""
    digits = TextPath((0, 0), str(symbol), size=min(0.7, 1.2 / len(str(symbol))))
    return [
        each.transformed(Affine2D().translate(*-each.get_extents().corners().mean(0)).scale(1, -1))
        for each in (Outline.unit_rectangle().transformed(Affine2D().scale(0.94)), digits)
    ]
