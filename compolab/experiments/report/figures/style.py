"""What the figures share. By default they are drawn at up to a journal's full text width."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.stats import gaussian_kde

from compolab.experiments.report.figures.rendering import new_figure
from compolab.experiments.report.labels import value_range
from compolab.experiments.report.settings import is_number
from compolab.experiments.report.view import View
from compolab.experiments.statistics import Estimate, as_estimates, mean_intervals

WIDTH = 7.2
NARROWEST_PANEL = 1.4
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
MARKERS = "osD^vP"
DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1, 1, 1)), (0, (2, 2)), (0, (7, 1)))
SLANTED: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}


def having(runs: pd.DataFrame, metrics: list[str]) -> pd.DataFrame:
    """The runs in which all these metrics are defined."""
    return runs[runs.reindex(columns=metrics).notna().all(axis=1)]


def means_by_level(
    runs: pd.DataFrame, metric: str, counted: pd.Series | None = None
) -> dict[str, Estimate]:
    """For the runs of one series, or for those of them that are `counted`."""
    values = runs[metric] if counted is None else runs[metric].where(counted)
    by_seed = values.set_axis([runs["level"], runs["seed"]]).unstack()
    return as_estimates(mean_intervals(by_seed, value_range(metric)))


def panels_across(view: View) -> int:
    return max(1, int((view.width or WIDTH) / NARROWEST_PANEL))


def panels(
    rows: int, columns: int, height: float = 1.35, width: float | None = None, **sharing: Any
) -> tuple[Figure, Any]:
    """A figure and its (rows, columns) axes."""
    figure = new_figure(width or min(WIDTH, 1.4 + 2.2 * columns), 0.55 + rows * height)
    axes = figure.subplots(rows, columns, squeeze=False, **sharing)
    for ax in axes.flat:
        ax.grid(axis="y")
        ax.locator_params(nbins=5, steps=[1, 2, 5, 10])
    return figure, axes


def keep_in_range(ax: Axes, metric: str, axis: Literal["x", "y"] = "y") -> None:
    """Cut the axis at the metric's bounds. Call it once all that shares the axis is drawn.

    If the data lie outside them, as when a game logs a percentage, the axis is left alone.
    """
    shared = getattr(ax, f"get_shared_{axis}_axes")().get_siblings(ax)
    ends = np.array([getattr(each.dataLim, f"interval{axis}") for each in shared])
    ends, (least, most) = ends[np.isfinite(ends)], value_range(metric)
    if not ends.size or ends.min() < least - 1e-6 or ends.max() > most + 1e-6:
        return
    low, high = getattr(ax, f"get_{axis}lim")()
    if low < least or high > most:
        getattr(ax, f"set_{axis}lim")(max(low, least), min(high, most))
        for artist in (artist for each in shared for artist in (*each.lines, *each.collections)):
            artist.set(clip_on=False, in_layout=False)  # A dot on the bound stays whole.


def drop_empty(axes: np.ndarray) -> None:
    """Hide the panels of a grid that have no data, and hand their labels to their neighbours."""
    empty = np.vectorize(lambda ax: not np.isfinite(ax.dataLim.intervaly).all())(axes)
    for (row, column), ax in np.ndenumerate(axes):
        if not empty[row, column]:
            continue
        ax.set_visible(False)
        shown = axes[:, column][~empty[:, column]]
        if len(shown) and row == 0:
            shown[0].set_title(ax.get_title())
        if len(shown) and row == len(axes) - 1:
            shown[-1].set_xlabel(ax.get_xlabel())
            shown[-1].tick_params(labelbottom=True)
        if column == 0 and not empty[row].all():
            axes[row][~empty[row]][0].set_ylabel(ax.get_ylabel())


def wrapped(text: str, width: int = 24) -> str:
    """Lines break at commas where they can, which keeps each option beside its value."""
    parts = (p.replace(" ", "\0") if len(p) < width else p for p in text.split(", "))
    lines = textwrap.wrap(
        ", ".join(parts), width, max_lines=5, placeholder="…", break_on_hyphens=False
    )
    return "\n".join(lines).replace("\0", " ")


def longest_line(text: str) -> int:
    return max(map(len, text.splitlines()), default=0)


def title(ax: Axes, text: str, columns: int) -> None:
    inches = ax.figure.bbox.width / ax.figure.dpi / columns
    ax.set_title(wrapped(text, int(13 * inches)))


def is_numeric(levels: Sequence[str]) -> bool:
    return all(map(is_number, levels))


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


def x_axis(ax: Axes, view: View) -> None:
    level_axis(ax, view.label(view.x), view.levels, view.labels)


def level_axis(
    ax: Axes, name: str, levels: Sequence[str], renamed: Mapping[str, str] | None = None
) -> None:
    places = list(positions(levels).values())
    margin = max(0.6 * spacing(levels), 0.04 * (places[-1] - places[0]))
    ax.set_xlim(places[0] - margin, places[-1] + margin)
    ax.set_xlabel(wrapped(name))
    if _to_scale(levels) and len(levels) > 3:
        ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        return
    every = math.ceil(len(levels) / 8)
    labels = [wrapped((renamed or {}).get(level, level), 16) for level in levels[::every]]
    crowded = len(labels) * max(map(len, labels)) > 16
    ax.set_xticks(places[::every], labels, **(SLANTED if crowded else {}))


def level_colours(levels: Sequence[str]) -> dict[str, Any]:
    if len(levels) <= len(COLOURS) and (len(levels) < 3 or not is_numeric(levels)):
        return dict(zip(levels, COLOURS, strict=False))
    shades = mpl.colormaps["viridis"](np.linspace(0, 0.9, len(levels)))
    return {level: tuple(shade) for level, shade in zip(levels, shades, strict=True)}


def level_lines(levels: Sequence[str]) -> dict[str, dict[str, Any]]:
    """A few levels get dashes too, so that equal lines don't hide each other."""
    dashes = DASHES if len(levels) <= len(DASHES) else ["-"] * len(levels)
    pairs = zip(level_colours(levels).items(), dashes, strict=False)
    return {level: {"color": colour, "linestyle": dash} for (level, colour), dash in pairs}


