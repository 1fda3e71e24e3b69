"""What one run's folder says: how it ended, its curves and its final values."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from compolab.errors import InputError
from compolab.experiments.sweep.manifest import SweepRun
from compolab.files.runs import TRANSMISSION, RunFolder

# Logged beside the metrics, but saying where in training a line stands.
BOOKKEEPING = frozenset({"mode", "epoch", "updates", "noise", "receiver"})
_NUMBERS = (float, int)

Curve = dict[float, float]
"""A metric's value at each step, in the order logged."""


@dataclass(eq=False)
class Result:
    folder: Path
    seed: int
    asked: dict[str, Any]
    """The options that the sweep gave it."""
    state: str = "unfinished"
    reason: str = ""
    config: dict[str, Any] = field(default_factory=dict)
    step_name: str = "epoch"
    length: float = math.nan
    """The last step logged."""
    epochs: dict[float, float] = field(default_factory=dict)
    """The epoch of each step, if the steps are updates."""
    curves: dict[str, Curve] = field(default_factory=dict)
    transmission: dict[str, Curve] = field(default_factory=dict)
    """The mean curves of the new receivers."""
    final: dict[str, float] = field(default_factory=dict)
    """Empty unless the run finished."""


def read_result(run: SweepRun, last: int = 1) -> Result:
    """A run's final values are the means of its `last` validations."""
    folder, result = RunFolder(run.folder), Result(run.folder, run.seed, run.options)
    try:
        status = folder.status()
        if folder.started or status["state"] == "finished":
            result.config = folder.config()
        if status.get("state") == "finished" and not run.has_ended():
            result.reason = f"not yet extended from epoch {status.get('epoch')}"
        elif status.get("state") == "finished":
            _read_metrics(folder, result, last)
            _read_transmission(folder, result)
            result.state = "finished"
        elif status.get("state") == "failed":
            result.state, result.reason = "failed", str(status.get("reason", ""))
        else:
            result.reason = "stopped or still running" if folder.started else "not started"
    except InputError as error:  # One bad file must not hide the other runs.
        return Result(run.folder, run.seed, run.options, "failed", str(error), result.config)
    return result


def mean_curve(curves: list[Curve]) -> Curve:
    steps, values = aligned(curves)
    return dict(zip(steps.tolist(), values.mean(axis=0).tolist(), strict=True))


def aligned(curves: list[Curve]) -> tuple[np.ndarray, np.ndarray]:
    """(T,) steps and (N, T) values. A curve that stops early keeps its last value.

    Dropping it would leave a mean over the slow learners alone.
    """
    steps = sorted(set().union(*curves))
    if all(list(curve) == steps for curve in curves):
        return np.array(steps), np.array([list(curve.values()) for curve in curves])
    rows = []
    for curve in curves:
        end = max(curve)
        rows.append([curve.get(min(step, end), math.nan) for step in steps])
    return np.array(steps), np.array(rows)


def _read_metrics(folder: RunFolder, result: Result, last: int) -> None:
    lines = folder.results()
    if all("updates" in line for line in lines):
        result.step_name = "updates"
        result.epochs = {line["updates"]: line.get("epoch", math.nan) for line in lines}
    result.curves = _curves(lines, result.step_name)
    result.length = max((max(curve) for curve in result.curves.values()), default=math.nan)
    for name, curve in result.curves.items():
        tail = list(curve.values())[-1 if name == "updates_to_target" else -last :]
        result.final[name] = sum(tail) / len(tail)


def _read_transmission(folder: RunFolder, result: Result) -> None:
    by_receiver = defaultdict(list)
    for line in folder.lines(TRANSMISSION):
        by_receiver[str(line.get("receiver"))].append(line)
    receivers = [_curves(lines, "updates") for lines in by_receiver.values()]
    for name in ("acc", "acc_attr", "updates_to_target"):
        curves = [receiver[name] for receiver in receivers if name in receiver]
        if not curves:
            continue
        mean = mean_curve(curves)
        if name == "updates_to_target":
            result.final["transmission_updates"] = mean[max(mean)]
        else:
            result.transmission[name] = mean
            result.final[f"transmission_mean_{name}"] = sum(mean.values()) / len(mean)


def _curves(lines: list[dict[str, Any]], step_name: str) -> dict[str, Curve]:
    """Stock EGG games log several lines an epoch. Modes other than test prefix their names."""
    curves: dict[str, Curve] = defaultdict(dict)

    def add(record: dict[str, Any], prefix: str, step: float) -> None:
        for key, value in record.items():
            if key in BOOKKEEPING:
                continue
            if isinstance(value, _NUMBERS):
                curves[prefix + key][step] = float(value) if math.isfinite(value) else math.nan
            elif value is None:
                curves[prefix + key][step] = math.nan
            elif isinstance(value, dict):
                add(value, f"{prefix}{key}_", step)

    step = 0.0
    for line in lines:
        if isinstance(line.get(step_name), _NUMBERS):
            step = line[step_name]
        mode = line.get("mode", "test")
        add(line, "" if mode == "test" else f"{mode}_", step)
    return dict(curves)
