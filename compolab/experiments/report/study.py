"""The DataFrame of results that every table and figure starts from."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd

from compolab.errors import InputError
from compolab.experiments.report import logs
from compolab.experiments.report.cells import (
    NOT_USED,
    as_text,
    describe,
    distinct,
    full_options,
    is_number,
    row_numbers,
)
from compolab.experiments.sweep.grid import check_count, parse_value
from compolab.files.identity import Accepted

MOST_NOTES = 30
MOST_CELLS_NAMED = 6
_REPEATS = "the same options and seed as "


@dataclass(eq=False)
class Study:
    """A set of runs. A cell is the runs that differ only in their seed."""

    source: Path
    game: str
    runs: pd.DataFrame
    """A row for each run: `BLANK_ROW`, its `cell`, and its metrics, which are NaN if unfinished."""
    options: pd.DataFrame
    """A row for each cell, and a column of text for each option that was given."""
    last: int = 1

    def __post_init__(self) -> None:
        self.finished = self.runs[self.runs["state"] == "finished"]
        self.metrics = [name for name in self.runs if name not in logs.NOT_METRICS]
        self.defined = list(self.runs[self.metrics].dropna(axis=1, how="all"))
        self.cells = self.options.loc[:, self.options.nunique() > 1]
        self.swept = list(self.cells)
        self.fixed = dict(self.options.drop(columns=self.swept).iloc[0])
        self.dataset = ", ".join(self.runs["dataset"].unique())

    @cached_property
    def settings(self) -> pd.DataFrame:
        """Like `options`, but also with those that were left at their defaults."""
        first = self.runs[self.runs["config"].map(bool)].drop_duplicates("cell")
        used = [{k: as_text(v) for k, v in c.get("options", {}).items()} for c in first["config"]]
        recorded = pd.DataFrame(used, first["cell"])
        return self.options.join(recorded.drop(columns=list(self.options), errors="ignore"))

    @cached_property
    def notes(self) -> list[str]:
        """Each warning once, with the cells that it is about if it is not about all."""
        warned = self.runs[["cell", "warnings"]].explode("warnings").dropna()
        notes = []
        for text, cells in warned.groupby("warnings", sort=False)["cell"].unique().items():
            names = [describe(self.cells.loc[cell]) for cell in cells[:MOST_CELLS_NAMED]]
            if len(cells) > len(names):
                names.append(f"and {len(cells) - len(names)} more")
            is_general = len(cells) == len(self.cells)
            notes.append(text if is_general else f"With {'; '.join(names)}: {text}")
        if len(notes) > MOST_NOTES:
            notes[MOST_NOTES:] = [f"runs.csv has {len(notes) - MOST_NOTES} more warnings."]
        return notes

    def levels(self, option: str) -> list[str]:
        """The option's values: numbers in rising order, and others in the order given."""
        levels = distinct(self.cells[option])
        return sorted(levels, key=float) if all(map(is_number, levels)) else levels

    def having(self, options: Mapping[str, Any]) -> pd.Index:
        """The cells that have all these options."""
        values = self.settings.reindex(columns=list(options)).to_numpy(object)
        return self.settings.index[(values == list(map(as_text, options.values()))).all(axis=1)]

    def where(self, options: Mapping[str, Any]) -> Self:
        if (cells := self.having(options)).empty:
            raise InputError(f"{self.source} has no runs with {describe(options)}")
        runs = self.runs[self.runs["cell"].isin(cells)]
        return replace(self, runs=runs, options=self.options.loc[cells])

    def with_options(self, rows: pd.DataFrame, names: list[str]) -> pd.DataFrame:
        """`rows` with their `cell` replaced by these options of it, as the first columns."""
        front = self.options.loc[rows["cell"], names].reset_index(drop=True)
        rows = rows.drop(columns="cell").reset_index(drop=True)
        return front.rename(columns={name: f"option_{name}" for name in rows}).join(rows)


