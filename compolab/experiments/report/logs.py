"""Reading one run's logs into a row of results."""

import math
from collections import defaultdict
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
    return curves.mask(has_ended, curves.ffill(axis=1))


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
    for name in curves.columns.drop(list(_STEPS), errors="ignore"):
        logged = [values[name] for values in steps.values() if name in values]
        tail = logged[-1 if name == "updates_to_target" else -last :]
        final[name] = sum(tail) / len(tail)
    return final | {"curves": curves}


def _numbers(record: Record, prefix: str) -> Record:
    """The numbers in a log line, with nested names joined. Null and infinity become NaN."""
    found = {}
    for key, value in record.items():
        name = prefix + key
        if key in _STEPS:
            found[key] = value
        elif isinstance(value, dict):
            found |= _numbers(value, f"{name}_")
        elif key not in _NOT_METRICS and (value is None or isinstance(value, (int, float))):
            is_defined = value is not None and math.isfinite(value)
            found[metric_column(name)] = float(value) if is_defined else math.nan
    return found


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
