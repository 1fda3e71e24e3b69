"""What the figures share. They are drawn at a journal's full text width."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.stats import gaussian_kde

from compolab.experiments.report.document import Picture
from compolab.experiments.report.study import as_number
from compolab.experiments.report.view import View
from compolab.experiments.statistics import Estimate

WIDTH = 7.2
INK, GREY = "#1d2430", "#6b7380"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
MARKERS = "osD^vP"
_STYLE: dict[str, Any] = {
    "font.size": 7,
    "axes.titlesize": 7.5,
    "xtick.labelsize": 6.5,
    "ytick.labelsize": 6.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1.0,  # Or each title's place is searched for, at every draw.
    "axes.linewidth": 0.5,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e9ecf0",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 2.6,
    "legend.frameon": False,
    "legend.columnspacing": 1.3,
    "legend.handlelength": 1.6,
    **{f"{axis}tick.major.size": 2 for axis in "xy"},
    **{f"{axis}tick.major.width": 0.5 for axis in "xy"},
    "figure.dpi": 250,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "text.parse_math": False,  # A name with dollar signs stays text.
}


def house_style() -> AbstractContextManager[None]:
    return matplotlib.style.context(["default", _STYLE])


def panels(rows: int, columns: int, height: float = 1.35, **sharing: Any) -> tuple[Figure, Any]:
    """A figure and its (rows, columns) axes."""
    size = (min(WIDTH, 1.4 + 2.2 * columns), 0.55 + rows * height)
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **sharing)
    for ax in axes.flat:
        ax.grid(axis="y")
        ax.locator_params(nbins=5, steps=[1, 2, 5, 10])
    return figure, axes


def finish(view: View, figure: Figure, name: str, caption: str) -> Picture:
    """Sign the figure with its data set, so that the name travels with the file, and render it."""
    study = view.study
    counts = sorted({len(cell.finished) for cell in study.cells})
    seeds = str(counts[0]) if len(counts) == 1 else f"{counts[0]}–{counts[-1]}"
    source = f"Data: {study.dataset} · {study.game} · finished seeds per cell: {seeds}"
    source = textwrap.fill(source, int(figure.get_figwidth() * 21))
    FigureCanvasAgg(figure)  # Lets every measurement of text share one renderer and its cache.
    figure.supxlabel(source, x=0.005, ha="left", fontsize=5.5, color=GREY)
    png, pdf = io.BytesIO(), io.BytesIO()
    # Laying out is most of the cost, and saving would do it anew for each file.
    ConstrainedLayoutEngine(w_pad=0.05).execute(figure)
    figure.set_layout_engine(None)
    figure.savefig(png, format="png", pil_kwargs={"compress_level": 3})
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(name, caption, png.getvalue(), pdf.getvalue(), figure.get_figwidth())


def wrapped(text: str, width: int = 24) -> str:
    """Lines break at commas where they can, which keeps each option beside its value."""
    parts = (p.replace(" ", "\0") if len(p) < width else p for p in text.split(", "))
    lines = textwrap.wrap(", ".join(parts), width, max_lines=5, placeholder="…")
    return "\n".join(lines).replace("\0", " ")


def is_numeric(levels: Sequence[str]) -> bool:
    return None not in map(as_number, levels)


def _to_scale(levels: Sequence[str]) -> bool:
    """Levels such as 0, 1e-06 and 1 would overlap on a linear axis, and are spaced evenly."""
    if len(levels) < 2 or not is_numeric(levels):
        return False
    gaps = np.diff([float(level) for level in levels])
    return bool(gaps.min() >= gaps.sum() / max(30, 2 * len(levels)))


def positions(levels: Sequence[str]) -> dict[str, float]:
    to_scale = _to_scale(levels)
    return {level: float(level) if to_scale else rank for rank, level in enumerate(levels)}


def spacing(levels: Sequence[str]) -> float:
    return float(min(np.diff(list(positions(levels).values())), default=1))


def level_axis(ax: Axes, name: str, levels: Sequence[str]) -> None:
    places = list(positions(levels).values())
    margin = max(0.6 * spacing(levels), 0.04 * (places[-1] - places[0]))
    ax.set_xlim(places[0] - margin, places[-1] + margin)
    ax.set_xlabel(wrapped(name))
    if _to_scale(levels) and len(levels) > 3:
        ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        return
    every = -(-len(levels) // 8)
    labels = [wrapped(level, 16) for level in levels[::every]]
    crowded = len(labels) * max(map(len, labels)) > 16
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(places[::every], labels, **(slant if crowded else {}))


def level_colours(levels: Sequence[str]) -> dict[str, Any]:
    if len(levels) <= len(COLOURS) and (len(levels) < 3 or not is_numeric(levels)):
        return dict(zip(levels, COLOURS, strict=False))
    shades = mpl.colormaps["viridis"](np.linspace(0, 0.9, len(levels)))
    return {level: tuple(shade) for level, shade in zip(levels, shades, strict=True)}


def key(colour: Any, **style: Any) -> Line2D:
    return Line2D([], [], color=colour, **style)


def legend(figure: Figure, keys: Mapping[str, Artist], title: str | None = None) -> None:
    if not any(keys):
        return
    labels = [wrapped(label, 70) for label in keys]
    fitting = figure.get_figwidth() * 17 // (min(70, max(map(len, labels))) + 7)
    rows = -(-len(labels) // max(1, int(fitting)))
    columns = -(-len(labels) // rows)
    figure.legend(keys.values(), labels, loc="outside upper center", ncols=columns, title=title)
    figure.set_figheight(figure.get_figheight() + 0.14 * (rows + bool(title) - 1))


def level_legend(figure: Figure, view: View) -> None:
    colours = list(level_colours(view.levels).items())
    shown = colours[:: -(-len(colours) // 20)]
    legend(figure, {level: key(colour, linewidth=2.5) for level, colour in shown}, view.x)


def draw_estimates(
    ax: Axes,
    levels: Sequence[str],
    estimates: Mapping[str, Estimate],
    colour: Any,
    shift: float = 0,
    **style: Any,
) -> None:
    """A line in a band along numbers. Categories and lone levels get points with bars."""
    if not estimates:
        return
    place = positions(levels)
    x = np.array([place[level] for level in estimates], dtype=float)
    value, low, high, _ = np.array(list(estimates.values())).T
    style = {"marker": "o", "color": colour} | style
    if is_numeric(levels) and np.count_nonzero(~np.isnan(value)) > 1:
        ax.fill_between(x, low, high, color=colour, alpha=0.16, linewidth=0)
        ax.plot(x, value, **style)
        # A band needs two neighbouring intervals.
        known = np.pad(~np.isnan(low), 1)
        lone = known[1:-1] & ~known[:-2] & ~known[2:]
        ax.vlines(x[lone], low[lone], high[lone], color=colour, linewidth=0.8)
    else:
        x += shift * spacing(levels)
        ax.vlines(x, low, high, color=colour, linewidth=0.9)
        style.update(linestyle="none", markersize=3.5)
        ax.plot(x, value, **style)


def density(values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """A Gaussian kernel estimate (Scott's bandwidth) across the values' range, with a peak of 1."""
    values = values[~np.isnan(values)]
    if len(values) < 5 or np.ptp(values) < 1e-9:
        return None
    grid = np.linspace(values.min(), values.max(), 48)
    height = gaussian_kde(values)(grid)
    return grid, height / height.max()
