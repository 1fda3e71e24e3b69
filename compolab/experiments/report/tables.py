"""The report's tables, for people and as CSV."""

import math
import os
from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np
import pandas as pd

from compolab.experiments.report.cells import describe, distinct
from compolab.experiments.report.document import Column, Entry, Table
from compolab.experiments.report.logs import BETWEEN_WARNINGS
from compolab.experiments.report.view import View
from compolab.experiments.statistics import ALPHA, Estimate, holm, spearman

TRAINING_THRESHOLDS = (0.5, 0.7, 0.8, 0.95, 0.98)  # Those of the pressure paper's Table 1.


def decimals(values: Iterable[float]) -> int:
    """Three for a share, fewer for a column of larger numbers, more for one of small ones."""
    power = math.floor(math.log10((np.nanmax(np.abs([0, *values])) or 1) / 2))
    return max(0, min(8, 1 - power if power < -1 else 2 - power))


def number(value: float, digits: int = 3, sign: str = "") -> str:
    sign = sign if round(value, digits) else ""
    return "–" if math.isnan(value) else f"{value:{sign}z.{digits}f}".replace("-", "−")


def estimate_columns(
    heading: str, estimates: pd.DataFrame, digits: int = 3, sign: str = ""
) -> list[Column]:
    """Each row's `value` and interval, and its `p_holm`, `note` and `best_three` if it has them."""
    entries = []
    rows = estimates.reindex(columns=["value", "low", "high", "p_holm", "note"])
    for value, low, high, p, note in rows.itertuples(index=False):
        details = []
        if pd.notna(low):
            details.append(f"[{number(low, digits, sign)}, {number(high, digits, sign)}]")
        if pd.notna(p):
            details.append("p < 0.001" if p < 0.001 else f"p = {p:.3f}")
        if note and pd.notna(note):
            details.append(note)
        entries.append(Entry(number(value, digits, sign), details, "significant" * (p < ALPHA)))
    if "best_three" not in estimates:
        return [(heading, entries)]
    return [(heading, entries), ("Best three", [number(x, digits) for x in estimates.best_three])]


def results(
    view: View, name: str, metrics: Sequence[str], means: bool = True, differences: bool = True
) -> Table | None:
    """A row for each cell, with each metric's mean, its difference from the baseline, or both."""
    differences = differences and (view.baselines != view.baselines.index).any()
    if not metrics or not (means or differences):
        return None
    shown = view.cells.index if means else view.cells.index.difference(view.baselines, sort=False)
    seeds = view.counts.loc[shown, "finished"]
    columns: list[Column] = [("Seeds", [_seeds(view.counts.loc[cell]) for cell in shown])]
    for metric in metrics:
        label, digits = view.label(metric), decimals(view.finished[metric])
        if means:
            found = view.means.loc[metric]
            notes = [f"({count} undefined)" if count else "" for count in seeds - found["n"]]
            columns += estimate_columns(label, found.assign(note=notes), digits)
        if differences:
            found = view.differences.loc[metric].loc[shown]
            found = found.assign(note=list(map(_pairing, found["paired"], found["n"], seeds)))
            columns += estimate_columns("Difference" if means else label, found, digits, "+")
    cells = view.cells.loc[shown].map(view.value_label)
    options = [(view.label(option), values) for option, values in cells.items()]
    return Table(name, _method(view, metrics, means, differences), options, columns)


def _seeds(counts: pd.Series) -> Entry:
    left_out = [f"+ {count} {state}" for state, count in counts.drop("finished").items() if count]
    return Entry(str(counts["finished"]), left_out)


def _pairing(paired: bool, pairs: int, seeds: int) -> str:
    return "(unpaired)" if not paired else f"({pairs} pairs)" if 0 < pairs < seeds else ""


def _method(view: View, metrics: Sequence[str], means: bool, differences: bool) -> str:
    sentences = ["Means over seeds, with 95% Student's t intervals."] if means else []
    if means and view.best_three:
        sentences.append(
            "Best three: the mean of the three seeds with the highest"
            f" {view.label(view.accuracy, capital=False)}, which favours cells whose seeds vary."
        )
    if differences:
        tests = view.differences.loc[list(metrics)].dropna(subset="p")
        same = ", other options being equal" * (len(view.baseline) < len(view.study.swept))
        sentences.append(
            f"Differences are from {view.describe(view.baseline)}{same}, paired by seed, with 95%"
            " t intervals. The p-values are from two-sided paired t-tests, with Holm's correction"
            f" for {len(tests)} comparison{'s' * (len(tests) != 1)}. Bold: p < {ALPHA}."
        )
        if not tests["paired"].all():
            sentences.append("Unpaired: the cells share few seeds, so the test is Welch's.")
        if tests["low"].isna().any():
            sentences.append("If all seeds differ by the same amount, p is from the sign test.")
    return " ".join(sentences)


