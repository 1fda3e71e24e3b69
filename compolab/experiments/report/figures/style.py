"""What the figures share. By default they are drawn at up to a journal's full text width."""

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from compolab.experiments.report.cells import is_number
from compolab.experiments.report.figures.rendering import ReportFigure
from compolab.experiments.report.labels import value_range
from compolab.experiments.report.view import View

Look = dict[str, Any]
"""Keywords of `Axes.plot`."""

WIDTH = 7.2
NARROWEST_PANEL = 1.4
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
MARKERS = "osD^vP"
DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1, 1, 1)), (0, (2, 2)), (0, (7, 1)))
LOOKS: list[Look] = [
    {"color": colour, "marker": marker, "linestyle": dashes}
    for colour, marker, dashes in zip(COLOURS, MARKERS, DASHES, strict=True)
]


def level_looks(view: View) -> dict[str, Look]:
    """A few levels get dashes too, so that equal lines don't hide each other."""
    if len(view.levels) <= len(LOOKS):
        return {level: LOOKS[i] | {"marker": ""} for i, level in enumerate(view.levels)}
    shades = mpl.colormaps["viridis"](np.linspace(0, 0.9, len(view.levels)))
    return {level: {"color": tuple(shades[i])} for i, level in enumerate(view.levels)}


def by_series(view: View, runs: pd.DataFrame) -> tuple[list[str], list[pd.DataFrame]]:
    """Each series' name, and its runs."""
    series = [some for _, some in runs.groupby("series")]
    others = view.cells.drop(columns=view.x, errors="ignore")
    return [view.describe(others.loc[some["cell"].iloc[0]]) for some in series], series


def having(runs: pd.DataFrame, *metrics: str) -> pd.DataFrame:
    """The runs in which all these metrics are defined."""
    return runs[runs.reindex(columns=metrics).notna().all(axis=1)]


