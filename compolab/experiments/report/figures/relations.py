"""Metrics against one another, with a dot per run: coloured by level, and shaped by series."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compolab.experiments.report import tables
from compolab.experiments.report.figures import style
from compolab.experiments.report.figures.rendering import GREY, Plot
from compolab.experiments.report.view import View
from compolab.experiments.statistics import spearman

FEWEST_RUNS = 4
FITTED = 0.95
"""The training accuracy from which a run counts as having learned its task."""


def pair_plot(view: View, runs: pd.DataFrame) -> Plot | None:
    # A metric that never varies has no density and no correlation.
    varying = [name for name in view.metrics if runs[name].nunique() > 1]
    names = varying[: min(6, style.panels_across(view) + 1)]
    if len(names) < 2 or len(runs) < FEWEST_RUNS:
        return None
    spread = np.linspace(0, len(view.levels) - 1, 4 if len(view.levels) == 4 else 3).astype(int)
    chosen = {view.levels[i]: runs[runs["level"] == view.levels[i]] for i in spread}
    height = min(1.15 if len(names) > 3 else 1.7, (view.width or style.WIDTH) / len(names))
    figure, axes = style.panels(len(names), len(names), height, view.width, sharex="col")
    for (row, column), ax in np.ndenumerate(axes):
        x, y = names[column], names[row]
        ax.grid(False)
        ax.locator_params(nbins=3)
        if row > column:
            _dots(ax, view, runs, runs[x], runs[y])
            style.keep_in_range(ax, y)
            ax.tick_params(labelleft=column == 0)
        elif row == column:
            _densities(ax, view, chosen, x)
        else:
            _correlations(ax, view, runs, chosen if view.x else {}, x, y)
    for metric, left, bottom in zip(names, axes[:, 0], axes[-1], strict=True):
        left.set_ylabel(style.wrapped(view.label(metric), 18))
        bottom.set_xlabel(style.wrapped(view.label(metric), 18))
        style.keep_in_range(bottom, metric, "x")
    _legend(figure, view, runs)
    caption = "Below the diagonal, a dot for each run. Above it, Spearman's ρ over these runs"
    caption += f", and within some levels of {view.label(view.x, False)}." if view.x else "."
    return Plot(figure, caption + " On it, the seeds and their densities, scaled to equal height.")


def generalisation(view: View, runs: pd.DataFrame) -> Plot | None:
    accuracy, metric, train = view.generalisation, view.compositionality, f"train_{view.accuracy}"
    runs = style.having(runs, [metric, accuracy])
    if len(runs) < FEWEST_RUNS:
        return None
    shown = {"All runs": runs[metric]}
    if train in runs and 0 < (fitted := runs[train] >= FITTED).sum() < len(runs):
        title = f"{view.label(train)} ≥ {FITTED}: {fitted.sum()} runs"
        shown[style.wrapped(title, 34)] = runs[metric].where(fitted)
    count = len(shown)
    rows = 1 if (view.width or style.WIDTH) >= 1.8 * count else count
    figure, grid = style.panels(rows, count // rows, 2.0, view.width, sharex=True, sharey=True)
    axes = grid.ravel()
    for ax, (title, x) in zip(axes, shown.items(), strict=True):
        _dots(ax, view, runs, x, runs[accuracy])
        ax.set(title=title, xlabel=style.wrapped(view.label(metric)))
        ax.set_ylabel(style.wrapped(view.label(accuracy), 30))
    style.keep_in_range(axes[0], metric, "x")
    style.keep_in_range(axes[0], accuracy)
    caption = f"{view.label(accuracy)} against {view.label(metric, False)}, a dot for each run."
    _legend(figure, view, runs)
    return Plot(figure, caption)


def _dots(ax: Axes, view: View, runs: pd.DataFrame, x: pd.Series, y: pd.Series) -> None:
    colours = style.level_colours(view.levels)
    marker = runs["series"].factorize()[0]
    dots = pd.DataFrame({"x": x, "y": y, "level": runs["level"], "marker": marker}).dropna()
    size = np.clip(130 / np.sqrt(1 + len(dots)), 4 if marker.any() else 2, 16)
    look: dict[str, Any] = {"s": size, "alpha": 0.75, "linewidths": 0, "rasterized": len(x) > 500}
    # Shuffled, so that no level hides the others.
    for index, some in dots.sample(frac=1, random_state=0).groupby("marker"):
        fills = [colours[level] for level in some["level"]]
        ax.scatter(some["x"], some["y"], c=fills, marker=style.MARKERS[index], **look)


def _legend(figure: Figure, view: View, runs: pd.DataFrame) -> None:
    if len(view.study.swept) < 2:
        return style.level_legend(figure, view, dots=True)
    x = view.label(view.x, capital=False)
    keys = {f"{x} {level}": key for level, key in style.level_keys(view, dots=True).items()}
    for (_, some), marker in zip(runs.groupby("series"), style.MARKERS, strict=False):
        keys[view.describe_series(some)] = style.key(
            GREY, marker=marker, markersize=4, linestyle=""
        )
    style.legend(figure, keys)


def _densities(ax: Axes, view: View, chosen: dict[str, pd.DataFrame], metric: str) -> None:
    colours = style.level_colours(view.levels)
    for level, runs in chosen.items():
        values = runs[metric].to_numpy()
        ax.plot(values, np.full(len(values), 0.04), "|", color=colours[level], markeredgewidth=0.5)
        if curve := style.density(values):
            ax.fill_between(*curve, color=colours[level], alpha=0.15, linewidth=0)
            ax.plot(*curve, color=colours[level], linewidth=0.9)
    ax.set(yticks=[], ylim=(0, 1.1))
    ax.spines["left"].set_visible(False)


def _correlations(
    ax: Axes, view: View, runs: pd.DataFrame, chosen: dict[str, pd.DataFrame], x: str, y: str
) -> None:
    def rho(some: pd.DataFrame) -> str:
        return tables.number(spearman(some[x], some[y]).value, 2)

    ax.axis("off")
    place: dict[str, Any] = {"transform": ax.transAxes, "va": "center"}
    ax.text(0.5, 0.74 if chosen else 0.5, f"ρ = {rho(runs)}", ha="center", size=9, **place)
    colours = style.level_colours(view.levels)
    for line, (level, some) in enumerate(chosen.items()):
        height = 0.52 - 0.14 * line
        ax.text(0.06, height, "●", color=colours[level], size=6.5, **place)
        ax.text(0.18, height, view.value_label(level)[:8], color=GREY, size=6.5, **place)
        ax.text(0.94, height, rho(some), ha="right", size=6.5, **place)
