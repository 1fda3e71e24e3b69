"""Metrics over training, of the agents and of new receivers."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import EngFormatter

from compolab.experiments.report.document import Picture
from compolab.experiments.report.figures import style
from compolab.experiments.report.results import Curve, Result, aligned
from compolab.experiments.report.study import distinct
from compolab.experiments.report.view import Series, View
from compolab.experiments.statistics import mean_intervals

MOST_POINTS = 50


def learning(
    view: View, group: Sequence[Series], metrics: Sequence[str], name: str
) -> Picture | None:
    step_name = next((r.step_name for r in view.study.results if r.curves), "epoch").capitalize()
    caption = "Learning curves: means over finished seeds, with 95% t intervals."
    return _curves(view, group, lambda r: r.curves, metrics, step_name, name, caption)


def transmission(view: View, group: Sequence[Series], name: str) -> Picture | None:
    caption = (
        "New receivers learning from a frozen sender: each run's receivers are averaged, then the"
        " seeds, with 95% t intervals."
    )
    metrics, step_name = distinct(["acc", "acc_attr", view.accuracy]), "Updates of the new receiver"
    return _curves(view, group, lambda r: r.transmission, metrics, step_name, name, caption)


def _curves(
    view: View,
    group: Sequence[Series],
    curves_of: Callable[[Result], dict[str, Curve]],
    metrics: Sequence[str],
    step_name: str,
    name: str,
    caption: str,
) -> Picture | None:
    def has(series: Series, metric: str) -> bool:
        curves = (curves_of(result).get(metric, {}) for result in series.finished)
        return any(not math.isnan(value) for curve in curves for value in curve.values())

    metrics = [metric for metric in metrics if any(has(series, metric) for series in group)]
    group = [series for series in group if any(has(series, metric) for metric in metrics)]
    if not metrics:
        return None
    height = 1.4 if len(metrics) > 2 or view.look.width else 1.8
    figure, axes = style.panels(
        len(group), len(metrics), height, view.look.width, sharex=True, sharey="col"
    )
    lines = style.level_lines(view.levels)
    for series, row in zip(group, axes, strict=True):
        row[0].set_ylabel(style.wrapped(series.label))
        for metric, ax in zip(metrics, row, strict=True):
            bands = {}
            for level, cell in series.cells.items():
                curves = [curves_of(r)[metric] for r in cell.finished if metric in curves_of(r)]
                if curves and not np.isnan((band := _band(curves))[1]).all():
                    bands[level] = band
            _draw(ax, bands, lines)
    for metric, top, bottom in zip(metrics, axes[0], axes[-1], strict=True):
        style.title(top, view.label(metric), len(metrics))
        style.keep_in_range(top, metric)
        bottom.set_xlabel(step_name)
        bottom.locator_params(axis="x", nbins=4, integer=True, steps=[1, 2, 5, 10])
        bottom.xaxis.set_major_formatter(EngFormatter(sep=""))
    style.drop_empty(axes)
    style.level_legend(figure, view)
    return style.finish(view, figure, name, caption)


def _band(curves: list[Curve]) -> np.ndarray:
    """(4, T): steps, means, and the ends of their intervals."""
    steps, values = aligned(curves)
    shown = np.unique(np.linspace(0, len(steps) - 1, MOST_POINTS).round().astype(int))
    return np.vstack([steps[shown], mean_intervals(values[:, shown].T).to_numpy().T[:3]])


def _draw(ax: Axes, bands: dict[str, np.ndarray], lines: dict[str, dict[str, Any]]) -> None:
    """One collection holds a panel's bands, as an artist for each takes several times as long."""
    outlines, fills = [], []
    for level, (steps, mean, low, high) in bands.items():
        ax.plot(steps, mean, linewidth=0.9, marker="o" if len(steps) < 4 else "", **lines[level])
        for span in np.ma.clump_unmasked(np.ma.masked_invalid(low)):
            outlines.append(np.r_[np.c_[steps, low][span], np.c_[steps, high][span][::-1]])
            fills.append(lines[level]["color"])
    if outlines:
        ax.add_collection(PolyCollection(outlines, facecolors=fills, alpha=0.15, linewidths=0))
        ax.autoscale()
