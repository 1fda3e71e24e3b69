"""Metrics against one another, with a dot per run."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from compolab.experiments.report import tables
from compolab.experiments.report.document import Picture
from compolab.experiments.report.figures import style
from compolab.experiments.report.view import View
from compolab.experiments.statistics import spearman

FEWEST_RUNS = 4


def pair_plot(view: View) -> Picture | None:
    names, level_of = view.metrics[:6], _level_of_runs(view)
    if len(names) < 2 or len(level_of) < FEWEST_RUNS:
        return None
    values = [view.study.values(name) for name in names]
    colours = style.level_colours(view.levels)
    spread = np.linspace(0, len(view.levels) - 1, 4 if len(view.levels) == 4 else 3).astype(int)
    chosen = {view.levels[i]: level_of == view.levels[i] for i in spread} if view.x else {}
    figure, axes = style.panels(
        len(names), len(names), 1.15 if len(names) > 3 else 1.7, sharex="col"
    )
    for (row, column), ax in np.ndenumerate(axes):
        x, y = values[column], values[row]
        ax.grid(False)
        if row > column:
            _scatter(ax, view, x, y)
            ax.tick_params(labelleft=column == 0)
        elif row == column:
            for level, runs in (chosen or {"": level_of == ""}).items():
                if curve := style.density(x[runs]):
                    ax.fill_between(*curve, color=colours[level], alpha=0.15, linewidth=0)
                    ax.plot(*curve, color=colours[level], linewidth=0.9)
            ax.set(yticks=[], ylim=(0, 1.1))
            ax.spines["left"].set_visible(False)
        else:
            _correlations(ax, view, x, y, chosen)
    for name, left, bottom in zip(names, axes[:, 0], axes[-1], strict=True):
        left.set_ylabel(style.wrapped(name, 20))
        bottom.set_xlabel(style.wrapped(name))
    style.level_legend(figure, view)
    caption = "Below the diagonal, every finished run. Above it, Spearman's ρ over all runs"
    caption += f", and within some levels of {view.x}." if view.x else "."
    caption += " On it, densities across seeds, each scaled to its peak."
    return style.finish(view, figure, "pair_plot", caption)


def _correlations(
    ax: Axes, view: View, x: np.ndarray, y: np.ndarray, chosen: dict[str, np.ndarray]
) -> None:
    ax.axis("off")
    place: dict[str, Any] = {"transform": ax.transAxes, "va": "center"}
    rho = tables.number(spearman(x, y)[0].value, 2)
    ax.text(0.5, 0.74 if chosen else 0.5, f"ρ = {rho}", ha="center", size=9, **place)
    colours = style.level_colours(view.levels)
    for line, (level, runs) in enumerate(chosen.items()):
        height = 0.52 - 0.14 * line
        rho = tables.number(spearman(x[runs], y[runs])[0].value, 2)
        ax.text(0.16, height, "●", color=colours[level], size=6.5, **place)
        ax.text(0.26, height, level[:8], color=style.GREY, size=6.5, **place)
        ax.text(0.84, height, rho, ha="right", size=6.5, **place)


def generalisation(view: View) -> Picture | None:
    accuracy, metric, train = view.accuracy, view.compositionality, f"train_{view.accuracy}"
    if not (view.defined(accuracy) and view.defined(metric)):
        return None
    if len(_level_of_runs(view)) < FEWEST_RUNS:
        return None
    figure, (axes,) = style.panels(1, 3 if view.defined(train) else 1, 2.0)
    x, y = view.study.values(metric), view.study.values(accuracy)
    _scatter(axes[0], view, x, y)
    axes[0].set(xlabel=style.wrapped(metric), ylabel=f"test {accuracy}", title="all runs")
    caption = f"Test {accuracy} against {metric}, with a dot per finished run."
    if view.defined(train):
        fitted = view.study.values(train) >= 0.95
        _scatter(axes[1], view, np.where(fitted, x, np.nan), y)
        axes[1].sharex(axes[0])
        axes[1].sharey(axes[0])
        axes[1].set(xlabel=style.wrapped(metric), title=f"{train} ≥ 0.95: {fitted.sum()} runs")
        _by_threshold(axes[2], view)
        caption += " Right: their correlation by training accuracy, with 95% intervals."
    style.level_legend(figure, view)
    return style.finish(view, figure, "generalisation", caption)


def _by_threshold(ax: Axes, view: View) -> None:
    # Not numbers, so that they are drawn apart: the groups are nested, and make no trend.
    levels = [f"≥{threshold}" for threshold in tables.TRAINING_THRESHOLDS]
    for index, (label, cells) in enumerate(tables.correlation_groups(view).items()):
        rhos = [tables.correlation_above(view, cells, t)[0] for t in tables.TRAINING_THRESHOLDS]
        colour, marker = (style.INK, style.COLOURS[1])[index], style.MARKERS[index]
        estimates, shift = dict(zip(levels, rhos, strict=True)), 0.24 * index - 0.12
        style.draw_estimates(
            ax, levels, estimates, colour, shift, marker=marker, label=style.wrapped(label)
        )
    ax.axhline(0, color=style.GREY, linewidth=0.5)
    ax.set_xticks(range(len(levels)), levels)
    ax.set(xlabel=f"train_{view.accuracy}", ylabel="Spearman's ρ")
    ax.set(xlim=(-0.5, len(levels) - 0.5), ylim=(-1.05, 1.05))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, borderaxespad=0)


def _level_of_runs(view: View) -> np.ndarray:
    cells = view.study.cells
    return np.array([cell.options.get(view.x, "") for cell in cells for _ in cell.finished])


def _scatter(ax: Axes, view: View, x: np.ndarray, y: np.ndarray) -> None:
    colours = style.level_colours(view.levels)
    shades = [colours[level] for level in _level_of_runs(view)]
    order = np.random.default_rng(0).permutation(len(x))  # So that no level hides the others.
    ax.scatter(
        x[order],
        y[order],
        s=np.clip(90 / np.sqrt(1 + np.count_nonzero(~np.isnan(x + y))), 2, 14),
        c=[shades[run] for run in order],
        alpha=0.75,
        linewidths=0,
        rasterized=len(x) > 500,
    )
