"""Each cell's median language, as a grid of meanings with their messages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from zipfile import BadZipFile

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D
from PIL import Image, ImageOps

from compolab.errors import InputError
from compolab.experiments.report.document import Picture
from compolab.experiments.report.figures import style
from compolab.experiments.report.results import Result
from compolab.experiments.report.study import Cell, describe
from compolab.experiments.report.tables import number
from compolab.experiments.report.view import View
from compolab.runs import LANGUAGE, SAMPLES

MOST_VALUES = 6
MOST_SYMBOLS_ACROSS = 36
GAP = 0.35
SAMPLE_PIXELS = 64
_TAB20 = mpl.colormaps["tab20"](np.r_[0:20:2, 1:20:2])


@dataclass
class Grid:
    """A language over two attributes. Messages and images are keyed by (row, column)."""

    title: str
    axes: list[tuple[str, list[str]]]
    messages: dict[tuple[int, int], list[int]]
    images: dict[tuple[int, int], np.ndarray]

    @property
    def tile(self) -> tuple[float, float]:
        """Width and height, in symbols."""
        width = max([1, *map(len, self.messages.values())])
        return width + GAP, 1 + GAP + (width if self.images else 0)

    @property
    def size(self) -> tuple[float, float]:
        (_, rows), (_, columns) = self.axes
        return self.tile[0] * len(columns), self.tile[1] * len(rows)


def median_run(cell: Cell, metric: str) -> Result | None:
    """The lower of the middle two, for an even count. Runs without the metric rank lowest."""
    ranked = sorted(
        (result for result in cell.finished if (result.folder / LANGUAGE).is_file()),
        key=lambda r: (np.nan_to_num(r.final.get(metric, math.nan), nan=-math.inf), r.seed),
    )
    return ranked[(len(ranked) - 1) // 2] if ranked else None


def read_grid(cell: Cell, result: Result, metric: str) -> Grid:
    try:
        return _read_grid(cell, result, metric)
    except (ValueError, KeyError, IndexError, EOFError, BadZipFile) as error:
        raise InputError(f"The language in {result.folder} is damaged: {error!r}") from None


def _read_grid(cell: Cell, result: Result, metric: str) -> Grid:
    attributes: dict[str, list[str]] = result.config["attributes"]
    names = list(attributes)
    table = pd.read_csv(result.folder / LANGUAGE, dtype=str, keep_default_na=False)
    table = table.astype({"count": int}).sort_values("count", kind="stable")
    codes = [{value: code for code, value in enumerate(attributes[name])} for name in names]
    # Later rows overwrite earlier ones, which leaves each meaning its commonest message.
    language = {
        tuple(code[value] for code, value in zip(codes, values, strict=True)): message
        for *values, message in table[[*names, "message"]].itertuples(index=False, name=None)
    }
    held = min((meaning[2:] for meaning in language), default=())
    length = max(len(message.split()) for message in language.values())
    limits = MOST_VALUES, min(MOST_VALUES, max(2, MOST_SYMBOLS_ACROSS // max(1, length)))
    axes = [(name, attributes[name][:limit]) for name, limit in zip(names, limits, strict=False)]
    axes += [("", [""])] * (2 - len(axes))
    places = {
        (*place[: len(names)], *held): place
        for place in np.ndindex(len(axes[0][1]), len(axes[1][1]))
    }
    messages = {
        place: [int(symbol) for symbol in language[meaning].split()]
        for meaning, place in places.items()
        if meaning in language
    }
    images = {}
    if (result.folder / SAMPLES).is_file():
        with np.load(result.folder / SAMPLES, allow_pickle=False) as samples:
            pairs = zip(map(tuple, samples["meanings"].tolist()), samples["images"], strict=True)
            images = {places[meaning]: image for meaning, image in pairs if meaning in places}
    score = number(result.final.get(metric, math.nan))
    title = f"{describe(cell.options)}\nseed {result.seed}, {metric} {score}"
    if held:
        at = {name: attributes[name][code] for name, code in zip(names[2:], held, strict=True)}
        title += f"\nat {describe(at)}"
    return Grid(title.strip(), axes, messages, images)  # type: ignore[arg-type]


def sheet(view: View, grids: Sequence[Grid], name: str) -> Picture:
    width, height = (max(sizes) for sizes in zip(*(grid.size for grid in grids), strict=True))
    columns = min(len(grids), 4 if width < 12 else 3 if width < 18 else 2)
    rows = -(-len(grids) // columns)
    panel = min(style.WIDTH / columns, max(2.6, 0.6 + 0.16 * width))
    panel_height = (panel - 0.55) * height / width + 0.85
    figure = Figure(figsize=(panel * columns, 0.2 + rows * panel_height), layout="constrained")
    for index, grid in enumerate(grids):
        _draw(figure.add_subplot(rows, columns, index + 1), grid, panel)
    caption = (
        f"The language of each cell's median run by {view.compositionality}: the commonest message"
        f" for each meaning, coloured by symbol, for up to {MOST_VALUES} values of two attributes."
        " Meanings that were not in the test set are blank."
    )
    return style.finish(view, figure, name, caption)


def _draw(ax: Axes, grid: Grid, inches: float) -> None:
    width, height = grid.tile
    side = width - GAP
    if grid.images:
        ax.imshow(_mosaic(grid), extent=(0, grid.size[0], grid.size[1], 0), interpolation="none")
    # Text artists would take seconds, so digits are outlines in one collection.
    chips, digits, colours = [], [], []
    for (row, column), message in grid.messages.items():
        for position, symbol in enumerate(message):
            centre = column * width + position + 0.5, (row + 1) * height - GAP - 0.48
            move = Affine2D().translate(*centre)
            chips.append(_CHIP.transformed(move))
            digits.append(_digits(symbol).transformed(move))
            colours.append(_TAB20[symbol % len(_TAB20)])
    inks = [style.INK if colour[:3] @ (0.3, 0.59, 0.11) > 0.56 else "white" for colour in colours]
    blanks = [
        Path.unit_rectangle().transformed(
            Affine2D().scale(side, 0.94).translate(column * width, (row + 1) * height - GAP - 0.95)
        )
        for row, column in np.ndindex(*(len(values) for _, values in grid.axes))
        if (row, column) not in grid.messages
    ]
    for paths, fills in ((blanks, ["#f0f2f5"]), (chips, colours), (digits, inks)):
        ax.add_collection(PathCollection(paths, facecolors=fills, linewidths=0), autolim=False)
    (row_name, rows), (column_name, columns) = grid.axes
    letters = max(5, int((inches - 0.55) * 21 / len(columns)))
    ax.set_xticks(
        np.arange(len(columns)) * width + side / 2,
        [style.wrapped(value.replace("_", " "), max(8, letters)) for value in columns],
    )
    ax.set_yticks(
        np.arange(len(rows)) * height + (height - GAP) / 2, [style.wrapped(v, 10) for v in rows]
    )
    ax.set(xlim=(0, grid.size[0] - GAP), ylim=(grid.size[1] - GAP + 0.05, 0), aspect="equal")
    ax.set_xlabel(style.wrapped(column_name), size=6, color=style.GREY, labelpad=2)
    ax.set_ylabel(style.wrapped(row_name), size=6, color=style.GREY, labelpad=2)
    lines = (style.wrapped(line, int(inches * 16)) for line in grid.title.splitlines())
    ax.set_title("\n".join(lines), size=6.5)
    ax.tick_params(length=0, labelsize=5, pad=2)
    ax.spines[:].set_visible(False)


def _mosaic(grid: Grid) -> Image.Image:
    scale = SAMPLE_PIXELS / (grid.tile[0] - GAP)
    mosaic = Image.new("RGB", (round(grid.size[0] * scale), round(grid.size[1] * scale)), "white")
    for (row, column), pixels in grid.images.items():
        sample = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        corner = round(column * grid.tile[0] * scale), round(row * grid.tile[1] * scale)
        mosaic.paste(
            ImageOps.pad(sample.convert("RGB"), (SAMPLE_PIXELS,) * 2, color="white"), corner
        )
    return mosaic


_CHIP = Path.unit_rectangle().transformed(Affine2D().translate(-0.5, -0.5).scale(0.94))


@cache
def _digits(symbol: int) -> Path:
    """Centred on the origin, for a y axis that points down."""
    outline = TextPath((0, 0), str(symbol), size=min(0.7, 1.2 / len(str(symbol))))
    centre = outline.get_extents().get_points().mean(axis=0)
    return outline.transformed(Affine2D().translate(*-centre).scale(1, -1))
