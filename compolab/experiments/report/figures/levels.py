"""Final metrics against the swept options."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from compolab.experiments.report.document import Picture
from compolab.experiments.report.figures import style
from compolab.experiments.report.tables import decimals, number
from compolab.experiments.report.view import Series, View


def density_rows(view: View, group: Sequence[Series]) -> int:
    """Series share a row of violins if these stay wide enough to read."""
    return 1 if len(group) * len(view.levels) <= 24 else len(group)


def metrics(view: View, group: Sequence[Series], names: Sequence[str], name: str) -> Picture | None:
    names = [metric for metric in names if any(_has(series, metric) for series in group)]
    group = [series for series in group if any(_has(series, metric) for metric in names)]
    if not names:
        return None
    several_seeds = any(len(cell.finished) > 1 for s in group for cell in s.cells.values())
    rows = density_rows(view, group) if several_seeds else 0
    figure, axes = style.panels(1 + rows, len(names), 1.25, view.look.width, sharex=True)
    keys = {}
    for index, series in enumerate(group):
        colour = style.COLOURS[index]
        line: dict[str, Any] = {"marker": style.MARKERS[index], "linestyle": style.DASHES[index]}
        label = series.label or ("mean of all seeds" if view.best_three else "")
        keys[label] = style.key(colour, **line)
        shift = 0.8 * ((index + 0.5) / len(group) - 0.5)
        slot = (0.0, 0.88) if rows == len(group) else (shift, 0.8 / len(group))
        for column, metric in enumerate(names):
            means = {level: view.mean(cell, metric) for level, cell in series.cells.items()}
            style.draw_estimates(axes[0, column], view.levels, means, colour, shift, **line)
            if rows:
                _violins(axes[1 + index % rows, column], view, series, metric, colour, *slot)
        if rows:
            own_row = style.wrapped(series.label) if rows > 1 else ""
            axes[1 + index % rows, 0].set_ylabel(own_row or "By seed")
    axes[0, 0].set_ylabel("Mean" if rows else "")
    for column, metric in enumerate(names):
        style.title(axes[0, column], view.label(metric), len(names))
        style.x_axis(axes[-1, column], view)
        for ax in axes[2:, column]:
            ax.sharey(axes[1, column])
        for ax in axes[:2, column]:
            ax.autoscale(axis="y")
            style.keep_in_range(ax, metric)
    style.drop_empty(axes)
    if view.best_three and rows:
        keys["mean of the best three seeds"] = style.key(style.INK, **_BEST)
    style.legend(figure, keys)
    caption = "Top: means with 95% t intervals. Below: each seed, and their density."
    return style.finish(view, figure, name, caption if rows else "Each cell's one seed.")


def _has(series: Series, metric: str) -> bool:
    return not np.isnan(series.values(metric)).all()


_BEST: dict[str, Any] = {
    "linestyle": "none",
    "marker": "x",
    "markeredgewidth": 0.6,
}


def _violins(
    ax: Axes, view: View, series: Series, metric: str, colour: str, shift: float, width: float
) -> None:
    """`shift` and `width` are shares of the distance between levels."""
    place, step = style.positions(view.levels), style.spacing(view.levels)
    jitter = np.random.default_rng(0)
    outlines, dots = [], []
    for level, cell in series.cells.items():
        values, centre, reach = cell.values(metric), place[level] + shift * step, width * step / 2
        spread = np.full(len(values), 0.3 * reach * (len(values) > 1))
        if curve := style.density(values):
            grid, half = curve[0], reach * curve[1]
            outline = np.r_[centre - half, centre + half[::-1]]
            outlines.append(np.c_[outline, np.r_[grid, grid[::-1]]])
            spread = 0.7 * np.interp(values, grid, half)
        dots.append(np.c_[centre + spread * jitter.uniform(-1, 1, len(values)), values])
        if view.best_three:
            ax.plot(centre, view.mean_of_best(cell, metric), color=style.INK, zorder=3, **_BEST)
    ax.add_collection(PolyCollection(outlines, facecolor=colour, alpha=0.3, linewidth=0))
    x, y = np.concatenate(dots).T
    size = float(np.clip(22 / np.sqrt(len(x) / width + 1), 0.7, 3))
    ax.plot(x, y, "o", color=colour, markersize=size, markeredgewidth=0, alpha=0.8)


def heat_map(view: View, group: Sequence[Series]) -> Picture | None:
    names = [metric for metric in view.metrics if any(_has(series, metric) for series in group)]
    if not names:
        return None
    width = view.look.width or style.WIDTH
    labels = [style.wrapped(series.label, int(width * 7)) for series in group]
    lines = [label.splitlines() for label in labels]
    margin = 0.055 * max(len(line) for label in lines for line in label)
    panel = max(1.3, 0.36 * min(len(view.levels), 16))
    columns = max(1, min(len(names), 3, int((width - margin) / panel)))
    rows = -(-len(names) // columns)
    row_height = 0.08 + 0.11 * max(map(len, lines))
    figure = style.new_figure(width, 0.3 + rows * (0.65 + row_height * len(group)))
    for index, metric in enumerate(names):
        ax = figure.add_subplot(rows, columns, index + 1)
        _heat(ax, view, group, metric, (width - margin) / columns)
        shown = [] if index % columns else labels
        ax.set_yticks(range(len(shown)), shown)
    caption = "Means over finished seeds. Lighter is higher, on each metric's own scale."
    return style.finish(view, figure, "heat_map", caption)


def _heat(ax: Axes, view: View, group: Sequence[Series], metric: str, inches: float) -> None:
    means = np.full((len(group), len(view.levels)), np.nan)
    for row, series in enumerate(group):
        for level, cell in series.cells.items():
            means[row, view.levels.index(level)] = view.mean(cell, metric).value
    edges = (np.arange(count + 1) - 0.5 for count in means.shape[::-1])
    mesh = ax.pcolormesh(*edges, means, cmap="viridis", edgecolor="white", linewidth=0.5)
    if inches / len(view.levels) > 0.3 and means.size <= 200:
        digits = decimals(means)
        dark = np.ma.filled(mesh.norm(np.ma.masked_invalid(means)), 1) < 0.55
        for (row, column), mean in np.ndenumerate(means):
            colour = "white" if dark[row, column] else style.INK
            text = number(mean, digits)
            label = ax.text(column, row, text, ha="center", va="center", size=6, color=colour)
            label.set_in_layout(False)
    else:
        ax.figure.colorbar(mesh, ax=ax, pad=0.01)
    every = -(-len(view.levels) // int(inches / 0.3))
    labels = [style.wrapped(view.value_label(level), 9) for level in view.levels[::every]]
    ax.set_xticks(range(0, len(view.levels), every), labels)
    ax.set(title=style.wrapped(view.label(metric), 30), xlabel=view.label(view.x))
    ax.invert_yaxis()
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
