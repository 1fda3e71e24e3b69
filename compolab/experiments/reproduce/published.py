"""The papers' numbers. reference/SOURCES.md says where each comes from."""

import csv
import math
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from compolab.experiments.report.settings import Settings, as_text, is_number

_NOISE_METRICS = {
    "topo": "topsim",
    "conf": "conflict_count",
    "cont": "context_independence",
    "pos": "posdis",
    "acc": "acc",
}
_FLAGS = {"listener": "receiver", "warmup": "noise_warmup"}


@dataclass(frozen=True)
class Published:
    options: Settings
    metric: str
    value: float
    low: float = math.nan
    high: float = math.nan


def noise_table(number: int) -> list[Published]:
    return [
        Published(
            _options({row["axis"]: row["value"]}),
            _NOISE_METRICS[row["metric"]],
            *(float(row[name]) for name in ("mean", "ci_low", "ci_high")),
        )
        for row in _rows("noise_tables.csv")
        if row["table"] == str(number)
    ]


def workshop_figure(topsim_key: str) -> list[Published]:
    return [
        Published(_options({"noise": row["noise"]}), key, float(row[column]))
        for column, key in (("topsim", topsim_key), ("conflict_count", "conflict_count"))
        for row in _rows("workshop_figure2.csv")
    ]


def pressure_table(number: int) -> list[Published]:
    """Tables 2 to 6. Their accuracy is per attribute: failed runs score 0.025 with 50 values."""
    found = []
    for row in _rows("pressure_table4.csv" if number == 4 else "pressure_small_tables.csv"):
        if row.get("table", "4") == str(number):
            mean, spread = float(row["test_acc"]), float(row["spread"] or math.nan)
            options = _options(row, "table", "test_acc", "spread")
            found.append(Published(options, "acc_attr", mean, mean - spread, mean + spread))
    return found


def pressure_correlations() -> list[Published]:
    """Table 1. Among its options, `train_acc` is the threshold that runs must reach."""
    return [
        Published(_options(row, "rho", "p"), "ρ", float(row["rho"]))
        for row in _rows("pressure_table1.csv")
    ]


def _options(row: dict[str, str], *others: str) -> Settings:
    return {
        _FLAGS.get(name, name): as_text(float(text)) if is_number(text) else text
        for name, text in row.items()
        if text and name not in others
    }


@cache
def _rows(name: str) -> list[dict[str, str]]:
    text = (files(__package__) / "reference" / name).read_text(encoding="utf-8")
    return list(csv.DictReader(text.splitlines()))
