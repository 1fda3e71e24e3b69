"""A folder's runs as a pandas DataFrame."""

import warnings
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from compolab.errors import InputError
from compolab.experiments.report.results import Result
from compolab.experiments.report.study import Study, read_study
from compolab.experiments.sweep.grid import parse_value

_OWN_COLUMNS = ("seed", "state", "reason", "dataset", "folder", "epoch", "updates")


def load_results(folder: str | PathLike[str], per: str = "run", last: int = 1) -> pd.DataFrame:
    """The runs of a sweep, of one run's folder, or of any folder that holds runs.

    Args:
        per: "run" gives a row for each run with its final metrics, which are NaN unless its
            `state` is "finished". "validation" gives a row for each validation of a finished run.
        last: A run's final value is the mean of its last so many validations.
    """
    if per not in ("run", "validation"):
        raise InputError(f"per must be 'run' or 'validation', not {per!r}")
    study = read_study(Path(folder).expanduser(), last)
    for note in (*study.notes, *study.damage):
        warnings.warn(note, stacklevel=2)
    return pd.DataFrame(_rows(study, per))


def _rows(study: Study, per: str) -> Iterator[dict[str, Any]]:
    taken = {*_OWN_COLUMNS, *study.metrics}
    columns = {name: f"metric_{name}" if name in _OWN_COLUMNS else name for name in study.metrics}
    for cell in study.cells:
        options = {
            f"option_{name}" if name in taken else name: parse_value(text)
            for name, text in (cell.options | study.fixed).items()
        }
        for result in cell.results:
            for known, values in _validations(result) if per == "validation" else _final(result):
                metrics = {new: values.get(name, float("nan")) for name, new in columns.items()}
                where = {"dataset": study.dataset_of(cell), "folder": str(result.folder)}
                yield options | {"seed": result.seed} | known | metrics | where


def _final(result: Result) -> list[tuple[dict[str, Any], dict[str, float]]]:
    return [({"state": result.state, "reason": result.reason}, result.final)]


def _validations(result: Result) -> Iterator[tuple[dict[str, Any], dict[str, float]]]:
    for step in sorted(set().union(*result.curves.values())):
        values = {name: curve[step] for name, curve in result.curves.items() if step in curve}
        yield {"epoch": result.epochs.get(step), result.step_name: step}, values
