"""Reading one run's logs into a row of results."""

import math
import re
from collections import defaultdict
from functools import cache
from itertools import islice
from typing import Any

import pandas as pd

from compolab.errors import InputError
from compolab.experiments.sweep.run import SweepRun
from compolab.files.runs import TRANSMISSION, RunFolder

RUN_COLUMNS = (
    *("options", "seed", "state", "reason", "dataset", "folder", "warnings", "config"),
    *("curves", "transmission", "cell", "level", "series", "epoch", "updates"),
)
"""The columns that are not metrics. A metric with one of these names gets the prefix `metric_`."""
STATES = ("finished", "failed", "unfinished", "duplicate")

_NOT_METRICS = ("mode", "noise", "receiver")
_STEPS = ("epoch", "updates")
_ONE_SENDER = re.compile(r"topsim_sender_\d+")  # Senders of different runs have nothing in common.
_NUMBER_OR_NULL = (float, int, type(None))

Record = dict[str, Any]


def read_run(run: SweepRun, last: int = 1) -> Record:
    """A row of `Study.runs`. Each metric is the mean of the run's `last` validations."""
    folder = run.on_disk
    row = {"options": run.options, "seed": run.seed, "folder": str(run.folder), "config": {}}
    try:
        status = folder.status()
        if folder.started or status["state"] == "finished":
            row["config"] = config = folder.config()
            row |= {"dataset": config.get("dataset"), "warnings": config.get("warnings", [])}
        if status["state"] == "failed":
            return row | {"state": "failed", "reason": str(status.get("reason", ""))}
        if status["state"] == "unfinished":
            reason = "stopped or still running" if folder.started else "not started"
            return row | {"state": "unfinished", "reason": reason}
        if not run.has_ended():
            reason = f"not yet extended from epoch {status.get('epoch')}"
            return row | {"state": "unfinished", "reason": reason}
        return row | {"state": "finished"} | _training(folder, last) | _transmission(folder)
    except InputError as error:  # One bad file must not hide the other runs.
        return row | {"state": "failed", "reason": str(error), "warnings": [f"{error}."]}


def hold_last_values(curves: pd.DataFrame, last_steps: pd.Series) -> pd.DataFrame:
    """Extend each of N (N, steps) curves past its last step, with the value that it ended on.

    Without this, a mean over curves that stop early would end as the mean of the slow learners.
    """
    has_ended = curves.columns.to_numpy() > last_steps[curves.index].to_numpy()[:, None]
    return curves.mask(has_ended, curves.ffill(axis=1)) if has_ended.any() else curves


def _training(folder: RunFolder, last: int) -> Record:
    lines = folder.results()
    step_name = "updates" if all("updates" in line for line in lines) else "epoch"
    # Stock EGG games log several lines an epoch, and some lines name no epoch.
    steps: dict[float, Record] = defaultdict(dict)
    step = 0
    for line in lines:
        step = line[step_name] if isinstance(line.get(step_name), int | float) else step
        mode = line.get("mode", "test")
        steps[step] |= _numbers(line, "" if mode == "test" else f"{mode}_")
    curves = pd.DataFrame(list(steps.values()), index=list(steps))
    final = {}
    for name in (name for name in curves if name not in _STEPS):
        logged = (values[name] for values in reversed(steps.values()) if name in values)
        tail = list(islice(logged, 1 if name == "updates_to_target" else last))
        final[name] = sum(tail) / len(tail)
    return final | {"curves": curves}


def _numbers(record: Record, prefix: str) -> Record:
    """The numbers in a log line, with nested names joined. Null and infinity become NaN."""
    found: Record = {}
    for key, value in record.items():
        if isinstance(value, dict):
            found |= _numbers(value, f"{prefix}{key}_")
        elif (name := _column(prefix, key)) and isinstance(value, _NUMBER_OR_NULL):
            found[name] = value if value is not None and math.isfinite(value) else math.nan
    return found


@cache  # A large report asks millions of times.
def _column(prefix: str, key: str) -> str:
    """Empty for a key that is not kept."""
    if _ONE_SENDER.fullmatch(key):
        return ""
    return key if key in _STEPS else "" if key in _NOT_METRICS else metric_column(prefix + key)


def metric_column(name: str) -> str:
    return f"metric_{name}" if name in RUN_COLUMNS else name


def _transmission(folder: RunFolder) -> Record:
    """The mean curves of the run's new receivers, and the metrics that sum them up."""
    if not (lines := folder.lines(TRANSMISSION)):
        return {}
    log = pd.DataFrame(lines).drop_duplicates(["receiver", "updates"], keep="last")
    last_steps = log.groupby("receiver")["updates"].max()
    means = {}
    for name in log.columns.intersection(["acc", "acc_attr", "updates_to_target"]):
        curves = log.pivot(index="receiver", columns="updates", values=name).astype(float)
        means[name] = hold_last_values(curves, last_steps).mean(skipna=False)
    final = {}
    if "updates_to_target" in means:
        final["transmission_updates"] = means.pop("updates_to_target").iloc[-1]
    averages = {
        f"transmission_mean_{name}": each.mean(skipna=False) for name, each in means.items()
    }
    return averages | final | {"transmission": pd.DataFrame(means)}
