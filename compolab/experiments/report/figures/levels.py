"""Final metrics against the swept options."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from compolab.experiments.report.figures import style
from compolab.experiments.report.figures.rendering import INK, Plot, new_figure
from compolab.experiments.report.tables import decimals, number
from compolab.experiments.report.view import View
from compolab.experiments.statistics import mean_of_best

_BEST: dict[str, Any] = {"linestyle": "none", "marker": "x", "markeredgewidth": 0.6}


def density_rows(view: View, runs: pd.DataFrame) -> int:
    """Series share a row of violins if these stay wide enough to read."""
    series = runs["series"].nunique()
    return 1 if series * len(view.levels) <= 24 else series


def metrics(view: View, runs: pd.DataFrame, names: Sequence[str]) -> Plot | None:
    names = [name for name in names if runs[name].notna().any()]
    if not names:
        return None
    runs = runs[runs[names].notna().any(axis=1).groupby(runs["series"]).transform("any")]
    series = runs.groupby("series")
    rows = 0 if runs["cell"].is_unique else density_rows(view, runs)
    figure, axes = style.panels(1 + rows, len(names), 1.25, view.width, sharex=True)
    keys = {}
    for index, (_, some) in enumerate(series):
        colour, label = style.COLOURS[index], view.describe_series(some)
        line: dict[str, Any] = {"marker": style.MARKERS[index], "linestyle": style.DASHES[index]}
        keys[label or "mean of all seeds" * view.best_three] = style.key(colour, **line)
        shift = 0.8 * ((index + 0.5) / len(series) - 0.5)
        slot = (0.0, 0.88) if rows == len(series) else (shift, 0.8 / len(series))
        for column, metric in enumerate(names):
            means = style.means_by_level(some, metric)
            style.draw_estimates(axes[0, column], view.levels, means, colour, shift, **line)
            if rows:
                _violins(axes[1 + index % rows, column], view, some, metric, colour, *slot)
        if rows:
            axes[1 + index % rows, 0].set_ylabel(style.wrapped(label) if rows > 1 else "By seed")
    axes[0, 0].set_ylabel("Mean" if rows else "")
    for metric, column in zip(names, axes.T, strict=True):
        style.title(column[0], view.label(metric), len(names))
        style.x_axis(column[-1], view)
        for ax in column[2:]:
            ax.sharey(column[1])
        for ax in column[:2]:
            ax.autoscale(axis="y")
            style.keep_in_range(ax, metric)
    style.drop_empty(axes)
    if view.best_three and rows:
        keys["mean of the best three seeds"] = style.key(INK, **_BEST)
    style.legend(figure, keys)
    caption = "Top: means with 95% t intervals. Below: each seed, and their density."
    return Plot(figure, caption if rows else "Each cell's one seed.")


def _violins(
    ax: Axes, view: View, runs: pd.DataFrame, metric: str, colour: str, shift: float, width: float
) -> None:
    """`shift` and `width` are shares of the distance between levels."""
    place, step = style.positions(view.levels), style.spacing(view.levels)
    jitter = np.random.default_rng(0)
    outlines, dots = [], []
    for level, seeds in runs[metric].groupby(runs["level"], sort=False):
        values, centre, reach = seeds.to_numpy(), place[level] + shift * step, width * step / 2
        spread = np.full(len(values), 0.3 * reach * (len(values) > 1))
        if curve := style.density(values):
            grid, half = curve[0], reach * curve[1]
            outline = np.r_[centre - half, centre + half[::-1]]
            outlines.append(np.c_[outline, np.r_[grid, grid[::-1]]])
            spread = 0.7 * np.interp(values, grid, half)
        dots.append(np.c_[centre + spread * jitter.uniform(-1, 1, len(values)), values])
        if view.best_three:
            best = mean_of_best(values, runs.loc[seeds.index, view.accuracy])
            ax.plot(centre, best, color=INK, zorder=3, **_BEST)
    ax.add_collection(PolyCollection(outlines, facecolor=colour, alpha=0.3, linewidth=0))
    x, y = np.concatenate(dots).T
    size = float(np.clip(22 / np.sqrt(len(x) / width + 1), 0.7, 3))
    ax.plot(x, y, "o", color=colour, markersize=size, markeredgewidth=0, alpha=0.8)


def heat_map(view: View, runs: pd.DataFrame) -> Plot | None:
    names = [name for name in view.metrics if runs[name].notna().any()]
    if not names:
        return None
    width = view.width or style.WIDTH
    labels = [view.describe_series(some) for _, some in runs.groupby("series")]
    labels = [style.wrapped(label, int(width * 7)) for label in labels]
    margin = 0.055 * max(map(style.longest_line, labels))
    panel = max(1.3, 0.36 * min(len(view.levels), 16))
    columns = max(1, min(len(names), 3, int((width - margin) / panel)))
    rows = math.ceil(len(names) / columns)
    row_height = 0.08 + 0.11 * max(len(label.splitlines()) for label in labels)
    figure = new_figure(width, 0.3 + rows * (0.65 + row_height * len(labels)))
    means = runs.groupby(["series", "level"])[names].mean()
    for index, metric in enumerate(names):
        ax = figure.add_subplot(rows, columns, index + 1)
        table = means[metric].unstack().reindex(columns=view.levels).to_numpy()
        _heat(ax, view, table, (width - margin) / columns)
        ax.set(title=style.wrapped(view.label(metric), 30), xlabel=view.label(view.x))
        shown = [] if index % columns else labels
        ax.set_yticks(range(len(shown)), shown)
    return Plot(figure, "Means over seeds. Lighter is higher, on each metric's own scale.")


def _heat(ax: Axes, view: View, means: np.ndarray, inches: float) -> None:
    edges = (np.arange(count + 1) - 0.5 for count in means.shape[::-1])
    mesh = ax.pcolormesh(*edges, means, cmap="viridis", edgecolor="white", linewidth=0.5)
    if inches / len(view.levels) > 0.3 and means.size <= 200:
        digits = decimals(means.flat)
        dark = np.ma.filled(mesh.norm(np.ma.masked_invalid(means)), 1) < 0.55
        for (row, column), mean in np.ndenumerate(means):
            colour = "white" if dark[row, column] else INK
            text = number(mean, digits)
            label = ax.text(column, row, text, ha="center", va="center", size=6, color=colour)
            label.set_in_layout(False)
    else:
        ax.figure.colorbar(mesh, ax=ax, pad=0.01)
    every = math.ceil(len(view.levels) / int(inches / 0.3))
    labels = [style.wrapped(view.value_label(level), 9) for level in view.levels[::every]]
    ax.set_xticks(range(0, len(view.levels), every), labels)
    ax.invert_yaxis()
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
