"""Our values beside the published ones, as a figure, a table and a CSV file."""

import math
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from matplotlib.axes import Axes

from compolab.experiments.report.document import Entry, Picture, Table
from compolab.experiments.report.figures import style
from compolab.experiments.report.sheets import Field, to_csv
from compolab.experiments.report.study import as_number, describe, distinct
from compolab.experiments.report.tables import decimals, estimate_entry, number
from compolab.experiments.report.view import View
from compolab.experiments.reproduce.claims import correlation_without_pressure
from compolab.experiments.reproduce.experiment import Experiment
from compolab.experiments.statistics import Estimate

ABSENT = Estimate(math.nan)
MOST_PANELS = 30


@dataclass
class Panel:
    """One metric of one group of cells, by level of `x`."""

    group: str
    metric: str
    x: str
    ours: dict[str, Estimate] = field(default_factory=dict)
    published: dict[str, Estimate] = field(default_factory=dict)
    best_three: dict[str, float] = field(default_factory=dict)

    @property
    def levels(self) -> list[str]:
        return sorted(self.ours | self.published, key=float)


def compare(experiment: Experiment, view: View) -> list[Panel]:
    return (_correlations if experiment.correlations else _means)(experiment, view)


def _means(experiment: Experiment, view: View) -> list[Panel]:
    x, metrics = experiment.x, distinct(row.metric for row in experiment.published)
    panels: dict[tuple[str, str], Panel] = {}
    for cell in view.cells:
        settings = view.study.settings(cell)
        # A cell that left the option out has no level until it starts, or if another has its level.
        if as_number(settings.get(x, "")) is None:
            continue
        group = describe({name: value for name, value in cell.options.items() if name != x})
        for metric in metrics:
            panel = panels.setdefault((group, metric), Panel(group, metric, x))
            panel.ours[settings[x]] = view.mean(cell, metric)
            if view.best_three:
                panel.best_three[settings[x]] = view.mean_of_best(cell, metric)
        for row in experiment.published:
            if (row.options | {x: settings[x]}).items() <= settings.items():
                panels[group, row.metric].published[row.options[x]] = row.estimate
    return [panel for panel in panels.values() if panel.published]


def _correlations(experiment: Experiment, view: View) -> list[Panel]:
    panels: dict[str, Panel] = {}
    for row in experiment.published:
        among = dict(row.options)
        level, group = among.pop("train_acc"), describe(among)
        panel = panels.setdefault(group, Panel(group, row.metric, f"train_{view.accuracy} ≥"))
        panel.ours[level] = correlation_without_pressure(view, among, float(level))
        panel.published[level] = row.estimate
    return list(panels.values())


def figure(experiment: Experiment, view: View, panels: list[Panel]) -> Picture:
    caption = "Our values, with 95% intervals, beside the published ones."
    if len(panels) > MOST_PANELS:
        caption += f" These are the first {MOST_PANELS} of {len(panels)} panels."
    panels = panels[:MOST_PANELS]
    n_metrics = len(distinct(panel.metric for panel in panels))
    columns = n_metrics if n_metrics > 1 else min(4, len(panels))
    sharey = "col" if n_metrics > 1 else "all"
    drawn, axes = style.panels(-(-len(panels) // columns), columns, 1.7, sharey=sharey)
    for index, ax in enumerate(axes.flat):
        if index >= len(panels):
            ax.remove()
            continue
        panel = panels[index]
        _draw(ax, panel)
        title, side = (panel.metric, panel.group) if n_metrics > 1 else (panel.group, panel.metric)
        ax.set_title(style.wrapped(title, 30), size=7.5 if n_metrics > 1 else 6.5)
        ax.set_ylabel(style.wrapped(side) if index % columns == 0 else "")
    keys = {f"ours ({view.study.dataset}, all seeds)": style.key(style.COLOURS[0], marker="o")}
    if panels[0].best_three:
        keys["ours (best three seeds)"] = style.key(style.COLOURS[0], linestyle=":", marker="x")
    keys[_source(experiment)] = style.key(style.COLOURS[1], linestyle="--", marker="s")
    style.legend(drawn, keys)
    return style.finish(view, drawn, "published", caption)


def _source(experiment: Experiment) -> str:
    if experiment.correlations:
        return "published"
    return f"published ({', '.join(filter(None, (experiment.dataset, experiment.paper.legend)))})"


def _draw(ax: Axes, panel: Panel) -> None:
    levels = panel.levels
    best = {level: Estimate(value) for level, value in panel.best_three.items()}
    for estimates, colour, look in (
        (panel.published, style.COLOURS[1], {"linestyle": "--", "marker": "s", "markersize": 2}),
        (panel.ours, style.COLOURS[0], {}),
        (best, style.COLOURS[0], {"linestyle": ":", "marker": "x"}),
    ):
        in_order = {level: estimates[level] for level in levels if level in estimates}
        style.draw_estimates(ax, levels, in_order, colour, **look)
    style.level_axis(ax, panel.x, levels)


def tables(experiment: Experiment, panels: list[Panel]) -> list[Table]:
    """Three metrics fit across a page."""
    metrics = distinct(panel.metric for panel in panels)
    return [
        _table(experiment, [panel for panel in panels if panel.metric in metrics[i : i + 3]])
        for i in range(0, len(metrics), 3)
    ]


def _table(experiment: Experiment, panels: list[Panel]) -> Table:
    grouped = any(panel.group for panel in panels)
    header = ["setting"] * grouped + [panels[0].x]
    text_columns = len(header)
    for metric in distinct(panel.metric for panel in panels):
        header += [metric, *["best three"] * bool(panels[0].best_three), "published"]
    rows = []
    for group, members in groupby(panels, lambda panel: panel.group):
        side_by_side = list(members)
        for index, level in enumerate(sorted(side_by_side[0].ours, key=float)):
            row = [Entry("" if index else group)] * grouped + [Entry(level)]
            for panel in side_by_side:
                digits = decimals(np.array([e.value for e in panel.published.values()]))
                row.append(estimate_entry(panel.ours[level], digits))
                if panel.best_three:
                    row.append(Entry(number(panel.best_three[level], digits)))
                row.append(_as_printed(panel.published.get(level, ABSENT), experiment))
            rows.append(row)
    caption = f"Ours over all seeds, with 95% intervals, beside the {_source(experiment)}."
    return Table(caption, header, rows, text_columns)


def _as_printed(estimate: Estimate, experiment: Experiment) -> Entry:
    if experiment.paper.best_three:
        spread = estimate.high - estimate.value
        return Entry(number(estimate.value), "" if math.isnan(spread) else f"± {spread:.3f}")
    has_three_decimals = any(abs(round(value, 2) - value) > 0 for value in estimate[:3])
    return estimate_entry(estimate, 3 if has_three_decimals else 2)


def sheet(experiment: Experiment, view: View, panels: list[Panel]) -> str:
    header = "dataset setting option level metric ours ci_low ci_high n best_three"
    header += " published_dataset published published_low published_high"
    rows: list[list[Field]] = [[*header.split()]]
    for panel in panels:
        for level in panel.levels:
            where = [view.study.dataset, panel.group, panel.x, level, panel.metric]
            ours = [*panel.ours.get(level, ABSENT)[:4], panel.best_three.get(level, math.nan)]
            rows.append(
                [*where, *ours, experiment.dataset, *panel.published.get(level, ABSENT)[:3]]
            )
    return to_csv(rows)
