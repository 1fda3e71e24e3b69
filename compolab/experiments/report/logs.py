"""Reading runs into rows of results: from their folders, or from a report's runs.csv."""

import math
import os
import re
from collections import defaultdict
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from compolab.errors import InputError
from compolab.experiments.sweep.grid import parse_value
from compolab.experiments.sweep.manifest import MANIFEST, Manifest, stored_manifest
from compolab.experiments.sweep.run import SweepRun
from compolab.files.identity import INCIDENTAL
from compolab.files.runs import CONFIG, METRICS, STATUS, TRANSMISSION, RunFolder
from compolab.language import unescape
from compolab.tables import read_table

Row = dict[str, Any]

BLANK_ROW: Row = {
    **{"options": {}, "seed": 0, "state": "finished", "reason": "", "dataset": None},
    **{"folder": "", "warnings": [], "config": {}, "curves": None, "transmission": None},
}
"""A run's row has these and its metrics. `curves` and `transmission` are DataFrames by step."""
STEPS = ("epoch", "updates")
NOT_METRICS = (*BLANK_ROW, *STEPS, "cell", "level", "series")
STATES = ("finished", "failed", "unfinished", "duplicate")
BETWEEN_WARNINGS = " | "
MOST_FOLDERS = 200_000


def find_runs(folder: Path) -> tuple[Manifest, str]:
    """The runs with the options that they were given, and a warning if sweep.json is damaged."""
    if not folder.is_dir():
        raise InputError(f"{folder} does not exist: give the --out_dir of a sweep or a run")
    manifest, warning = stored_manifest(folder)
    if manifest:
        return manifest, warning
    if RunFolder(folder).started:
        config = RunFolder(folder).config()
        options = {k: v for k, v in config.get("options", {}).items() if v is not None}
        run = SweepRun(folder, options, options.pop("random_seed", 0))
        return Manifest(str(config.get("game")), [run]), ""
    if not (configs := _configs_below(folder)):
        why = warning or f"{folder} has no {MANIFEST}, and no run's {CONFIG} in or below it"
        raise InputError(f"{why}: give the --out_dir of a sweep, or a folder of runs")
    games = dict.fromkeys(str(config["game"]) for config in configs.values() if "game" in config)
    runs = []
    for path, config in configs.items():
        used: Row = config.get("options", {})
        given = config.get("given", used)
        options = {"game": config.get("game")} if len(games) > 1 else {}
        options |= {k: used.get(k) for k in given if k not in INCIDENTAL}
        runs.append(SweepRun(path, options, used.get("random_seed") or 0))
    warning = warning and f"{warning}. Only the runs that started are reported"
    return Manifest(", ".join(games), runs), warning


def _configs_below(folder: Path) -> dict[Path, Row]:
    found: dict[Path, Row] = {}
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        is_run = CONFIG in files and (STATUS in files or METRICS in files)
        if is_run and real not in seen:
            found[Path(parent)] = {}
            with suppress(InputError):  # `read_run` reports the damage.
                found[Path(parent)] = RunFolder(Path(parent)).config()
        folders[:] = [] if is_run or real in seen else sorted(f for f in folders if f[0] != ".")
        seen.add(real)
        if len(seen) > MOST_FOLDERS:
            raise InputError(f"{folder} has over {MOST_FOLDERS:,} folders: give one of them")
    return found


def read_run(run: SweepRun, last: int = 1) -> Row:
    """Each metric is the mean of the run's `last` validations."""
    folder = run.on_disk
    row = {"options": run.options, "seed": run.seed, "folder": str(run.folder)}
    try:
        status = folder.status()
        if folder.started or status["state"] == "finished":
            row["config"] = config = folder.config()
            row |= {"dataset": config.get("dataset"), "warnings": config.get("warnings", [])}
        if status["state"] == "failed":
            return row | {"state": "failed", "reason": str(status.get("reason", ""))}
        if status["state"] == "unfinished":
            reason = "stopped or still running" if folder.started else "not started"
        elif not run.has_ended():
            reason = f"not yet extended from epoch {status.get('epoch')}"
        else:
            return row | _training(folder, last) | _transmission(folder)
        return row | {"state": "unfinished", "reason": reason}
    except InputError as error:  # One bad file must not hide the other runs.
        return row | {"state": "failed", "reason": str(error), "warnings": [f"{error}."]}


