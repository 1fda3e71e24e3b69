"""Our values and settings beside the published ones."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd

from compolab.experiments.report.cells import as_text, describe, distinct, is_number
from compolab.experiments.report.document import Column, Table
from compolab.experiments.report.figures import style
from compolab.experiments.report.figures.rendering import ReportFigure
from compolab.experiments.report.tables import decimals, estimate_columns
from compolab.experiments.report.view import View
from compolab.experiments.reproduce.experiment import Correlation, Experiment, n_updates
from compolab.experiments.reproduce.training import FIRST_SEED
from compolab.experiments.reproduce.verdicts import estimates
from compolab.files.identity import INCIDENTAL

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
    means = view.means.to_dict("index")
    # For each setting and metric, the fields of each level's row.
    panels: dict[tuple[str, str], dict[str, dict]] = defaultdict(lambda: defaultdict(dict))
    for cell, swept in view.cells.iterrows():
        options = dict(settings.loc[cell].dropna())
        if not is_number(options.get(x, "")):  # It has no level until one of its runs starts.
            continue
        setting = describe(swept.drop(x, errors="ignore"))
        for theirs, metric, *numbers in experiment.published:
            if all(name == x or options.get(name) == as_text(theirs[name]) for name in theirs):
                panel = panels[setting, metric]
                panel[options[x]] |= means.get((metric, cell), {"n": 0})
                panel[as_text(theirs[x])] |= zip(_PUBLISHED, numbers, strict=True)
    for (setting, metric), panel in panels.items():
        for level in sorted(panel, key=float):
            yield dict(zip(_KEYS, (setting, x, level, metric), strict=True)) | panel[level]


def _correlations(experiment: Experiment, view: View) -> Iterator[dict[str, Any]]:
    for row in experiment.published:
        ((_, ours),) = estimates(Correlation("", row.options), view)
        among = dict(row.options)
        level = as_text(among.pop("train_acc"))
        keys = describe(among), f"train_{view.accuracy} ≥", level, row.metric
        yield dict(zip(_KEYS, keys, strict=True)) | ours._asdict() | {"published": row.value}


def _ours_and_published(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    ours = rows[_OURS if rows["best_three"].notna().any() else _OURS[:-1]]
    return ours, rows[list(_PUBLISHED)].rename(columns=_PUBLISHED)


def _source(experiment: Experiment) -> str:
    details = ", ".join(filter(None, (experiment.dataset, experiment.paper.legend)))
    return "published" if experiment.correlations else f"published ({details})"


def figure(experiment: Experiment, view: View, rows: pd.DataFrame) -> ReportFigure:
    panels = list(rows.set_index("level").groupby(["setting", "metric"], sort=False))
    caption = "Our values, with 95% intervals, beside the published ones."
    if len(panels) > MOST_PANELS:
        caption += f" These are the first {MOST_PANELS} of {len(panels)} panels."
    count, n_metrics = min(len(panels), MOST_PANELS), rows["metric"].nunique()
    across, sharey = (n_metrics, "col") if n_metrics > 1 else (4, "all")
    drawn, axes = style.flowing_panels(view, caption, count, across, 1.7, sharey=sharey)
    for ax, (names, panel) in zip(axes, panels, strict=False):
        for values, look in zip(_ours_and_published(panel), style.LOOKS, strict=False):
            style.draw_estimates(ax, list(panel.index), values.dropna(subset="value"), **look)
        style.level_axis([ax], view, list(panel.index))
        style.set_title(ax, ", ".join(filter(None, names[::-1])))
        ax.set_xlabel(panel["option"].iloc[0])
    ours = f"ours ({view.study.dataset}, all seeds)"
    looks = {ours: style.LOOKS[0], _source(experiment): style.LOOKS[1]}
    if rows["best_three"].notna().any():
        looks["ours (best three seeds)"] = style.BEST_THREE
    style.legend(drawn, looks)
    return drawn


def tables(experiment: Experiment, rows: pd.DataFrame) -> Iterator[Table]:
    """For the levels that we ran."""
    metrics = list(rows.dropna(subset="n").groupby("metric", sort=False))
    caption = f"Ours over all seeds, with 95% intervals, beside the {_source(experiment)}."
    for start in range(0, len(metrics), METRICS_ACROSS):
        numbers: list[Column] = []
        for metric, some in metrics[start : start + METRICS_ACROSS]:
            ours, theirs = _ours_and_published(some)
            printed = 3 if (theirs["value"].round(2) - theirs["value"]).any() else 2
            numbers += estimate_columns(metric, ours, decimals(theirs["value"]))
            numbers += estimate_columns("Published", theirs, printed)
        words: list[Column] = [("Setting", some["setting"])] if any(some["setting"]) else []
        words.append((some["option"].iloc[0], some["level"]))
        yield Table(f"published-{metrics[start][0]}", caption, words, numbers)


def departures(experiment: Experiment, view: View) -> Iterator[str]:
    """How the runs differ from the paper's, judged from what they recorded."""
    paper, study = experiment.paper, view.study
    names = {name.removesuffix(" (pretrained vision)") for name in study.runs["dataset"]}
    if experiment.dataset and names != {experiment.dataset}:
        yield f"The data is not the paper's: {study.dataset}, in place of {experiment.dataset}."
    if paper.remark:
        yield paper.remark
    elif lengths := distinct(_other_lengths(experiment, view)):
        yield f"The length is not the paper's: {'; '.join(lengths)}."
    if settings := list(_other_settings(experiment, view)):
        yield f"Settings are not the paper's: {'; '.join(settings)}."
    if (fewest := view.counts["finished"].min()) < (seeds := paper.scales["paper"][0]):
        yield f"Finished seeds: as few as {fewest} in a cell, in place of {seeds}."
    if study.runs["seed"].min() < FIRST_SEED:
        yield f"Some seeds are below {FIRST_SEED}, where presets are tuned."


def _other_lengths(experiment: Experiment, view: View) -> Iterator[str]:
    for cell, runs in view.study.finished.groupby("cell"):
        # The paper's length depends on the size of the world.
        world = dict(view.study.settings.loc[cell].filter(["n_values", "n_attributes"]).dropna())
        world = world if all(map(str.isdecimal, world.values())) else {}
        theirs = n_updates(experiment.cells[0] | world | experiment.paper.scales["paper"][1])
        for ours in (curves.index.max() for curves in runs["curves"]):
            if abs(ours / theirs - 1) > 0.02:  # Room for rounding an epoch to batches.
                yield f"{ours:,.0f} updates, in place of {theirs:,.0f}"


def _other_settings(experiment: Experiment, view: View) -> Iterator[str]:
    theirs = pd.DataFrame([experiment.paper.settings | cell for cell in experiment.cells])
    for name in distinct([*theirs, *view.study.options]):
        if name in ("dataset", "n_epochs", "updates_per_epoch", *INCIDENTAL):
            continue
        printed = distinct(map(as_text, theirs.get(name, [])))
        ours = distinct(view.study.settings.reindex(columns=[name])[name].dropna())
        if other := [value for value in ours if value not in printed]:
            instead = f", not {' or '.join(printed)}" if printed and name != experiment.x else ""
            yield f"{name} {', '.join(other)}{instead}"
