"""Writing a DataFrame as CSV, and reading a report's runs.csv back."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from compolab.errors import InputError
from compolab.experiments.report.logs import RUN_COLUMNS, STATES, metric_column
from compolab.experiments.sweep.grid import parse_value
from compolab.language import spreadsheet_csv, unescape
from compolab.tables import read_table

BETWEEN_WARNINGS = " | "
_UNDEFINED = ("", "NA", "NaN", "nan")


def to_csv(frame: pd.DataFrame) -> str:
    """An undefined value is an empty field."""
    return spreadsheet_csv([frame.columns, *frame.astype(object).map(_field).to_numpy()])


def _field(value: Any) -> str:
    if isinstance(value, str):
        return " ".join(value.splitlines())
    return "" if pd.isna(value) else f"{value:.6g}" if value % 1 else str(int(value))


def read_runs_csv(path: Path) -> pd.DataFrame:
    """Rows for `Study.runs`. Options stand left of the column `seed`, and metrics right of it."""
    table = read_table(path, ["seed"])
    text = pd.DataFrame(table.columns).map(unescape)

    def check(name: str, is_valid: pd.Series, expected: str) -> None:
        if not is_valid.all():
            row = int(is_valid.argmin())
            raise table.error(row, f"{name} must be {expected}, not {text[name][row]!r}")

    check("seed", text["seed"].str.isdecimal(), "a whole number")
    runs = text.filter(["state", "reason", "dataset"]).assign(seed=text["seed"].map(int))
    if "state" in text:
        check("state", text["state"].isin(STATES), f"one of {', '.join(STATES)}")
    if "warnings" in text:
        runs["warnings"] = [
            cell.split(BETWEEN_WARNINGS) if cell else [] for cell in text["warnings"]
        ]

    split = list(text).index("seed")
    options = text.iloc[:, :split].drop(columns=runs.columns, errors="ignore")
    runs["options"] = [
        {name.removeprefix("option_"): parse_value(cell) for name, cell in row.items() if cell}
        for _, row in options.iterrows()
    ]
    for name in text.columns[split:].drop([*runs.columns, "folder"], errors="ignore"):
        numbers = pd.to_numeric(text[name], errors="coerce").astype(float)
        is_valid = np.isfinite(numbers) | text[name].isin(_UNDEFINED)
        check(name, is_valid, "a number such as 0.5, or else stand left of seed as an option")
        runs[metric_column(name)] = numbers
    if runs.columns.difference(RUN_COLUMNS).empty:
        raise InputError(f"{path} has no metrics: they are the columns to the right of seed")
    return runs