def key(colour: Any, **style: Any) -> Line2D:
    return Line2D([], [], color=colour, **style)


def legend(figure: Figure, keys: Mapping[str, Artist], title: str | None = None) -> None:
    if not any(keys):
        return
    letters = int(figure.get_figwidth() * 17)
    labels = [wrapped(label, min(70, letters - 9)) for label in keys]
    rows = math.ceil(len(labels) / max(1, letters // (max(map(longest_line, labels)) + 8)))
    columns = math.ceil(len(labels) / rows)
    figure.legend(keys.values(), labels, loc="outside upper center", ncols=columns, title=title)
    figure.set_figheight(figure.get_figheight() + 0.14 * (rows + bool(title) - 1))


def level_keys(view: View, dots: bool = False) -> dict[str, Artist]:
    lines = list(level_lines(view.levels).items())
    shape = {"linestyle": "none", "marker": "o", "markersize": 4} if dots else {"linewidth": 1.4}
    shown = lines[:: math.ceil(len(lines) / 20)]
    return {view.value_label(level): Line2D([], [], **line | shape) for level, line in shown}


def level_legend(figure: Figure, view: View, dots: bool = False) -> None:
    legend(figure, level_keys(view, dots), view.label(view.x))


def draw_estimates(
    ax: Axes,
    levels: Sequence[str],
    estimates: Mapping[str, Estimate],
    colour: Any,
    shift: float = 0,
    **style: Any,
) -> None:
    """Numeric levels get a line with a band. Others, and lone levels, get points with bars."""
    if not (estimates := {level: estimates[level] for level in levels if level in estimates}):
        return
    place = positions(levels)
    x = np.array([place[level] for level in estimates], dtype=float)
    value, low, high, *_ = np.array(list(estimates.values())).T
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
