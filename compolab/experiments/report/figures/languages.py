"""Drawing languages, as grids of sample images with messages coloured by symbol."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.patches import Patch
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D
from PIL import Image, ImageOps

from compolab.experiments.report.figures import style
from compolab.experiments.report.figures.language_grids import MOST_VALUES, Grid
from compolab.experiments.report.figures.rendering import GREY, INK, Plot, new_figure
from compolab.experiments.report.view import View

GAP = 0.45
SAMPLE_PIXELS = 64
_TAB20 = mpl.colormaps["tab20"](np.r_[0:20:2, 1:20:2])
_INKS = [INK if colour[:3] @ (0.3, 0.59, 0.11) > 0.56 else "white" for colour in _TAB20]
_VERDICTS: dict[bool, tuple[str, dict[str, Any]]] = {
    True: ("held out, understood", {"color": "#00795a", "linestyle": "-"}),
    False: ("held out, misunderstood", {"color": "#c4161c", "linestyle": (0, (1.6, 1))}),
}


def _tile(grid: Grid) -> tuple[float, float]:
    """A meaning's width and height, in symbols."""
    width = max([1, *map(len, grid.messages.values())])
    return width + GAP, 1 + GAP + (width if grid.images else 0)


def _size(grid: Grid) -> tuple[float, float]:
    (_, rows), (_, columns) = grid.axes
    return _tile(grid)[0] * len(columns), _tile(grid)[1] * len(rows)


def per_sheet(view: View, grids: Sequence[Grid]) -> int:
    """How many grids fit on a page."""
    columns, _, panel_height = _arrangement(view, grids)
    return columns * max(1, int(9.5 / panel_height))


def _arrangement(view: View, grids: Sequence[Grid]) -> tuple[int, float, float]:
    """The number of columns, and a panel's width and height in inches."""
    width, height = (max(sizes) for sizes in zip(*map(_size, grids), strict=True))
    across = view.width or style.WIDTH
    fitting = max(1, int(across / min(3.6, max(1.4, 0.3 + 0.11 * width))))
    columns = math.ceil(len(grids) / math.ceil(len(grids) / fitting))  # Fills the rows evenly.
    natural = max(2.6, 0.6 + 0.16 * width)
    panel = across / columns if view.width else min(across / columns, natural)
    titles = max(len(_title(grid, panel).splitlines()) for grid in grids)
    drawn = min(panel, natural) - 0.1 - 0.5 / columns
    return columns, panel, drawn * height / width + 0.2 + 0.12 * titles


def sheet(view: View, grids: Sequence[Grid]) -> Plot:
    columns, panel, panel_height = _arrangement(view, grids)
    rows = math.ceil(len(grids) / columns)
    alike = all((grid.axes, _tile(grid)) == (grids[0].axes, _tile(grids[0])) for grid in grids)
    height = 0.5 + rows * (panel_height + 0.3 * (not alike))
    figure = new_figure(panel * columns, height)
    places = figure.add_gridspec(rows, columns, wspace=0.16)  # The gap keeps grids apart.
    for index, grid in enumerate(grids):
        ax = figure.add_subplot(places[index])
        _draw(ax, grid)
        is_left, is_lowest = index % columns == 0, index + columns >= len(grids)
        _label(ax, grid, panel, rows=is_left or not alike, columns=is_lowest or not alike)
    caption = (
        f"The language of each cell's median run by {view.label(view.compositionality, False)}: the"
        f" commonest message for each meaning, coloured by symbol, for up to {MOST_VALUES} values"
        " of two attributes. Meanings that were not tested are blank."
    )
    if any(grid.understood for grid in grids):
        style.legend(figure, {text: Patch(fill=False, **look) for text, look in _VERDICTS.values()})
        caption += " A frame marks a combination that training never showed."
    return Plot(figure, caption)


