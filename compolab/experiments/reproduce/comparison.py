"""Our values beside the published ones."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd

from compolab.experiments.report.document import Column, Table
from compolab.experiments.report.figures import style
from compolab.experiments.report.figures.rendering import Plot
from compolab.experiments.report.settings import describe, distinct, is_number
from compolab.experiments.report.tables import decimals, estimate_entries, number
from compolab.experiments.report.view import View
from compolab.experiments.reproduce.experiment import Experiment
from compolab.experiments.reproduce.judging import correlation_without_pressure
from compolab.experiments.reproduce.published import Published
from compolab.experiments.statistics import Estimate, as_estimates

MOST_PANELS = 30
METRICS_ACROSS = 3
_KEYS = ["setting", "option", "level", "metric"]
_OURS = ["value", "low", "high", "n", "best_three"]
_PUBLISHED = {"published": "value", "published_low": "low", "published_high": "high"}


def compare(experiment: Experiment, view: View) -> pd.DataFrame:
    """A row for each setting, level and metric, with our estimate and the published one."""
    rows = (_correlations if experiment.correlations else _means)(experiment, view)
    return pd.DataFrame(rows, columns=[*_KEYS, *_OURS, *_PUBLISHED])


def _means(experiment: Experiment, view: View) -> Iterator[dict[str, Any]]:
    x, settings = experiment.x, view.study.settings
    metrics = distinct(row.metric for row in experiment.published)
    means = {metric: view.means_of(metric).to_dict("index") for metric in metrics}
    # For each setting and metric, the fields of each level's row.
    panels: dict[tuple[str, str], dict[str, dict[str, float]]] = {}
    for cell, swept in view.cells.iterrows():
        options = dict(settings.loc[cell].dropna())
        # A cell that left the option out has no level until it starts.
        if not is_number(options.get(x, "")):
            continue
        setting = describe(swept.drop(x, errors="ignore"))
        for metric in metrics:
            panel = panels.setdefault((setting, metric), defaultdict(dict))
            panel[options[x]] |= means[metric][cell]
        for row in experiment.published:
            if (row.options | {x: options[x]}).items() <= options.items():
                panels[setting, row.metric][row.options[x]] |= _as_fields(row)
    for (setting, metric), panel in panels.items():
        if any("published" in fields for fields in panel.values()):
            for level in sorted(panel, key=float):
                yield dict(zip(_KEYS, (setting, x, level, metric), strict=True)) | panel[level]


def _correlations(experiment: Experiment, view: View) -> Iterator[dict[str, Any]]:
    for row in experiment.published:
        among = dict(row.options)
        level = among.pop("train_acc")
        keys = describe(among), f"train_{view.accuracy} ≥", level, row.metric
        ours = correlation_without_pressure(view, among, float(level))
        yield dict(zip(_KEYS, keys, strict=True)) | ours._asdict() | _as_fields(row)


def _as_fields(row: Published) -> dict[str, float]:
    return {column: getattr(row, name) for column, name in _PUBLISHED.items()}


def _published(rows: pd.DataFrame) -> pd.DataFrame:
    """The published values, under the names of an `Estimate`."""
    return rows[list(_PUBLISHED)].rename(columns=_PUBLISHED)


def figure(experiment: Experiment, view: View, rows: pd.DataFrame) -> Plot:
    panels = list(rows.set_index("level").groupby(["setting", "metric"], sort=False))
    caption = "Our values, with 95% intervals, beside the published ones."
    if len(panels) > MOST_PANELS:
        caption += f" These are the first {MOST_PANELS} of {len(panels)} panels."
    panels, n_metrics = panels[:MOST_PANELS], rows["metric"].nunique()
    columns = n_metrics if n_metrics > 1 else min(4, len(panels))
    sharey = "col" if n_metrics > 1 else "all"
    drawn, axes = style.panels(math.ceil(len(panels) / columns), columns, 1.7, sharey=sharey)
    keys = {}
    for index, ((setting, metric), panel) in enumerate(panels):
        ax, levels = axes.flat[index], list(panel.index)
        best = panel[["best_three"]].set_axis(["value"], axis=1)
        for label, values, colour, line, marker in (
            (_source(experiment), _published(panel), style.COLOURS[1], "--", "s"),
            (f"ours ({view.study.dataset}, all seeds)", panel, style.COLOURS[0], "-", "o"),
            ("ours (best three seeds)", best, style.COLOURS[0], ":", "x"),
        ):
            if estimates := as_estimates(
                values.reindex(columns=Estimate._fields).dropna(subset="value")
            ):
                style.draw_estimates(ax, levels, estimates, colour, linestyle=line, marker=marker)
                keys[label] = style.key(colour, linestyle=line, marker=marker)
        style.level_axis(ax, panel["option"].iloc[0], levels)
        title, side = (metric, setting) if n_metrics > 1 else (setting, metric)
        ax.set_title(style.wrapped(title, 30), size=7.5 if n_metrics > 1 else 6.5)
        ax.set_ylabel(style.wrapped(side) if index % columns == 0 else "")
    for ax in axes.flat[len(panels) :]:
        ax.remove()
    style.legend(drawn, keys)
    return Plot(drawn, caption)


def _source(experiment: Experiment) -> str:
    if experiment.correlations:
        return "published"
    return f"published ({', '.join(filter(None, (experiment.dataset, experiment.paper.legend)))})"


def tables(experiment: Experiment, rows: pd.DataFrame) -> Iterator[Table]:
    """For the levels that we ran."""
    metrics = list(rows.dropna(subset="n").groupby("metric", sort=False))
    caption = f"Ours over all seeds, with 95% intervals, beside the {_source(experiment)}."
    for start in range(0, len(metrics), METRICS_ACROSS):
        numbers: list[Column] = []
        for metric, some in metrics[start : start + METRICS_ACROSS]:
            digits = decimals(some["published"])
            numbers.append((metric, estimate_entries(some, digits)))
            if some["best_three"].notna().any():
                numbers.append(("Best three", [number(v, digits) for v in some["best_three"]]))
            printed = 3 if (some["published"].round(2) - some["published"]).any() else 2
            numbers.append(("Published", estimate_entries(_published(some), printed)))
        words: list[Column] = [("Setting", some["setting"])] if any(some["setting"]) else []
        words.append((some["option"].iloc[0], some["level"]))
        yield Table(f"published-{metrics[start][0]}", caption, words, numbers)
