"""The report's tables."""

import math
import os
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from compolab.experiments.report.document import Entry, Table
from compolab.experiments.report.study import Cell
from compolab.experiments.report.view import View
from compolab.experiments.statistics import ALPHA, Estimate, holm, spearman

MISSING = "–"
TRAINING_THRESHOLDS = (0.5, 0.7, 0.8, 0.95, 0.98)  # Those of the pressure paper's Table 1.


def decimals(values: np.ndarray) -> int:
    """Three for a share, fewer for a column of larger numbers, more for one of small ones."""
    sizes = np.abs(values[~np.isnan(values)])
    if not sizes.any():
        return 3
    power = math.floor(math.log10(sizes.max() / 2))
    return max(0, min(8, 1 - power if power < -1 else 2 - power))


def number(value: float, digits: int = 3, sign: str = "") -> str:
    return MISSING if math.isnan(value) else f"{value:{sign}z.{digits}f}".replace("-", "−")


def estimate_entry(estimate: Estimate, digits: int = 3, sign: str = "", note: str = "") -> Entry:
    low, high = (number(end, digits, sign) for end in (estimate.low, estimate.high))
    interval = "" if math.isnan(estimate.low) else f"[{low}, {high}]"
    return Entry(number(estimate.value, digits, sign), f"{interval} {note}".strip())


def option_entries(view: View, cell: Cell) -> list[Entry]:
    return [Entry(view.value_label(value)) for value in cell.options.values()]


def seeds_entry(cell: Cell) -> Entry:
    left_out = [f"{cell.states[s]} {s}" for s in ("failed", "unfinished") if cell.states[s]]
    return Entry(str(len(cell.finished)), "+ " + ", ".join(left_out) if left_out else "")


def means(view: View, metrics: Sequence[str]) -> Table:
    digits = {metric: decimals(view.study.values(metric)) for metric in metrics}
    header = [*map(view.label, view.study.swept), "Seeds"]
    for name in map(view.label, metrics):
        header += [f"{name}, all", "Best three"] if view.best_three else [name]
    rows = []
    for cell in view.cells:
        row = [*option_entries(view, cell), seeds_entry(cell)]
        for metric in metrics:
            mean = view.mean(cell, metric)
            undefined = len(cell.finished) - mean.n
            note = f"({undefined} undefined)" if undefined else ""
            row.append(estimate_entry(mean, digits[metric], note=note))
            if view.best_three:
                row.append(Entry(number(view.mean_of_best(cell, metric), digits[metric])))
        rows.append(row)
    caption = "Means over finished seeds, with 95% t intervals."
    if view.best_three:
        caption += (
            " Best three: the mean of the three seeds with the highest"
            f" {view.label(view.accuracy, capital=False)}, which flatters a cell whose seeds vary."
        )
    return Table(caption, header, rows, len(view.study.swept))


def differences(view: View, metrics: Sequence[str]) -> Table | None:
    digits = {metric: decimals(view.study.values(metric)) for metric in metrics}
    found = {(cell, name): view.difference(cell, name) for cell in view.cells for name in metrics}
    corrected = dict(zip(found, holm([each.p for each in found.values()]), strict=True))
    rows = []
    for cell in view.cells:
        baseline = view.baseline_of(cell)
        if baseline is cell:
            continue
        shared = {r.seed for r in baseline.finished} if baseline else set()
        pairs = sum(result.seed in shared for result in cell.finished)
        row = [*option_entries(view, cell), Entry(str(pairs), "" if baseline else "no baseline")]
        for metric in metrics:
            difference = found[cell, metric]
            note = f"({pairs - difference.n} undefined)" if difference.n < pairs else ""
            entry = estimate_entry(difference, digits[metric], "+", note)
            clear = corrected[cell, metric] < ALPHA
            row.append(entry._replace(emphasis="clear" if clear else ""))
        rows.append(row)
    alike = " and its other options alike" if len(view.baseline) < len(view.study.swept) else ""
    caption = (
        f"Differences from the baseline cell, with {view.describe(view.baseline)}{alike}, paired by"
        " seed. Bold: p < 0.05 in a paired t-test, after Holm's correction over this table."
    )
    header = [*map(view.label, view.study.swept), "Pairs", *map(view.label, metrics)]
    return Table(caption, header, rows, len(view.study.swept)) if rows else None


def correlation_groups(view: View) -> dict[str, list[Cell]]:
    """All runs, and the baselines alone: the pressure paper's question is about those."""
    baselines = [cell for cell in view.cells if view.baseline_of(cell) is cell]
    groups = {"all runs": view.cells}
    if 0 < len(baselines) < len(view.cells):
        groups[view.describe(view.baseline)] = baselines
    return groups


def correlation_above(view: View, cells: list[Cell], threshold: float) -> Estimate:
    """Of test accuracy and compositionality, among runs that reach a training accuracy."""
    train, test, compositionality = (
        np.array([value for cell in cells for value in cell.values(metric)])
        for metric in (f"train_{view.accuracy}", view.generalisation, view.compositionality)
    )
    return spearman(test[train >= threshold], compositionality[train >= threshold])


def correlations(view: View) -> Table | None:
    train = f"train_{view.accuracy}"
    if not all(map(view.defined, (train, view.accuracy, view.compositionality))):
        return None
    rows = []
    for label, cells in correlation_groups(view).items():
        for threshold in TRAINING_THRESHOLDS:
            rho = correlation_above(view, cells, threshold)
            p = rho.p
            p_text = MISSING if math.isnan(p) else f"{p:.2g}"
            counts = map(Entry, (label, str(threshold), str(rho.n)))
            rows.append([*counts, estimate_entry(rho), Entry(p_text)])
    pair = (
        view.label(name, capital=False) for name in (view.generalisation, view.compositionality)
    )
    caption = (
        f"Spearman's ρ of {' and '.join(pair)}, with its 95% interval, among the runs that reach a"
        " training accuracy."
    )
    header = ["Among", f"{view.label(train)} ≥", "Runs", "ρ", "p"]
    return Table(caption, header, rows, 1, folded="The correlations as a table")


def left_out(view: View) -> Table | None:
    """Runs of one cell that ended for the same reason share a row."""
    rows = []
    for cell in view.cells:
        ended = sorted(
            (result for result in cell.results if result.state != "finished"),
            key=lambda result: (result.state, result.reason, result.seed),
        )
        for (state, reason), group in groupby(ended, lambda result: (result.state, result.reason)):
            results = list(group)
            folder = os.path.relpath(results[0].folder, view.study.folder)
            seeds = ranges([result.seed for result in results])
            more = f"and {len(results) - 1} more" if len(results) > 1 else ""
            rows.append([*map(Entry, (cell.label, state, seeds, reason)), Entry(folder, more)])
    header = ["Cell", "State", "Seeds", "Reason", "Folder"]
    return Table("Runs that are in no mean.", header, rows, len(header)) if rows else None


def ranges(numbers: Sequence[int]) -> str:
    """
    >>> ranges([7, 0, 1, 2])
    '0–2, 7'
    """
    spans = []
    for _, group in groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in group)
        spans.append(f"{first}–{rest[-1]}" if rest else str(first))
    return ", ".join(spans)
