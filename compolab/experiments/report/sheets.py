"""The report's CSV files. An empty field is an undefined value."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence

from compolab.experiments.report.study import Cell, as_number
from compolab.experiments.report.view import View

Field = str | int | float


def sheets(view: View) -> dict[str, str]:
    metrics, states = view.study.metrics, ("finished", "failed", "unfinished")
    summary = ["metric", "mean", "ci_low", "ci_high", "n", "undefined", *states]
    summary += ["baseline", "difference", "difference_low", "difference_high", "pairs"]
    summary += ["best_three_mean"] if view.best_three else []
    return {
        "runs.csv": _sheet(view, ["seed", "state", *metrics], _runs(view)),
        "tidy.csv": _sheet(view, ["seed", "state", "metric", "value"], _tidy(view)),
        "summary.csv": _sheet(view, summary, _summary(view, states)),
    }


def to_csv(rows: Iterable[Sequence[Field]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_field, row) for row in rows)
    return text.getvalue()


def _field(value: Field) -> str:
    if not isinstance(value, str):
        return "" if math.isnan(value) else f"{value:.6g}" if value % 1 else str(int(value))
    value = " ".join(value.splitlines())
    is_formula = value.lstrip().startswith(("=", "+", "-", "@")) and as_number(value) is None
    return f"'{value}" if is_formula else value  # The quote keeps a spreadsheet from running it.


def _sheet(view: View, columns: list[str], rows: Iterable[tuple[Cell, list[Field]]]) -> str:
    header = ["dataset"]
    for name in view.study.swept:
        header.append(f"option_{name}" if name in ("dataset", *columns) else name)
    for name in columns:
        header.append(f"metric_{name}" if name in header else name)
    body = ([view.study.dataset_of(cell), *cell.options.values(), *row] for cell, row in rows)
    return to_csv([header, *body])


def _runs(view: View) -> Iterator[tuple[Cell, list[Field]]]:
    for cell in view.cells:
        for result in cell.results:
            values = [result.final.get(metric, math.nan) for metric in view.study.metrics]
            yield cell, [result.seed, result.state, *values]


def _tidy(view: View) -> Iterator[tuple[Cell, list[Field]]]:
    for cell, (seed, state, *values) in _runs(view):
        for metric, value in zip(view.study.metrics, values, strict=True):
            yield cell, [seed, state, metric, value]


def _summary(view: View, states: Sequence[str]) -> Iterator[tuple[Cell, list[Field]]]:
    for cell in view.cells:
        baseline = view.baseline_of(cell)
        for metric in view.study.metrics:
            mean = view.mean(cell, metric)
            row: list[Field] = [metric, *mean[:4], len(cell.finished) - mean.n]
            row += [cell.states[state] for state in states]
            row += [baseline.label if baseline else "", *view.difference(cell, metric)[:4]]
            row += [view.mean_of_best(cell, metric)] if view.best_three else []
            yield cell, row