def _draw(ax: Axes, grid: Grid) -> None:
    width, height = _tile(grid)
    side, (right, bottom) = width - GAP, _size(grid)
    if grid.images:
        ax.imshow(_mosaic(grid), extent=(0, right, bottom, 0), interpolation="none")
    centres = defaultdict(list)
    for (row, column), message in grid.messages.items():
        for position, symbol in enumerate(message):
            centres[symbol].append(
                (column * width + position + 0.5, (row + 1) * height - GAP - 0.5)
            )
    blanks = [
        (column * width + position + 0.5, (row + 1) * height - GAP - 0.5)
        for row, column in np.ndindex(*(len(values) for _, values in grid.axes))
        if (row, column) not in grid.messages
        for position in range(round(side))
    ]
    # Text artists would take seconds, so each symbol gets one path of squares and one of digits.
    paths = [_repeated(_SQUARE, places) for places in (blanks, *centres.values())]
    paths += [_repeated(_digits(symbol), places) for symbol, places in centres.items()]
    fills = ["#f0f2f5", *(table[s % len(table)] for table in (_TAB20, _INKS) for s in centres)]
    ax.add_collection(PathCollection(paths, facecolors=fills, linewidths=0), autolim=False)
    frame = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (side + 0.24, height - GAP + 0.24) - 0.12
    for verdict in set(grid.understood.values()):
        places = [at for at, understood in grid.understood.items() if understood == verdict]
        frames = [frame + np.array([column * width, row * height]) for row, column in places]
        outlines = PolyCollection(frames, linewidths=1.1, clip_on=False, **_VERDICTS[verdict][1])
        outlines.set_facecolor("none")
        ax.add_collection(outlines, autolim=False)
    ax.set(xlim=(-0.2, right - GAP + 0.2), ylim=(bottom - GAP + 0.2, -0.2), aspect="equal")


def _label(ax: Axes, grid: Grid, inches: float, rows: bool, columns: bool) -> None:
    (row_name, row_values), (column_name, column_values) = grid.axes
    width, height = _tile(grid)
    ax.set_title(_title(grid, inches), size=6.5, pad=3)
    ax.set_frame_on(False)
    ax.xaxis.set_visible(columns)
    ax.yaxis.set_visible(rows)
    ax.tick_params(length=0, labelsize=5, pad=2)
    if columns:
        texts = [style.wrapped(value.replace("_", " "), 10) for value in column_values]
        crowded = max(map(style.longest_line, texts)) * len(texts) > (inches - 0.3) * 23
        places = np.arange(len(texts)) * width + (width - GAP) / 2
        ax.set_xticks(places, texts, **(style.SLANTED if crowded else {}))
        ax.set_xlabel(style.wrapped(column_name), size=6, color=GREY, labelpad=2)
    if rows:
        places = np.arange(len(row_values)) * height + (height - GAP) / 2
        ax.set_yticks(places, [style.wrapped(value, 10) for value in row_values])
        ax.set_ylabel(style.wrapped(row_name), size=6, color=GREY, labelpad=2)


def _title(grid: Grid, inches: float) -> str:
    return "\n".join(style.wrapped(line, int(inches * 17)) for line in grid.title.splitlines())


def _mosaic(grid: Grid) -> Image.Image:
    width, height = _tile(grid)
    scale = SAMPLE_PIXELS / (width - GAP)
    right, bottom = _size(grid)
    # With RGB, Matplotlib would add an alpha channel at every draw.
    mosaic = Image.new("RGBA", (round(right * scale), round(bottom * scale)), "white")
    for (row, column), pixels in grid.images.items():
        sample = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        corner = round(column * width * scale), round(row * height * scale)
        mosaic.paste(
            ImageOps.pad(sample.convert("RGB"), (SAMPLE_PIXELS,) * 2, color="white"), corner
        )
    return mosaic


_SQUARE = Path.unit_rectangle().transformed(Affine2D().translate(-0.5, -0.5).scale(0.94))


def _repeated(outline: Path, places: Sequence[tuple[float, float]]) -> Path:
    vertices = np.reshape(places, (-1, 1, 2)) + outline.vertices
    return Path(vertices.reshape(-1, 2), np.tile(np.asarray(outline.codes), len(places)))


@cache
def _digits(symbol: int) -> Path:
    """Centred on the origin, for a y axis that points down."""
    outline = TextPath((0, 0), str(symbol), size=min(0.7, 1.2 / len(str(symbol))))
    centre = outline.get_extents().get_points().mean(axis=0)
    return outline.transformed(Affine2D().translate(*-centre).scale(1, -1))
