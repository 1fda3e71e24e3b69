"""Metrics over training, of the agents and of new receivers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import EngFormatter

from compolab.experiments.report.figures import style
from compolab.experiments.report.figures.rendering import Plot
from compolab.experiments.report.labels import value_range
from compolab.experiments.report.logs import hold_last_values
from compolab.experiments.report.study import all_curves
from compolab.experiments.report.view import View
from compolab.experiments.statistics import mean_intervals

MOST_POINTS = 50


def learning(view: View, runs: pd.DataFrame, metrics: Sequence[str]) -> Plot | None:
    curves = all_curves(runs, "curves")
    step_name = "Updates" if "updates" in curves and curves["updates"].notna().all() else "Epoch"
    caption = "Learning curves: means over seeds, with 95% t intervals."
    return _plot(view, runs, curves.filter(metrics), step_name, caption)


def transmission(view: View, runs: pd.DataFrame) -> Plot | None:
    caption = (
        "New receivers learn from a frozen sender. Each run's receivers are averaged, then the"
        " seeds, with 95% t intervals."
    )
    curves = all_curves(runs, "transmission")
    return _plot(view, runs, curves, "Updates of the new receiver", caption)


def _plot(
    view: View, runs: pd.DataFrame, curves: pd.DataFrame, step_name: str, caption: str
) -> Plot | None:
    """A row for each series and a column for each metric of `curves`."""
    last_steps = curves.index.to_frame(index=False).groupby("run")["step"].max()
    curves = curves.dropna(axis=1, how="all").dropna(how="all")
    if curves.empty:
        return None
    series = runs[runs.index.isin(curves.index.unique("run"))].groupby("series")
    height = 1.4 if curves.shape[1] > 2 or view.width else 1.8
    figure, axes = style.panels(
        series.ngroups, curves.shape[1], height, view.width, sharex=True, sharey="col"
    )
    for metric, column in zip(curves, axes.T, strict=True):
        by_step = curves[metric].unstack()
        for (_, some), ax in zip(series, column, strict=True):
            bands = {
                level: _band(by_step.loc[seeds.index], last_steps, metric)
                for level, seeds in some.groupby("level", sort=False)
            }
            _draw(ax, view, bands)
            ax.set_ylabel(style.wrapped(view.describe_series(some)) if ax in axes[:, 0] else "")
        style.title(column[0], view.label(metric), curves.shape[1])
        style.keep_in_range(column[0], metric)
        column[-1].set_xlabel(step_name)
        column[-1].locator_params(axis="x", nbins=4, integer=True, steps=[1, 2, 5, 10])
        column[-1].xaxis.set_major_formatter(EngFormatter(sep=""))
    style.drop_empty(axes)
    style.level_legend(figure, view)
    return Plot(figure, caption)


def _band(by_step: pd.DataFrame, last_steps: pd.Series, metric: str) -> np.ndarray:
    """(4, T): steps, means, and the ends of their intervals."""
    values = hold_last_values(by_step.dropna(axis=1, how="all"), last_steps).T
    shown = np.linspace(0, len(values) - 1, min(MOST_POINTS, len(values))).round().astype(int)
    band = mean_intervals(values.iloc[shown], value_range(metric))
    return np.array([band.index, band["value"], band["low"], band["high"]], dtype=float)


def _draw(ax: Axes, view: View, bands: dict[str, np.ndarray]) -> None:
    """One collection holds a panel's bands, as an artist for each takes several times as long."""
    lines = style.level_lines(view.levels)
    outlines, fills = [], []
    for level, (steps, mean, low, high) in bands.items():
        ax.plot(steps, mean, linewidth=0.9, marker="o" if len(steps) < 4 else "", **lines[level])
        for span in np.ma.clump_unmasked(np.ma.masked_invalid(low)) if len(steps) else ():
            outlines.append(np.r_[np.c_[steps, low][span], np.c_[steps, high][span][::-1]])
            fills.append(lines[level]["color"])
    if outlines:
        ax.add_collection(PolyCollection(outlines, facecolors=fills, alpha=0.15, linewidths=0))
        ax.autoscale()
