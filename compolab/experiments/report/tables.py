"""The report's tables, for people and as CSV."""

import math
import os
from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np
import pandas as pd

from compolab.experiments.report.csv_files import BETWEEN_WARNINGS
from compolab.experiments.report.document import Column, Entry, Table
from compolab.experiments.report.logs import STATES
from compolab.experiments.report.settings import describe, distinct
from compolab.experiments.report.view import View
from compolab.experiments.statistics import ALPHA, Estimate, holm, spearman

MISSING = "–"
TRAINING_THRESHOLDS = (0.5, 0.7, 0.8, 0.95, 0.98)  # Those of the pressure paper's Table 1.


def decimals(values: Iterable[float]) -> int:
    """Three for a share, fewer for a column of larger numbers, more for one of small ones."""
    if not (largest := np.nanmax(np.abs([0, *values]))):
        return 3
    power = math.floor(math.log10(largest / 2))
    return max(0, min(8, 1 - power if power < -1 else 2 - power))


def number(value: float, digits: int = 3, sign: str = "") -> str:
    sign = sign if round(value, digits) else ""
    return MISSING if math.isnan(value) else f"{value:{sign}z.{digits}f}".replace("-", "−")


def p_value(p: float) -> str:
    return "" if math.isnan(p) else "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def estimate_entries(estimates: pd.DataFrame, digits: int = 3, sign: str = "") -> list[Entry]:
    """Each row's `value` and interval, and its `note` and `p_holm` if there are such columns."""
    entries = []
    for row in estimates.reindex(columns=["value", "low", "high", "p_holm", "note"]).itertuples():
        low, high = (number(end, digits, sign) for end in (row.low, row.high))
        interval = "" if math.isnan(row.low) else f"[{low}, {high}]"
        details = [interval, p_value(row.p_holm), "" if pd.isna(row.note) else row.note]
        emphasis = "significant" if row.p_holm < ALPHA else ""
        entries.append(
            Entry(number(row.value, digits, sign), list(filter(None, details)), emphasis)
        )
    return entries


def results(
    view: View,
    name: str,
    metrics: Sequence[str],
    means: bool = True,
    differences: bool = True,
    folded: str = "",
) -> Table | None:
    """A row for each cell, with each metric's mean, its difference from the baseline, or both."""
    counts = _state_counts(view)
    is_compared = view.baselines.reindex(view.cells.index) != view.cells.index
    differences = differences and (view.baselines != view.baselines.index).any()
    if not metrics or not (means or differences):
        return None
    shown = view.cells.index if means else view.cells.index[is_compared]
    seeds = counts.loc[shown, "finished"]
    columns: list[Column] = [("Seeds", [_seeds_entry(counts.loc[cell]) for cell in shown])]
    for metric in metrics:
        label, digits = view.label(metric), decimals(view.finished[metric])
        if means:
            found = view.means.loc[metric]
            notes = [f"({count} undefined)" if count else "" for count in seeds - found["n"]]
            columns.append((label, estimate_entries(found.assign(note=notes), digits)))
        if means and view.best_three:
            columns.append(("Best three", [number(mean, digits) for mean in found["best_three"]]))
        if differences:
            found = view.differences.loc[metric].loc[shown]
            notes = list(map(_pairing_note, found["paired"], found["n"], seeds))
            entries = estimate_entries(found.assign(note=notes), digits, "+")
            columns.append(("Difference" if means else label, entries))
    options = [
        (view.label(option), list(map(view.value_label, values)))
        for option, values in view.cells.loc[shown].items()
    ]
    return Table(name, _method(view, metrics, means, differences), options, columns, folded)


def _state_counts(view: View) -> pd.DataFrame:
    counts = view.runs.value_counts(["cell", "state"]).unstack(fill_value=0)
    return counts.reindex(index=view.cells.index, columns=STATES, fill_value=0)


def _seeds_entry(counts: pd.Series) -> Entry:
    left_out = [f"+ {count} {state}" for state, count in counts.drop("finished").items() if count]
    return Entry(str(counts["finished"]), left_out)


def _pairing_note(paired: bool, pairs: int, seeds: int) -> str:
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
        same = " at equal other options" if len(view.baseline) < len(view.study.swept) else ""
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


def correlation_above(view: View, cells: pd.Index, threshold: float) -> Estimate:
    """Of test accuracy and compositionality, among the runs that reach a training accuracy."""
    names = [f"train_{view.accuracy}", view.generalisation, view.compositionality]
    runs = view.finished[view.finished["cell"].isin(cells)]
    train, test, compositionality = runs.reindex(columns=names).to_numpy(float).T
    return spearman(test[train >= threshold], compositionality[train >= threshold])


def correlations(view: View) -> Table | None:
    """Among all runs, and among the baselines alone, as in the pressure paper."""
    train = f"train_{view.accuracy}"
    if not {train, view.accuracy, view.compositionality} <= set(view.study.defined):
        return None
    groups = {"all runs": view.cells.index}
    if 0 < len(baselines := view.study.having(view.baseline)) < len(view.cells):
        groups[view.describe(view.baseline)] = baselines
    found = pd.DataFrame(
        {"among": among, "threshold": least, **correlation_above(view, cells, least)._asdict()}
        for among, cells in groups.items()
        for least in TRAINING_THRESHOLDS
    )
    pair = (
        view.label(name, capital=False) for name in (view.generalisation, view.compositionality)
    )
    caption = (
        f"Spearman's ρ of {' and '.join(pair)} among the runs that reach a training accuracy, with"
        f" 95% intervals by Fisher's z. The p-values have Holm's correction. Bold: p < {ALPHA}."
    )
    words = [("Among", found["among"]), (f"{view.label(train)} ≥", found["threshold"])]
    rhos = estimate_entries(found.assign(p_holm=holm(found["p"])))
    numbers = [("Runs", found["n"]), ("ρ", rhos)]
    return Table("correlations", caption, words, numbers)


def left_out(view: View) -> Table | None:
    """Runs of one cell that were left out for the same reason share a row."""
    runs = view.runs[view.runs["state"] != "finished"]
    if runs.empty:
        return None
    groups = runs.groupby(["cell", "state", "reason"], sort=False, as_index=False)
    rows = groups.agg(seeds=("seed", ranges), folder=("folder", "first"))
    words = {
        "Cell": [describe(view.cells.loc[cell]) or "all runs" for cell in rows["cell"]],
        "State": rows["state"],
        "Seeds": rows["seeds"],
        "Reason": rows["reason"],
        "First folder": [
            path and os.path.relpath(path, view.study.source) for path in rows["folder"]
        ],
    }
    return Table("left-out", "Runs that are left out of the means.", list(words.items()), [])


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
        rows = rows.join(about["dataset"]).join(warnings).reset_index(drop=True)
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
    names = {"value": "mean", "low": "ci_low", "high": "ci_high"}
    rows = view.means.drop(columns="p").rename(columns=names | {"best_three": "best_three_mean"})
    names = {"value": "difference", "low": "difference_low", "high": "difference_high"}
    found = view.differences.rename(columns=names | {"n": "pairs"})
    found["pairs"] *= found.pop("paired")
    baselines = view.baselines.map(lambda cell: describe(view.cells.loc[cell]) or "all runs")
    rows = rows.join(_state_counts(view), on="cell").join(baselines.rename("baseline"), on="cell")
    rows.insert(4, "undefined", rows["finished"] - rows["n"])
    rows = rows.join(found).rename_axis(["metric", "cell"]).reset_index()
    return rows.set_index("cell", drop=False).rename_axis(None).loc[view.cells.index]
