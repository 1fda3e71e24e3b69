"""Metrics over training, of the agents and of new receivers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.ticker import EngFormatter

from compolab.experiments.report.figures import style
from compolab.experiments.report.figures.rendering import ReportFigure
from compolab.experiments.report.labels import value_range
from compolab.experiments.report.study import all_curves
from compolab.experiments.report.view import View
from compolab.experiments.statistics import mean_intervals

MOST_POINTS = 50


def learning(view: View, runs: pd.DataFrame, metrics: Sequence[str]) -> ReportFigure | None:
    curves = all_curves(runs, "curves")
    step_name = "Updates" if "updates" in curves and curves["updates"].notna().all() else "Epoch"
    caption = "Learning curves: means over seeds, with 95% t intervals."
    return _plot(view, runs, curves.filter(metrics), step_name, caption)


def transmission(view: View, runs: pd.DataFrame) -> ReportFigure | None:
    caption = (
        "New receivers learn from a frozen sender. Each run's receivers are averaged, then the"
        " seeds, with 95% t intervals."
    )
    return _plot(view, runs, all_curves(runs, "transmission"), "New receiver's updates", caption)


def _plot(
    view: View, runs: pd.DataFrame, curves: pd.DataFrame, step_name: str, caption: str
) -> ReportFigure | None:
    """A row for each series and a column for each metric of `curves`."""
    if (curves := curves.dropna(axis=1, how="all")).empty:
        return None
    last_steps = curves.index.to_frame(index=False).groupby("run")["step"].max()
    labels, series = style.by_series(view, runs[runs.index.isin(last_steps.index)])
    figure, axes = style.panels(
        view, caption, len(series), curves.shape[1], sharex=True, sharey="col"
    )
    looks = style.level_looks(view)
    for metric, column in zip(curves, axes.T, strict=True):
        by_run, bounds = curves[metric].unstack("run"), value_range(metric, curves[metric])
        for some, ax in zip(series, column, strict=True):
            for level, seeds in some.groupby("level", sort=False):
                band = mean_intervals(_held(by_run[seeds.index], last_steps), bounds)
                look = looks[level] | {"marker": "o" if len(band) < 4 else ""}
                ax.plot(band["value"], **look)
                ax.fill_between(band.index, band.low, band.high, fc=look["color"], alpha=0.15)
        style.keep_in_range(column[0], metric, curves[metric])
    axes[0, 0].locator_params(axis="x", nbins=4, integer=True)
    axes[0, 0].xaxis.set_major_formatter(EngFormatter(sep=""))
    style.label_panels(axes, list(map(view.label, curves)), labels, step_name)
    style.level_legend(figure, view)
    return figure


def _held(curves: pd.DataFrame, last_steps: pd.Series) -> pd.DataFrame:
    """Some rows of (steps, runs) curves, in which a run that has ended keeps its last value.

    Without that, a mean over runs that stop early would end as the mean of the slow learners.
    """
    curves = curves.dropna(how="all")
    has_ended = np.greater.outer(curves.index.to_numpy(), last_steps[curves.columns].to_numpy())
    shown = np.linspace(0, len(curves) - 1, min(MOST_POINTS, len(curves))).round()
    return curves.mask(has_ended, curves.ffill()).iloc[shown.astype(int)]
