"""Final metrics against the swept options."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from compolab.experiments.report.document import Picture
from compolab.experiments.report.figures import style
from compolab.experiments.report.tables import decimals, number
from compolab.experiments.report.view import Series, View
from compolab.experiments.statistics import Estimate, mean_interval

ACCURACY_THRESHOLDS = (0.8, 0.85, 0.9)  # Those of the noise paper's Figure 11.


def density_rows(view: View, group: Sequence[Series]) -> int:
    """Series share a row of violins if these stay wide enough to read."""
    return 1 if len(group) * len(view.levels) <= 24 else len(group)


def metrics(view: View, group: Sequence[Series], names: Sequence[str], name: str) -> Picture:
    rows = density_rows(view, group)
    figure, axes = style.panels(1 + rows, len(names), 1.25, sharex=True)
    keys = {}
    for index, series in enumerate(group):
        colour, marker = style.COLOURS[index], style.MARKERS[index]
        label = series.label or ("mean of all seeds" if view.best_three else "")
        keys[label] = style.key(colour, marker=marker)
        shift = 0.8 * ((index + 0.5) / len(group) - 0.5)
        row = 1 + index % rows
        slot = (0.0, 0.88) if rows == len(group) else (shift, 0.8 / len(group))
        for column, metric in enumerate(names):
            means = {level: view.mean(cell, metric) for level, cell in series.cells.items()}
            style.draw_estimates(axes[0, column], view.levels, means, colour, shift, marker=marker)
            _violins(axes[row, column], view, series, metric, colour, *slot)
        axes[row, 0].set_ylabel("by seed")
    axes[0, 0].set_ylabel("mean")
    for column, metric in enumerate(names):
        axes[0, column].set_title(style.wrapped(metric))
        style.level_axis(axes[-1, column], view.x, view.levels)
        for ax in axes[2:, column]:
            ax.sharey(axes[1, column])
        axes[1, column].autoscale(axis="y")
    if view.best_three:
        keys["mean of the best three seeds"] = style.key(style.INK, **_BEST)
    style.legend(figure, keys)
    caption = "Top: means with 95% bootstrap intervals. Below: each seed, and their density."
    return style.finish(view, figure, name, caption)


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


def heat_map(view: View, group: Sequence[Series]) -> Picture:
    columns = min(len(view.metrics), max(1, min(3, 15 // len(view.levels))))
    longest = max(len(series.label) for series in group)
    columns = min(columns, 2) if longest > 30 else columns
    rows = -(-len(view.metrics) // columns)
    size = (style.WIDTH, 0.3 + rows * (0.65 + 0.19 * len(group)))
    figure = Figure(figsize=size, layout="constrained")
    for index, metric in enumerate(view.metrics):
        ax = figure.add_subplot(rows, columns, index + 1)
        _heat(ax, view, group, metric)
        labels = [style.wrapped(series.label, 70) for series in group]
        ax.set_yticks(range(len(group)), labels if index % columns == 0 else [""] * len(group))
    caption = "Means over finished seeds. Lighter is higher, on each metric's own scale."
    return style.finish(view, figure, "heat_map", caption)


def _heat(ax: Axes, view: View, group: Sequence[Series], metric: str) -> None:
    means = np.full((len(group), len(view.levels)), np.nan)
    for row, series in enumerate(group):
        for level, cell in series.cells.items():
            means[row, view.levels.index(level)] = view.mean(cell, metric).value
    edges = (np.arange(count + 1) - 0.5 for count in means.shape[::-1])
    mesh = ax.pcolormesh(*edges, means, cmap="viridis", edgecolor="white", linewidth=0.5)
    if len(view.levels) <= 16 and means.size <= 200:
        digits = decimals(means)
        dark = np.ma.filled(mesh.norm(np.ma.masked_invalid(means)), 1) < 0.55
        for (row, column), mean in np.ndenumerate(means):
            colour = "white" if dark[row, column] else style.INK
            text = number(mean, digits)
            label = ax.text(column, row, text, ha="center", va="center", size=6, color=colour)
            label.set_in_layout(False)
    else:
        ax.figure.colorbar(mesh, ax=ax, pad=0.01)
    every = -(-len(view.levels) // 16)
    labels = [style.wrapped(level, 9) for level in view.levels[::every]]
    ax.set_xticks(range(0, len(view.levels), every), labels)
    ax.set(title=style.wrapped(metric, 36), xlabel=view.x)
    ax.invert_yaxis()
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def given_accuracy(view: View, group: Sequence[Series], name: str) -> Picture | None:
    accuracy, metric = view.accuracy, view.compositionality
    if not (view.defined(accuracy) and view.defined(metric)):
        return None
    reached = view.study.values(accuracy)
    if np.nanmin(reached) == np.nanmax(reached):
        return None
    thresholds = np.linspace(np.nanmin(reached), np.nanmax(reached), 80)
    colours = style.level_colours(view.levels)
    figure, axes = style.panels(len(group), 4 if view.x else 2, 1.45, sharex="col")
    for series, row in zip(group, axes, strict=True):
        for level, cell in series.cells.items():
            values = cell.values(metric)
            kept = (cell.values(accuracy) >= thresholds[:, None]) & ~np.isnan(values)
            counts = kept.sum(axis=1)
            means = kept @ np.nan_to_num(values) / np.where(counts, counts, np.nan)
            row[0].plot(thresholds, means, color=colours[level], linewidth=0.8)
            row[1].plot(thresholds, counts, color=colours[level], linewidth=0.8)
        if view.x:
            _cross_sections(view, series, row[2], row[3])
        row[0].set_title(style.wrapped(series.label, 100), loc="left").set_in_layout(False)
        row[1].set_title(" " if series.label else "")  # Holds the room for that wide title.
        for ax in row[0::2]:
            ax.set_ylabel(style.wrapped(metric))
        for ax in row[1::2]:
            ax.set(ylabel="seeds", ylim=(0, None))
            ax.locator_params(axis="y", integer=True)
    for ax in axes[-1, :2]:
        ax.set_xlabel(style.wrapped(f"{accuracy} at least"))
    for ax in axes[-1, 2:]:
        style.level_axis(ax, view.x, view.levels)
    if view.x:
        title = style.wrapped(f"{accuracy} at least")
        axes[0, 3].legend(title=title, loc="upper left", bbox_to_anchor=(1, 1), borderpad=0)
    style.level_legend(figure, view)
    caption = f"Mean {metric} among the seeds that reach an accuracy, and how many seeds do."
    if view.x:
        caption += f" Right: the same against {view.x} at three thresholds, with 95% intervals."
    return style.finish(view, figure, name, caption)


def _cross_sections(view: View, series: Series, means_ax: Axes, counts_ax: Axes) -> None:
    for index, threshold in enumerate(ACCURACY_THRESHOLDS):
        means = {
            level: mean_interval(
                cell.values(view.compositionality)[cell.values(view.accuracy) >= threshold]
            )
            for level, cell in series.cells.items()
        }
        counts = {level: Estimate(mean.n) for level, mean in means.items()}
        colour, shift = ("#e69f00", "#d55e00", "#7a1f3d")[index], 0.15 * (index - 1)
        look = {"marker": style.MARKERS[index], "markersize": 2, "linewidth": 0.8}
        style.draw_estimates(means_ax, view.levels, means, colour, shift, **look)
        style.draw_estimates(counts_ax, view.levels, counts, colour, shift, label=threshold, **look)
