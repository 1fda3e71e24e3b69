"""Compositionality among the seeds that reach an accuracy, as in the noise paper's Figure 11."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from compolab.experiments.report.figures import style
from compolab.experiments.report.figures.rendering import Plot
from compolab.experiments.report.view import View
from compolab.experiments.statistics import Estimate

THRESHOLDS = {0.8: "#e69f00", 0.85: "#d55e00", 0.9: "#7a1f3d"}


def given_accuracy(view: View, runs: pd.DataFrame) -> Plot | None:
    accuracy, metric = view.accuracy, view.compositionality
    runs = style.having(runs, [accuracy, metric])
    if runs.empty or runs[accuracy].nunique() < 2:
        return None
    thresholds = np.linspace(runs[accuracy].min(), runs[accuracy].max(), 80)
    with_sections = bool(view.x) and thresholds[-1] >= min(THRESHOLDS)
    per_series, series = 4 if with_sections else 2, runs.groupby("series")
    columns = per_series if style.panels_across(view) >= per_series else 2
    figure, axes = style.panels(len(series) * per_series // columns, columns, 1.45, view.width)
    axes = axes.reshape(-1, per_series)
    at_least = style.wrapped(f"{view.label(accuracy)} at least")
    for (_, some), row in zip(series, axes, strict=True):
        _by_threshold(view, some, thresholds, *row[:2])
        if with_sections:
            _by_level(view, some, *row[2:])
        title = style.wrapped(view.describe_series(some), int(figure.get_figwidth() * 14))
        row[0].set_title(title, loc="left").set_in_layout(False)
        row[1].set_title("\n".join(" " * len(title.splitlines())))  # Keeps room for that title.
        for ax in row[0::2]:
            ax.set_ylabel(style.wrapped(view.label(metric)))
            style.keep_in_range(ax, metric)
        for ax in row[1::2]:
            ax.set(ylabel="Seeds", ylim=(0, 1.08 * max(1, ax.dataLim.ymax)))
            ax.locator_params(axis="y", integer=True)
        for ax in row[:2]:
            ax.set(xlim=thresholds[[0, -1]], xlabel=at_least)
    style.level_legend(figure, view)
    caption = (
        f"Mean {view.label(metric, capital=False)} among the seeds that reach an accuracy, and how"
        " many seeds do."
    )
    if with_sections:
        first = next(ax for ax in axes[:, 3] if ax.get_visible())
        first.legend(title=style.wrapped(at_least, 10), loc="upper left", bbox_to_anchor=(1, 1))
        x = view.label(view.x, capital=False)
        caption += f" Then the same against {x} at three thresholds, with 95% t intervals."
    return Plot(figure, caption)


def _by_threshold(
    view: View, runs: pd.DataFrame, thresholds: np.ndarray, means_ax: Axes, counts_ax: Axes
) -> None:
    lines = style.level_lines(view.levels)
    for level, seeds in runs.groupby("level", sort=False):
        kept = seeds[view.accuracy].to_numpy() >= thresholds[:, None]
        counts = kept.sum(axis=1)
        means = kept @ seeds[view.compositionality].to_numpy() / np.where(counts, counts, np.nan)
        # A level that reaches only the lowest threshold is one point, which no line would show.
        dot: dict[str, Any] = {"marker": ".", "clip_on": False} if not counts[1] else {}
        means_ax.plot(thresholds, means, linewidth=0.8, **lines[level], **dot)
        counts_ax.plot(thresholds, counts, linewidth=0.8, **lines[level])


def _by_level(view: View, runs: pd.DataFrame, means_ax: Axes, counts_ax: Axes) -> None:
    for index, (threshold, colour) in enumerate(THRESHOLDS.items()):
        means = style.means_by_level(runs, view.compositionality, runs[view.accuracy] >= threshold)
        counts = {level: Estimate(mean.n) for level, mean in means.items()}
        shift = 0.15 * (index - 1)
        look: dict[str, Any] = {"marker": style.MARKERS[index], "linestyle": style.DASHES[index]}
        look |= {"markersize": 2, "linewidth": 0.8}
        style.draw_estimates(means_ax, view.levels, means, colour, shift, **look)
        style.draw_estimates(counts_ax, view.levels, counts, colour, shift, label=threshold, **look)
    for ax in (means_ax, counts_ax):
        style.x_axis(ax, view)
        ax.set_visible(bool(runs[view.accuracy].max() >= min(THRESHOLDS)))