def median_runs(runs: pd.DataFrame, metric: str) -> list[pd.Series]:
    """Of each cell, the run with the median value. An undefined value counts as the lowest."""
    cells = runs.assign(score=runs.get(metric, np.nan)).groupby("cell", sort=False)
    ranked = (seeds.sort_values(["score", "seed"], na_position="first") for _, seeds in cells)
    return [seeds.iloc[(len(seeds) - 1) // 2] for seeds in ranked]


def panels_across(view: View, inches: float = NARROWEST_PANEL) -> int:
    return max(1, int((view.width or WIDTH) / inches))


def panels(
    view: View, caption: str, rows: int, columns: int, height: float = 1.4, **sharing: Any
) -> tuple[ReportFigure, np.ndarray]:
    """A figure and its (rows, columns) axes."""
    width = view.width or min(WIDTH, 1.4 + 2.2 * columns)
    figure = ReportFigure(figsize=(width, 0.55 + rows * height), layout="constrained")
    figure.caption = caption
    axes = figure.subplots(rows, columns, squeeze=False, **sharing)
    for ax in axes.flat:
        ax.locator_params(nbins=5, steps=[1, 2, 5, 10])
    return figure, axes


def flowing_panels(
    view: View, caption: str, count: int, most_across: int, height: float, **sharing: Any
) -> tuple[ReportFigure, np.ndarray]:
    """A figure with (count,) axes, which fill its rows evenly."""
    rows = math.ceil(count / most_across)
    figure, axes = panels(view, caption, rows, math.ceil(count / rows), height, **sharing)
    for ax in axes.flat[count:]:
        ax.remove()
    return figure, axes.flat[:count]


def label_panels(axes: np.ndarray, titles: Sequence[str], rows: Sequence[str], x: str) -> None:
    """Remove a grid's empty panels, and label the outermost of the others."""
    has_data = np.vectorize(lambda ax: np.isfinite(ax.dataLim.intervaly).all())(axes)
    for title, column, kept in zip(titles, axes.T, has_data.T, strict=True):
        if kept.any():
            set_title(column[kept][0], title)
            column[kept][-1].set_xlabel(wrapped(x))
            column[kept][-1].tick_params(labelbottom=True)
    for label, row, kept in zip(rows, axes, has_data, strict=True):
        if kept.any():
            row[kept][0].set_ylabel(wrapped(label))
    for ax in axes[has_data]:
        ax.grid(axis="y")
    for ax in axes[~has_data]:
        ax.remove()


def keep_in_range(ax: Axes, metric: str, values: ArrayLike, axis: str = "y") -> None:
    """Cut the axis at the metric's bounds. Call it once all that shares the axis is drawn."""
    limits = ax.get_xlim() if axis == "x" else ax.get_ylim()
    ax.set(**{f"{axis}lim": np.clip(limits, *value_range(metric, values))})


def wrapped(text: str, width: int = 24) -> str:
    """Lines break at commas where they can, which keeps each option beside its value."""
    parts = (part.replace(" ", "\0") if len(part) < width else part for part in text.split(", "))
    return textwrap.fill(", ".join(parts), width, max_lines=5, placeholder="…").replace("\0", " ")


def set_title(ax: Axes, text: str) -> None:
    inches = ax.bbox.width / ax.figure.dpi
    ax.set_title(wrapped(text, max(10, int(22 * inches))))


def set_xticks(ax: Axes, places: Sequence[float], labels: Sequence[str]) -> None:
    """At most eight, which are slanted if they might overlap."""
    every = math.ceil(len(labels) / 8)
    shown = [wrapped(label, 16) for label in labels[::every]]
    crowded = len(shown) * max(map(len, shown)) > 16 * ax.bbox.width / ax.figure.dpi
    slanted: Look = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(places[::every], shown, **slanted)


def positions(levels: Sequence[str]) -> pd.Series:
    """Numbers are drawn to scale, unless they would overlap, as 0, 1e-06 and 1 do."""
    if len(levels) > 1 and all(map(is_number, levels)):
        gaps = np.diff(numbers := [float(level) for level in levels])
        if gaps.min() >= gaps.sum() / max(30, 2 * len(levels)):
            return pd.Series(numbers, levels)
    return pd.Series(range(len(levels)), levels)


def spacing(levels: Sequence[str]) -> float:
    return min(np.diff(positions(levels)), default=1)


def level_axis(axes: Iterable[Axes], view: View, levels: Sequence[str]) -> None:
    places, margin = positions(levels), 0.6 * spacing(levels)
    for ax in axes:
        ax.set_xlim(places.min() - margin, places.max() + margin)
        if len(levels) <= 3 or places.dtype != float:
            set_xticks(ax, list(places), list(map(view.value_label, levels)))


def draw_estimates(
    ax: Axes, levels: Sequence[str], estimates: pd.DataFrame, shift: float = 0, **look: Any
) -> None:
    """`estimates` has a row for some of the levels. Numeric ones are joined by a line."""
    estimates = estimates.loc[[level for level in levels if level in estimates.index]]
    x, colour = positions(levels)[estimates.index].to_numpy(float), look["color"]
    if all(map(is_number, levels)) and estimates["value"].count() > 1:
        ax.fill_between(x, estimates["low"], estimates["high"], color=colour, alpha=0.12, lw=0)
    else:
        x, look["linestyle"] = x + shift * spacing(levels), "none"
    ax.vlines(x, estimates["low"], estimates["high"], color=colour, linewidth=0.6)
    ax.plot(x, estimates["value"], **look)
    if "best_three" in estimates:
        ax.plot(x, estimates["best_three"], **BEST_THREE | {"color": colour})


BEST_THREE: Look = {"color": "grey", "marker": "x", "markersize": 4, "linestyle": "none"}


def legend(figure: ReportFigure, looks: Mapping[str, Look], title: str | None = None) -> None:
    """Above the figure, with up to 20 of the `looks`."""
    if not any(looks):
        return
    names, letters = list(looks)[:: math.ceil(len(looks) / 20)], int(figure.get_figwidth() * 17)
    rows = math.ceil(len(names) / max(1, letters // (max(map(len, names)) + 8)))
    keys = [Line2D([], [], **looks[name]) for name in names]
    labels, columns = [wrapped(name, letters - 9) for name in names], math.ceil(len(names) / rows)
    figure.legend(keys, labels, loc="outside upper center", ncols=columns, title=title)
    figure.set_figheight(figure.get_figheight() + 0.14 * (rows + bool(title) - 1))


def level_legend(figure: ReportFigure, view: View) -> None:
    looks = {view.value_label(level): look for level, look in level_looks(view).items()}
    legend(figure, looks, view.label(view.x))
