"""Metrics against one another, with a dot per run: coloured by level, and shaped by series."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compolab.experiments.report import tables
from compolab.experiments.report.document import Picture
from compolab.experiments.report.figures import style
from compolab.experiments.report.view import Series, View
from compolab.experiments.statistics import Estimate, spearman

FEWEST_RUNS = 4
FITTED = 0.95


class Dots:
    """The finished runs of some series."""

    def __init__(self, view: View, group: Sequence[Series]) -> None:
        self.view, self.group = view, [series for series in group if series.finished]
        runs = [
            (index, level)
            for index, series in enumerate(self.group)
            for level, cell in series.cells.items()
            for _ in cell.finished
        ]
        self.series = np.array([index for index, _ in runs])
        self.levels = np.array([level for _, level in runs])

    def values(self, metric: str) -> np.ndarray:
        return np.concatenate([[], *(series.values(metric) for series in self.group)])

    def draw(self, ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
        colours, known = style.level_colours(self.view.levels), ~np.isnan(x + y)
        size = np.clip(130 / np.sqrt(1 + known.sum()), 2 if len(self.group) == 1 else 4, 16)
        order = np.random.default_rng(0).permutation(len(x))  # So that no level hides the others.
        for index in range(len(self.group)):
            if len(runs := order[(known & (self.series == index))[order]]):
                ax.scatter(
                    x[runs],
                    y[runs],
                    s=size,
                    c=[colours[level] for level in self.levels[runs]],
                    marker=style.MARKERS[index],
                    alpha=0.75,
                    linewidths=0,
                    rasterized=len(x) > 500,
                )

    def legend(self, figure: Figure) -> None:
        view = self.view
        if len(view.series) == 1:
            return style.level_legend(figure, view, dots=True)
        x = view.label(view.x, capital=False)
        keys = {f"{x} {level}": key for level, key in style.level_keys(view, dots=True).items()}
        for series, marker in zip(self.group, style.MARKERS, strict=False):
            keys[series.label] = style.key(style.GREY, marker=marker, markersize=4, linestyle="")
        style.legend(figure, keys)


def pair_plot(view: View, group: Sequence[Series], name: str) -> Picture | None:
    dots = Dots(view, group)
    # A metric that never varies has no density and no correlation.
    varying = [m for m in view.metrics if len(set(_known(dots.values(m)))) > 1]
    names = varying[: min(6, style.panels_across(view) + 1)]
    if len(names) < 2 or len(dots.levels) < FEWEST_RUNS:
        return None
    values = [dots.values(metric) for metric in names]
    spread = np.linspace(0, len(view.levels) - 1, 4 if len(view.levels) == 4 else 3).astype(int)
    chosen = {view.levels[i]: dots.levels == view.levels[i] for i in spread} if view.x else {}
    height = 1.15 if len(names) > 3 else 1.7
    height = min(height, (view.look.width or style.WIDTH) / len(names))
    figure, axes = style.panels(len(names), len(names), height, view.look.width, sharex="col")
    for (row, column), ax in np.ndenumerate(axes):
        x, y = values[column], values[row]
        ax.grid(False)
        ax.locator_params(nbins=3)
        if row > column:
            dots.draw(ax, x, y)
            style.keep_in_range(ax, names[row])
            ax.tick_params(labelleft=column == 0)
        elif row == column:
            _densities(ax, view, x, chosen, dots.levels)
        else:
            _correlations(ax, view, x, y, chosen)
    for metric, left, bottom in zip(names, axes[:, 0], axes[-1], strict=True):
        left.set_ylabel(style.wrapped(view.label(metric), 18))
        bottom.set_xlabel(style.wrapped(view.label(metric), 18))
        style.keep_in_range(bottom, metric, "x")
    dots.legend(figure)
    caption = "Below the diagonal, each finished run. Above it, Spearman's ρ over these runs"
    caption += f", and within some levels of {view.label(view.x, False)}." if view.x else "."
    caption += " On it, the seeds, and their densities scaled to one peak."
    return style.finish(view, figure, name, caption)


def _known(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]


def _densities(
    ax: Axes, view: View, x: np.ndarray, chosen: dict[str, np.ndarray], levels: np.ndarray
) -> None:
    colours = style.level_colours(view.levels)
    for level, runs in (chosen or {"": levels == ""}).items():
        ax.plot(x[runs], np.full(runs.sum(), 0.04), "|", color=colours[level], markeredgewidth=0.5)
        if curve := style.density(x[runs]):
            ax.fill_between(*curve, color=colours[level], alpha=0.15, linewidth=0)
            ax.plot(*curve, color=colours[level], linewidth=0.9)
    ax.set(yticks=[], ylim=(0, 1.1))
    ax.spines["left"].set_visible(False)


def _correlations(
    ax: Axes, view: View, x: np.ndarray, y: np.ndarray, chosen: dict[str, np.ndarray]
) -> None:
    ax.axis("off")
    place: dict[str, Any] = {"transform": ax.transAxes, "va": "center"}
    rho = tables.number(spearman(x, y).value, 2)
    ax.text(0.5, 0.74 if chosen else 0.5, f"ρ = {rho}", ha="center", size=9, **place)
    colours = style.level_colours(view.levels)
    for line, (level, runs) in enumerate(chosen.items()):
        height = 0.52 - 0.14 * line
        rho = tables.number(spearman(x[runs], y[runs]).value, 2)
        ax.text(0.06, height, "●", color=colours[level], size=6.5, **place)
        ax.text(0.18, height, view.value_label(level)[:8], color=style.GREY, size=6.5, **place)
        ax.text(0.94, height, rho, ha="right", size=6.5, **place)


def generalisation(view: View, group: Sequence[Series], name: str) -> Picture | None:
    accuracy, metric, train = view.generalisation, view.compositionality, f"train_{view.accuracy}"
    dots = Dots(view, [s for s in group if len(_known(s.values(metric) + s.values(accuracy)))])
    x, y = dots.values(metric), dots.values(accuracy)
    if len(_known(x + y)) < FEWEST_RUNS:
        return None
    fitted = (dots.values(train) >= FITTED) & ~np.isnan(x + y)
    shown = {"All runs": x}
    if 0 < fitted.sum() < len(_known(x + y)):
        title = f"{view.label(train)} ≥ {FITTED}: {fitted.sum()} runs"
        shown[style.wrapped(title, 34)] = np.where(fitted, x, np.nan)
    # The correlations are of the whole study, so they go in the first of these figures.
    rhos = _correlations_by_threshold(view) if group[0] is view.series[0] else {}
    count = len(shown) + bool(rhos)
    rows = 1 if (view.look.width or style.WIDTH) >= 1.8 * count else count
    figure, grid = style.panels(rows, count // rows, 2.0, view.look.width)
    axes = grid.ravel()
    for ax, (title, runs) in zip(axes, shown.items(), strict=False):
        if ax is not axes[0]:
            ax.sharex(axes[0])
            ax.sharey(axes[0])
        dots.draw(ax, runs, y)
        ax.set(title=title, xlabel=style.wrapped(view.label(metric)))
        ax.set_ylabel(style.wrapped(view.label(accuracy), 30))
    style.keep_in_range(axes[0], metric, "x")
    style.keep_in_range(axes[0], accuracy)
    caption = f"{view.label(accuracy)} against {view.label(metric, False)}, a dot per finished run."
    if rhos:
        _draw_correlations(axes[-1], view.label(train), rhos)
        caption += " Last: their correlation by training accuracy, with 95% intervals."
    dots.legend(figure)
    return style.finish(view, figure, name, caption)


def _correlations_by_threshold(view: View) -> dict[str, list[Estimate]]:
    rhos = {
        label: [tables.correlation_above(view, cells, t) for t in tables.TRAINING_THRESHOLDS]
        for label, cells in tables.correlation_groups(view).items()
    }
    return {label: row for label, row in rhos.items() if not np.isnan([e.value for e in row]).all()}


def _draw_correlations(ax: Axes, x_label: str, rhos: dict[str, list[Estimate]]) -> None:
    # Not numbers, so that they are drawn apart: the groups are nested, and make no trend.
    levels = [f"≥{threshold}" for threshold in tables.TRAINING_THRESHOLDS]
    for index, (label, row) in enumerate(rhos.items()):
        estimates, shift = dict(zip(levels, row, strict=True)), 0.24 * index - 0.12
        look = {"marker": "*X"[index], "label": style.wrapped(label), "clip_on": False}
        style.draw_estimates(ax, levels, estimates, (style.INK, "#9a4fb5")[index], shift, **look)
    ax.axhline(0, color=style.GREY, linewidth=0.5)
    ax.set_xticks(range(len(levels)), levels)
    ax.set(xlabel=style.wrapped(x_label, 30), ylabel="Spearman's ρ")
    ax.set(xlim=(-0.5, len(levels) - 0.5), ylim=(-1, 1))
    ax.legend(
        loc="lower center", bbox_to_anchor=(0.5, 1.03), ncols=2, handlelength=1, borderaxespad=0
    )