def _training(folder: RunFolder, last: int) -> Row:
    lines = folder.results()
    step_name = "updates" if all("updates" in line for line in lines) else "epoch"
    # Stock EGG games log several lines an epoch, and some lines name no epoch.
    steps: dict[float, Row] = defaultdict(dict)
    step = 0
    for line in lines:
        step = line[step_name] if isinstance(line.get(step_name), int | float) else step
        mode = line.get("mode", "test")
        steps[step] |= _numbers(line, "" if mode == "test" else f"{mode}_")
    row = {"curves": pd.DataFrame(list(steps.values()), index=list(steps))}
    for name in row["curves"].columns.difference(STEPS, sort=False):
        logged = (values[name] for values in reversed(steps.values()) if name in values)
        tail = list(islice(logged, 1 if name == "updates_to_target" else last))
        row[name] = sum(tail) / len(tail)
    return row


def _numbers(line: Row, prefix: str) -> Row:
    """The numbers in a log line, with nested names joined. Null and infinity become NaN."""
    found: Row = {}
    for key, value in line.items():
        if isinstance(value, dict):
            found |= _numbers(value, f"{prefix}{key}_")
        elif (name := _column(prefix, key)) and (value is None or isinstance(value, (float, int))):
            found[name] = value if value is not None and math.isfinite(value) else math.nan
    return found


@cache  # A large report asks millions of times.
def _column(prefix: str, key: str) -> str:
    """Empty for a key that is no result. Senders of different runs can't be averaged."""
    if re.fullmatch(r"mode|noise|receiver|topsim_sender_\d+", key):
        return ""
    return key if key in STEPS else _metric_name(prefix + key)


def _metric_name(name: str) -> str:
    return f"metric_{name}" if name in NOT_METRICS else name


def _transmission(folder: RunFolder) -> Row:
    """The mean curves of the run's new receivers, and the metrics that sum them up."""
    if not (lines := folder.lines(TRANSMISSION)):
        return {}
    log = pd.DataFrame(lines).drop_duplicates(["receiver", "updates"], keep="last")
    by_step = log.filter(["receiver", "updates", "acc", "acc_attr"]).astype(float)
    # A receiver that stopped early keeps its last value.
    by_step = by_step.pivot(index="updates", columns="receiver").ffill()
    curves = by_step.stack(future_stack=True).groupby("updates").mean()
    row = {"transmission": curves, **curves.mean().add_prefix("transmission_mean_")}
    if "updates_to_target" in log:
        needed = log.drop_duplicates("receiver", keep="last")["updates_to_target"]
        row["transmission_updates"] = needed.astype(float).mean(skipna=False)
    return row


def read_runs_csv(path: Path) -> list[Row]:
    """Options stand left of the column `seed`, and metrics right of it."""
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
        runs["warnings"] = [each.split(BETWEEN_WARNINGS) if each else [] for each in text.warnings]
    options = text.loc[:, :"seed"].drop(columns=runs.columns, errors="ignore")
    metrics = text.loc[:, "seed":].drop(columns=[*runs.columns, "folder"], errors="ignore")
    if metrics.columns.empty:
        raise InputError(f"{path} has no metrics: they are the columns to the right of seed")
    runs["options"] = [
        {name.removeprefix("option_"): parse_value(each) for name, each in row.items() if each}
        for _, row in options.iterrows()
    ]
    for name, column in metrics.items():
        runs[_metric_name(name)] = numbers = pd.to_numeric(column, errors="coerce").astype(float)
        is_valid = np.isfinite(numbers) | column.isin(["", "NA", "NaN", "nan"])
        check(name, is_valid, "a number such as 0.5, or else stand left of seed as an option")
    return runs.to_dict("records")
