"""Final metrics against the swept options."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import setp
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from compolab.experiments.report.figures import style
from compolab.experiments.report.figures.rendering import ReportFigure
from compolab.experiments.report.labels import value_range
from compolab.experiments.report.tables import decimals, number
from compolab.experiments.report.view import View
from compolab.experiments.statistics import mean_intervals

MOST_VIOLINS = 24
"""In one panel. With more, each series gets a row of panels."""
THRESHOLDS = (0.8, 0.85, 0.9)  # Those of the noise paper's Figure 11.


def metrics(view: View, runs: pd.DataFrame, names: Sequence[str]) -> ReportFigure | None:
    if not (names := [name for name in names if runs[name].notna().any()]):
        return None
    labels, series = style.by_series(view, runs)
    rows = labels if len(series) * len(view.levels) > MOST_VIOLINS else ["By seed"]
    caption = "Top: means with 95% t intervals. Below: each seed, and their density."
    if runs["cell"].is_unique:
        rows, caption = [], "Each cell's one seed."
    figure, axes = style.panels(view, caption, 1 + len(rows), len(names), 1.25, sharex=True)
    style.level_axis(axes.flat, view, view.levels)
    for metric, (top, *below) in zip(names, axes.T, strict=True):
        means = view.means.loc[metric].join(view.places).set_index("level")
        for index, some in enumerate(series):
            look, shift = style.LOOKS[index], 0.8 * ((index + 0.5) / len(series) - 0.5)
            own = means[means["series"] == some["series"].iloc[0]]
            style.draw_estimates(top, view.levels, own, shift, **look)
            if len(below) == len(series):
                _violins(below[index], view, some, metric, look["color"], 0, 0.8)
            elif below:
                _violins(below[0], view, some, metric, look["color"], shift, 0.8 / len(series))
        for ax in below[1:]:
            ax.sharey(below[0])
        for ax in (top, *below[:1]):
            ax.autoscale(axis="y")
            style.keep_in_range(ax, metric, view.finished[metric])
    titles = list(map(view.label, names))
    style.label_panels(axes, titles, ["Mean" if rows else "", *rows], view.label(view.x))
    best = {"mean of the best three seeds": style.BEST_THREE} if view.best_three else {}
    style.legend(figure, {k: v for k, v in zip(labels, style.LOOKS, strict=False) if k} | best)
    return figure


def _violins(
    ax: Axes, view: View, runs: pd.DataFrame, metric: str, colour: str, shift: float, width: float
) -> None:
    """`shift` and `width` are shares of the distance between levels."""
    step, values = style.spacing(view.levels), runs[metric].dropna()
    x = style.positions(view.levels)[runs["level"][values.index]].to_numpy() + shift * step
    spread = {at: seeds for at, seeds in values.groupby(x) if len(seeds) > 4 and seeds.std() > 1e-9}
    if spread:
        seeds = [each.to_numpy() for each in spread.values()]
        drawn = ax.violinplot(seeds, list(spread), widths=width * step, showextrema=False)
        setp(drawn["bodies"], facecolor=colour)
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(x)) * width * step
    size = float(np.clip(22 / np.sqrt(len(x) / width + 1), 0.7, 3))
    ax.plot(x + jitter, values, "o", color=colour, markersize=size, markeredgewidth=0, alpha=0.8)


def heat_map(view: View, runs: pd.DataFrame) -> ReportFigure | None:
    names = [name for name in view.metrics if runs[name].notna().any()]
    labels = [style.wrapped(label, 30) for label in style.by_series(view, runs)[0]]
    if not names or len(labels) < 2:
        return None
    height = 0.6 + len(labels) * (0.17 + 0.11 * max(label.count("\n") for label in labels))
    caption = "Means over seeds. Lighter is higher, on each metric's own scale."
    across = style.panels_across(view, 3)
    figure, axes = style.flowing_panels(view, caption, len(names), across, height, sharey=True)
    means = runs.groupby(["series", "level"])[names].mean()
    for metric, ax in zip(names, axes, strict=True):
        table = means[metric].unstack().reindex(columns=view.levels)
        image = ax.imshow(table, aspect="auto", interpolation="none")
        if len(view.levels) > 6 or len(labels) > 12:  # Numbers wouldn't fit.
            figure.colorbar(image, ax=ax, pad=0.02)
        else:
            digits = decimals(means[metric])
            for (row, column), mean in np.ndenumerate(table):
                ink = "white" if image.norm(mean) < 0.55 else "black"
                ax.text(column, row, number(mean, digits), ha="center", va="center", color=ink)
        ax.set_xlabel(view.label(view.x))
        ax.set_yticks(range(len(labels)), labels)
        style.set_xticks(ax, range(len(view.levels)), list(map(view.value_label, view.levels)))
        style.set_title(ax, view.label(metric))
    return figure


def given_accuracy(view: View, runs: pd.DataFrame) -> ReportFigure | None:
    """Compositionality against the least accuracy that a seed must have."""
    accuracy, metric = view.accuracy, view.compositionality
    runs = style.having(runs, accuracy, metric)
    if runs.empty or runs[accuracy].nunique() < 2:
        return None
    labels, series = style.by_series(view, runs)
    caption = f"Mean {view.label(metric, False)} of the seeds that reach an accuracy."
    figure, axes = style.panels(view, caption, len(series), 2, sharex=True, sharey="col")
    thresholds = np.linspace(runs[accuracy].min(), runs[accuracy].max(), 80)
    looks = style.level_looks(view)
    for some, (means_ax, counts_ax) in zip(series, axes, strict=True):
        for level, seeds in some.groupby("level", sort=False):
            values = _among_accurate(view, seeds, thresholds)
            counts = values.count(axis=1)
            # A level that reaches only the lowest threshold is one point, which no line would show.
            dot = {} if counts.iloc[1] else {"marker": "."}
            means_ax.plot(values.mean(axis=1), **looks[level] | dot)
            counts_ax.plot(counts, **looks[level])
    _label_accurate(view, axes, labels, f"{view.label(accuracy)} at least")
    style.level_legend(figure, view)
    return figure


def accurate_seeds(view: View, runs: pd.DataFrame) -> ReportFigure | None:
    """`given_accuracy` at three thresholds, against the x option."""
    accuracy, metric = view.accuracy, view.compositionality
    runs = style.having(runs, accuracy, metric)
    if runs.empty or not view.x or runs[accuracy].max() < min(THRESHOLDS):
        return None
    labels, series = style.by_series(view, runs)
    caption = f"Mean {view.label(metric, False)} of the most accurate seeds, with 95% t intervals."
    figure, axes = style.panels(view, caption, len(series), 2, sharex=True, sharey="col")
    style.level_axis(axes.flat, view, view.levels)
    for some, (means_ax, counts_ax) in zip(series, axes, strict=True):
        values = {k: _among_accurate(view, v, THRESHOLDS) for k, v in some.groupby("level")}
        means = mean_intervals(pd.concat(values), value_range(metric, runs[metric]))
        for index, threshold in enumerate(THRESHOLDS):
            own, shift = means.xs(threshold, level=1), 0.15 * (index - 1)
            counts = own.assign(value=own["n"], low=np.nan, high=np.nan)
            style.draw_estimates(means_ax, view.levels, own, shift, **style.LOOKS[index])
            style.draw_estimates(counts_ax, view.levels, counts, shift, **style.LOOKS[index])
    _label_accurate(view, axes, labels, view.label(view.x))
    looks = dict(zip(map(str, THRESHOLDS), style.LOOKS, strict=False))
    style.legend(figure, looks, f"{view.label(accuracy)} at least")
    return figure


def _among_accurate(view: View, seeds: pd.DataFrame, thresholds: ArrayLike) -> pd.DataFrame:
    """(thresholds, seeds): each seed's compositionality, or NaN if it is not accurate enough."""
    is_accurate = np.less_equal.outer(thresholds, seeds[view.accuracy].to_numpy())
    return pd.DataFrame(np.where(is_accurate, seeds[view.compositionality], np.nan), thresholds)


def _label_accurate(view: View, axes: np.ndarray, rows: list[str], x: str) -> None:
    style.keep_in_range(axes[0, 0], view.compositionality, view.finished[view.compositionality])
    axes[0, 1].set_ylim(bottom=0)
    axes[0, 1].locator_params(axis="y", integer=True)
    style.label_panels(axes, [view.label(view.compositionality), "Seeds"], rows, x)
