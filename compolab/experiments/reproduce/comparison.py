"""Our values beside the published ones."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from compolab.experiments.report.document import Column, Table
from compolab.experiments.report.figures import style
from compolab.experiments.report.figures.rendering import Plot
from compolab.experiments.report.settings import Settings, describe, distinct
from compolab.experiments.report.tables import decimals, estimate_entries, number
from compolab.experiments.report.view import View
from compolab.experiments.reproduce.claims import correlation_without_pressure
from compolab.experiments.reproduce.experiment import Experiment
from compolab.experiments.statistics import Estimate, as_estimates

MOST_PANELS = 30
METRICS_ACROSS = 3
_KEYS = ["setting", "option", "level", "metric"]
_OURS = ["value", "low", "high", "n", "best_three"]
_PUBLISHED = {"published": "value", "published_low": "low", "published_high": "high"}


def compare(experiment: Experiment, view: View) -> pd.DataFrame:
    """A row for each setting, level and metric, with our estimate and the published one."""
    if experiment.correlations:
        return pd.DataFrame(_correlations(experiment, view)).reindex(
            columns=[*_KEYS, *_OURS, *_PUBLISHED]
        )
    x, settings = experiment.x, view.study.settings
    ours, published = [], []
    for metric in distinct(row.metric for row in experiment.published):
        for cell, mean in view.means_of(metric).iterrows():
            options = dict(settings.loc[cell].dropna())
            setting = describe(view.cells.loc[cell].drop(x, errors="ignore"))
            where = {"setting": setting, "option": x, "level": options.get(x), "metric": metric}
            ours.append(where | dict(mean))
            published += [
                where | {"level": row.options[x]} | _as_published(row.estimate)
                for row in experiment.published
                if row.metric == metric and _agree(row.options, options, apart_from=x)
            ]
    theirs = pd.DataFrame(published, columns=[*_KEYS, *_PUBLISHED]).drop_duplicates(_KEYS)
    rows = pd.DataFrame(ours, columns=[*_KEYS, *_OURS]).merge(theirs, "outer", on=_KEYS)
    rows["rank"] = pd.to_numeric(rows["level"], errors="coerce")
    # A cell that left the option out has no level until it starts.
    rows = rows[rows["rank"].notna() & rows["setting"].isin(theirs["setting"])]
    # Settings and metrics keep their order, which merging lost.
    order = {name: i for i, name in enumerate(distinct([*theirs["setting"], *theirs["metric"]]))}
    return rows.sort_values(
        ["setting", "metric", "rank"], key=lambda c: c if c.name == "rank" else c.map(order)
    ).drop(columns="rank")


def _agree(published: Settings, ours: Settings, apart_from: str) -> bool:
    return all(ours.get(name) == value for name, value in published.items() if name != apart_from)


def _as_published(estimate: Estimate) -> dict[str, float]:
    return dict(zip(_PUBLISHED, estimate, strict=False))


def _correlations(experiment: Experiment, view: View) -> Iterator[dict[str, Any]]:
    for row in experiment.published:
        among = dict(row.options)
        level = among.pop("train_acc")
        keys = describe(among), f"train_{view.accuracy} ≥", level, row.metric
        ours = correlation_without_pressure(view, among, float(level))
        yield dict(zip(_KEYS, keys, strict=True)) | ours._asdict() | _as_published(row.estimate)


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
