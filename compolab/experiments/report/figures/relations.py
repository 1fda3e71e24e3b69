"""Metrics against one another, with a dot per run: coloured by level, and shaped by series."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from compolab.experiments.report.figures import style
from compolab.experiments.report.figures.rendering import ReportFigure
from compolab.experiments.report.tables import number
from compolab.experiments.report.view import View
from compolab.experiments.statistics import spearman

FEWEST_RUNS = 4
FITTED = 0.95
"""The training accuracy from which a run counts as having learned its task."""


def pair_plot(view: View, runs: pd.DataFrame) -> ReportFigure | None:
    varying = [name for name in view.metrics if runs[name].nunique() > 1]
    names = varying[: min(6, style.panels_across(view) + 1)]
    if len(names) < 2 or len(runs) < FEWEST_RUNS:
        return None
    caption = (
        "Below the diagonal, a dot for each run. On it, their histogram. Above it, Spearman's ρ"
        " over all these runs, and within some levels."
    )
    size = min(1.7, (view.width or style.WIDTH) / (len(names) + 1))
    figure, axes = style.panels(view, caption, len(names), len(names), size, sharex="col")
    spread = np.linspace(0, len(view.levels) - 1, 4 if len(view.levels) == 4 else 3).astype(int)
    levels = {view.levels[i]: runs[runs["level"] == view.levels[i]] for i in spread if view.x}
    for (row, column), ax in np.ndenumerate(axes):
        x, y = names[column], names[row]
        if row > column:
            _dots(ax, view, runs, x, y)
            style.keep_in_range(ax, y, runs[y])
            ax.tick_params(labelleft=column == 0)
        elif row == column:
            ax.stairs(*np.histogram(runs[x].dropna()), fill=True, color="silver")
            ax.set_yticks([])
        else:
            lines = [f"ρ = {number(spearman(runs[x], runs[y]).value, 2)}", ""]
            for level, some in levels.items():
                rho = number(spearman(some[x], some[y]).value, 2)
                lines.append(f"at {view.value_label(level)[:10]}: {rho}")
            ax.text(0.9, 0.5, "\n".join(lines), ha="right", va="center", transform=ax.transAxes)
            ax.axis("off")
    for metric, left, bottom in zip(names, axes[:, 0], axes[-1], strict=True):
        left.set_ylabel(style.wrapped(view.label(metric), 18))
        bottom.set_xlabel(style.wrapped(view.label(metric), 18))
        style.keep_in_range(bottom, metric, runs[metric], "x")
    _legend(figure, view, runs)
    return figure


def generalisation(view: View, runs: pd.DataFrame) -> ReportFigure | None:
    x, y, train = view.compositionality, view.test_accuracy, f"train_{view.accuracy}"
    if len(runs := style.having(runs, x, y)) < FEWEST_RUNS:
        return None
    shown = {"All runs": runs}
    if train in runs and 0 < (fitted := runs[train] >= FITTED).sum() < len(runs):
        title = f"{view.label(train)} ≥ {FITTED}: {fitted.sum()} runs"
        shown[title] = runs.assign(**{x: runs[x].where(fitted)})
    caption = f"{view.label(y)} against {view.label(x, False)}, with a dot for each run."
    figure, axes = style.panels(view, caption, 1, len(shown), 2, sharex=True, sharey=True)
    for ax, some in zip(axes[0], shown.values(), strict=True):
        _dots(ax, view, some, x, y)
    style.keep_in_range(axes[0, 0], x, runs[x], "x")
    style.keep_in_range(axes[0, 0], y, runs[y])
    style.label_panels(axes, list(shown), [view.label(y)], view.label(x))
    _legend(figure, view, runs)
    return figure


def _dots(ax: Axes, view: View, runs: pd.DataFrame, x: str, y: str) -> None:
    looks, size = style.level_looks(view), np.clip(130 / np.sqrt(len(runs)), 3, 16)
    shuffled = runs[["series", "level"]].sample(frac=1, random_state=0)  # No level hides the rest.
    for (_, some), marker in zip(shuffled.groupby("series"), style.MARKERS, strict=False):
        colours = [looks[level]["color"] for level in some["level"]]
        ax.scatter(runs[x][some.index], runs[y][some.index], size, colours, marker=marker, lw=0)


def _legend(figure: ReportFigure, view: View, runs: pd.DataFrame) -> None:
    dot = {"linestyle": "none", "marker": "o", "markersize": 4}
    looks = {view.describe({view.x: k}): v | dot for k, v in style.level_looks(view).items()}
    for name, marker in zip(style.by_series(view, runs)[0], style.MARKERS, strict=False):
        looks[name] = dot | {"color": "grey", "marker": marker}
    style.legend(figure, {name: look for name, look in looks.items() if name.strip()})