def correlation_above(view: View, among: dict, threshold: float) -> Estimate:
    """Of test accuracy and compositionality, in the runs that reach a training accuracy."""
    names = [f"train_{view.accuracy}", view.test_accuracy, view.compositionality]
    runs = view.finished[view.finished["cell"].isin(view.study.having(among))]
    train, test, compositionality = runs.reindex(columns=names).to_numpy(float).T
    return spearman(test[train >= threshold], compositionality[train >= threshold])


def correlations(view: View) -> Table | None:
    """Among all runs, and among the baselines alone, as in the pressure paper."""
    train = f"train_{view.accuracy}"
    if not {train, view.accuracy, view.compositionality} <= set(view.study.defined):
        return None
    groups: dict[str, dict] = {"all runs": {}}
    if 0 < len(view.study.having(view.baseline)) < len(view.cells):
        groups[view.describe(view.baseline)] = dict(view.baseline)
    found = pd.DataFrame(
        {"among": name, "threshold": least, **correlation_above(view, among, least)._asdict()}
        for name, among in groups.items()
        for least in TRAINING_THRESHOLDS
    )
    caption = (
        f"Spearman's ρ of {view.label(view.test_accuracy, False)} and"
        f" {view.label(view.compositionality, False)} among the runs that reach a training"
        " accuracy, with 95% intervals by Fisher's z. The p-values have Holm's correction."
        f" Bold: p < {ALPHA}."
    )
    words = [("Among", found["among"]), (f"{view.label(train)} ≥", found["threshold"])]
    rhos = estimate_columns("ρ", found.assign(p_holm=holm(found["p"])))
    return Table("correlations", caption, words, [("Runs", found["n"]), *rhos])


def left_out(view: View) -> Table | None:
    """Runs of one cell that were left out for the same reason share a row."""
    if (runs := view.runs[view.runs["state"] != "finished"]).empty:
        return None
    groups = runs.groupby(["cell", "state", "reason"], sort=False, as_index=False)
    rows = groups.agg(seeds=("seed", ranges), folder=("folder", "first"))
    words = [
        ("Cell", [describe(view.cells.loc[cell]) or "all runs" for cell in rows["cell"]]),
        *((name.capitalize(), rows[name]) for name in ("state", "seeds", "reason")),
        ("First folder", [x and os.path.relpath(x, view.study.source) for x in rows["folder"]]),
    ]
    return Table("left-out", "Runs that are left out of the means.", words, [])


def ranges(numbers: Iterable[int]) -> str:
    """
    >>> ranges([7, 0, 1, 2])
    '0–2, 7'
    """
    spans = []
    for _, group in groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in group)
        spans.append(f"{first}–{rest[-1]}" if rest else str(first))
    return ", ".join(spans)


def csv_tables(view: View) -> dict[str, pd.DataFrame]:
    """By the name of each file. Every row has its data set, its options and its warnings."""
    study, keys = view.study, ["cell", "seed", "state"]
    runs = view.runs[[*keys, *study.metrics]]
    tidy = runs.set_index(keys, append=True).rename_axis(columns="metric").stack(future_stack=True)
    tidy = tidy.rename("value").reset_index([*keys, "metric"])
    by_cell = view.runs.groupby("cell").agg({"dataset": "first", "warnings": "sum"})

    def labelled(rows: pd.DataFrame, about: pd.DataFrame) -> pd.DataFrame:
        warnings = about["warnings"].map(lambda texts: BETWEEN_WARNINGS.join(distinct(texts)))
        rows = rows.join(about["dataset"]).join(warnings)
        rows = study.with_options(rows, study.swept)
        return rows[distinct(["dataset", *rows])]

    return {
        "runs.csv": labelled(runs, view.runs),
        "tidy.csv": labelled(tidy, view.runs),
        "summary.csv": labelled(_summary(view), by_cell),
    }


def _summary(view: View) -> pd.DataFrame:
    """A row for each cell and metric, indexed by cell."""
    if not view.study.metrics:
        return pd.DataFrame(columns=["cell", "metric"])
    names = {"value": "mean", "low": "ci_low", "high": "ci_high", "best_three": "best_three_mean"}
    rows = view.means.drop(columns="p").rename(columns=names)
    names = {"value": "difference", "low": "difference_low", "high": "difference_high"}
    found = view.differences.rename(columns=names | {"n": "pairs"})
    found["pairs"] *= found.pop("paired")
    baselines = view.baselines.map(lambda cell: describe(view.cells.loc[cell]) or "all runs")
    rows = rows.join(view.counts.assign(baseline=baselines), on="cell")
    rows.insert(4, "undefined", rows["finished"] - rows["n"])
    return rows.join(found).reset_index().set_index("cell", drop=False).loc[view.cells.index]