def read_study(source: Path, last: int = 1) -> Study:
    """The runs in a folder, or in a file like a report's runs.csv."""
    check_count("last", last)
    if not source.is_file():
        manifest, problem = logs.find_runs(source)
        rows = [logs.read_run(run, last) for run in manifest.runs]
        notes = [f"{problem}."] if problem else []
        return replace(make_study(source, manifest.game, rows, notes, manifest.accepted), last=last)
    if last > 1:
        raise InputError(f"--last needs the runs' logs, and {source} has only final values")
    study = make_study(source, "", logs.read_runs_csv(source))
    if len(seeds := study.runs["seed"][study.runs["reason"].str.startswith(_REPEATS)]):
        raise InputError(
            f"{source} has seed {seeds.iloc[0]} twice with the same options: put a column that"
            " tells those rows apart to the left of seed"
        )
    return study


def make_study(
    source: Path,
    game: str,
    rows: Iterable[logs.Row],
    notes: Iterable[str] = (),
    accepted: Accepted | None = None,
) -> Study:
    """Group runs into cells. `notes` are warnings about all of them."""
    runs = pd.DataFrame([logs.BLANK_ROW | row for row in rows])
    options, shared = full_options(runs, accepted or {})
    runs["cell"] = row_numbers(options)
    runs["warnings"] = [[*notes, *shared, *own] for own in runs["warnings"]]
    runs["dataset"] = _dataset_names(runs, options)

    # A copy of a run's folder, or a run that was trained twice, is not another seed.
    same = runs[runs["state"] == "finished"].groupby(["cell", "seed"])["folder"]
    originals = same.transform("first")[same.cumcount() > 0]
    runs.loc[originals.index, "state"] = "duplicate"
    runs.loc[originals.index, "reason"] = _REPEATS + originals
    about = runs.filter(logs.NOT_METRICS)
    metrics = runs.drop(columns=list(about)).where(runs["state"] == "finished", axis=0)
    return Study(source, game, about.join(metrics), options.groupby(runs["cell"]).first())


def _dataset_names(runs: pd.DataFrame, options: pd.DataFrame) -> pd.Series:
    """Runs that haven't started and stock EGG games record no name, so they get the best known."""
    recorded = runs["dataset"].where(runs["dataset"] != "")
    names = recorded.fillna(recorded.groupby(runs["cell"]).transform("first"))
    if "dataset" in options:
        names = names.fillna(options["dataset"].where(options["dataset"] != NOT_USED))
    known = recorded.dropna().unique()
    return names.fillna("not started" if len(known) > 1 else min(known, default="the game's own"))


def load_results(folder: str | PathLike[str], per: str = "run", last: int = 1) -> pd.DataFrame:
    """The runs of a sweep, of one run's folder, of any folder that holds runs, or of a runs.csv.

    Args:
        per: "run" gives a row for each run with its final metrics, which are NaN unless its
            `state` is "finished". "validation" gives a row for each validation of a finished run.
        last: A run's final value is the mean of its last so many validations.
    """
    if per not in ("run", "validation"):
        raise InputError(f"per must be 'run' or 'validation', not {per!r}")
    study = read_study(Path(folder).expanduser(), last)
    for note in study.notes:
        warnings.warn(note, stacklevel=2)
    runs = study.runs.assign(warnings=study.runs["warnings"].map(logs.BETWEEN_WARNINGS.join))
    values = runs[["state", "reason", *study.metrics]]
    if per == "validation":
        values = all_curves(study.finished, "curves").droplevel("step")
        steps = ["epoch", *values.columns.intersection(["updates"])]
        values = values.reindex(columns=[*steps, *study.metrics])
    rows = runs[["cell", "seed"]].join(values, how="right")
    typed = replace(study, options=study.options.map(parse_value))
    rows = rows.join(runs[["dataset", "folder", "warnings"]])
    return typed.with_options(rows, [*study.swept, *study.fixed])


def all_curves(runs: pd.DataFrame, column: str) -> pd.DataFrame:
    """The runs' "curves" or "transmission" in one DataFrame, indexed by run and step."""
    if frames := dict(runs[column].dropna()):
        return pd.concat(frames, names=["run", "step"])
    return pd.DataFrame(index=pd.MultiIndex.from_tuples([], names=["run", "step"]))
