"""Metrics over training, of the agents and of new receivers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from compolab.experiments.report.document import Picture
from compolab.experiments.report.figures import style
from compolab.experiments.report.results import Curve, Result, aligned
from compolab.experiments.report.view import Series, View
from compolab.experiments.statistics import mean_interval

MOST_POINTS = 50


def learning(view: View, group: Sequence[Series], name: str) -> Picture | None:
    step_name = next((r.step_name for r in view.study.results if r.curves), "epoch")
    caption = "Learning curves: means over finished seeds, with 95% bootstrap intervals."
    return _curves(view, group, lambda r: r.curves, view.metrics, step_name, name, caption)


def transmission(view: View, group: Sequence[Series], name: str) -> Picture | None:
    caption = (
        "New receivers learning from a frozen sender: each run's receivers are averaged, then the"
        " seeds, with 95% bootstrap intervals."
    )
    metrics, step_name = ("acc", "acc_attr"), "updates of the new receiver"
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
    results = [r for series in group for cell in series.cells.values() for r in cell.finished]
    metrics = [metric for metric in metrics if any(metric in curves_of(r) for r in results)]
    if not metrics:
        return None
    height = 1.4 if len(metrics) > 2 else 1.8
    figure, axes = style.panels(len(group), len(metrics), height, sharex=True, sharey="col")
    colours = style.level_colours(view.levels)
    for series, row in zip(group, axes, strict=True):
        row[0].set_ylabel(style.wrapped(series.label))
        for metric, ax in zip(metrics, row, strict=True):
            for level, cell in series.cells.items():
                curves = [curves_of(r)[metric] for r in cell.finished if metric in curves_of(r)]
                if curves:
                    _band(ax, curves, colours[level])
    for metric, top, bottom in zip(metrics, axes[0], axes[-1], strict=True):
        top.set_title(style.wrapped(metric))
        bottom.set_xlabel(step_name)
        bottom.locator_params(axis="x", integer=True, steps=[1, 2, 5, 10])
        bottom.xaxis.set_major_formatter(EngFormatter(sep=""))
    style.level_legend(figure, view)
    return style.finish(view, figure, name, caption)


def _band(ax: Axes, curves: list[Curve], colour: Any) -> None:
    steps, values = aligned(curves)
    shown = np.unique(np.linspace(0, len(steps) - 1, MOST_POINTS).round().astype(int))
    mean, low, high, _ = np.array([mean_interval(values[:, step]) for step in shown]).T
    ax.fill_between(steps[shown], low, high, color=colour, alpha=0.15, linewidth=0)
    ax.plot(steps[shown], mean, color=colour, linewidth=0.9, marker="o" if len(shown) < 4 else "")
