"""Compositionality among the seeds that reach an accuracy, as in the noise paper's Figure 11."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from compolab.experiments.report.document import Picture
from compolab.experiments.report.figures import style
from compolab.experiments.report.view import Series, View
from compolab.experiments.statistics import Estimate, mean_interval

THRESHOLDS = {0.8: "#e69f00", 0.85: "#d55e00", 0.9: "#7a1f3d"}


def given_accuracy(view: View, group: Sequence[Series], name: str) -> Picture | None:
    accuracy, metric = view.accuracy, view.compositionality
    by_series = {s: s.values(accuracy)[~np.isnan(s.values(metric))] for s in group}
    group = [series for series in group if not np.isnan(by_series[series]).all()]
    reached = np.concatenate(list(by_series.values()))
    if not group or np.nanmin(reached) == np.nanmax(reached):
        return None
    thresholds = np.linspace(np.nanmin(reached), np.nanmax(reached), 80)
    with_sections = bool(view.x) and thresholds[-1] >= min(THRESHOLDS)
    per_series = 4 if with_sections else 2
    columns = per_series if style.panels_across(view) >= per_series else 2
    figure, axes = style.panels(len(group) * per_series // columns, columns, 1.45, view.look.width)
    axes = axes.reshape(len(group), per_series)
    at_least = style.wrapped(f"{view.label(accuracy)} at least")
    for series, row in zip(group, axes, strict=True):
        _by_threshold(view, series, thresholds, *row[:2])
        if with_sections:
            _cross_sections(view, series, *row[2:])
        title = style.wrapped(series.label, int(figure.get_figwidth() * 14))
        row[0].set_title(title, loc="left").set_in_layout(False)
        # Holds the room for that wide title.
        row[1].set_title("\n".join(" " * len(title.splitlines())))
        for ax in row[0::2]:
            ax.set_ylabel(style.wrapped(view.label(metric)))
            style.keep_in_range(ax, metric)
        for ax in row[1::2]:
            ax.set(ylabel="Seeds", ylim=(0, 1.08 * max(1, ax.dataLim.ymax)))
            ax.locator_params(axis="y", integer=True)
        for ax in row[:2]:
            ax.set(xlim=thresholds[[0, -1]], xlabel=at_least)
        for ax in row[2:]:
            style.x_axis(ax, view)
            ax.set_visible(bool(np.nanmax(by_series[series]) >= min(THRESHOLDS)))
    style.level_legend(figure, view)
    caption = (
        f"Mean {view.label(metric, capital=False)} among the seeds that reach an accuracy, and how"
        " many seeds do."
    )
    if with_sections:
        first = next(ax for ax in axes[:, 3] if ax.get_visible())
        first.legend(title=style.wrapped(at_least, 10), loc="upper left", bbox_to_anchor=(1, 1))
        x = view.label(view.x, capital=False)
        caption += f" Then the same against {x} at three thresholds, with 95% intervals."
    return style.finish(view, figure, name, caption)


def _by_threshold(
    view: View, series: Series, thresholds: np.ndarray, means_ax: Axes, counts_ax: Axes
) -> None:
    lines = style.level_lines(view.levels)
    for level, cell in series.cells.items():
        values = cell.values(view.compositionality)
        kept = (cell.values(view.accuracy) >= thresholds[:, None]) & ~np.isnan(values)
        counts = kept.sum(axis=1)
        means = kept @ np.nan_to_num(values) / np.where(counts, counts, np.nan)
        # A level that reaches only the lowest threshold is one point, which no line would show.
        dot: dict[str, Any] = {"marker": ".", "clip_on": False} if not counts[1] else {}
        means_ax.plot(thresholds, means, linewidth=0.8, **lines[level], **dot)
        counts_ax.plot(thresholds, counts, linewidth=0.8, **lines[level])


def _cross_sections(view: View, series: Series, means_ax: Axes, counts_ax: Axes) -> None:
    for index, (threshold, colour) in enumerate(THRESHOLDS.items()):
        means = {
            level: mean_interval(
                cell.values(view.compositionality)[cell.values(view.accuracy) >= threshold]
            )
            for level, cell in series.cells.items()
        }
        counts = {level: Estimate(mean.n) for level, mean in means.items()}
        shift = 0.15 * (index - 1)
        look: dict[str, Any] = {"marker": style.MARKERS[index], "linestyle": style.DASHES[index]}
        look |= {"markersize": 2, "linewidth": 0.8}
        style.draw_estimates(means_ax, view.levels, means, colour, shift, **look)
        style.draw_estimates(counts_ax, view.levels, counts, colour, shift, label=threshold, **look)
