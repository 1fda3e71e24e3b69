"""The DataFrame of results that every table and figure starts from."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Self

import pandas as pd

from compolab.errors import InputError
from compolab.experiments.report.cells import cell_numbers, full_options
from compolab.experiments.report.csv_files import BETWEEN_WARNINGS, read_runs_csv
from compolab.experiments.report.folders import find_runs
from compolab.experiments.report.logs import RUN_COLUMNS, read_run
from compolab.experiments.report.settings import (
    NOT_USED,
    Settings,
    as_settings,
    describe,
    distinct,
    is_number,
)
from compolab.experiments.report.settings import as_text as as_text
from compolab.experiments.sweep.grid import parse_value
from compolab.files.identity import Accepted

MOST_NOTES = 30
MOST_CELLS_NAMED = 6


@dataclass(frozen=True, eq=False)
class Study:
    """A set of runs. A cell is the runs that differ only in their seed."""

    source: Path
    game: str
    runs: pd.DataFrame
    """A row for each run, with a column for each metric, which is NaN unless the run finished.

    The other columns are `RUN_COLUMNS`. `options` holds the run's `Settings`, `config` its
    config.json, and `curves` and `transmission` each a DataFrame with a row for each step.
    """
    last: int = 1

    @cached_property
    def finished(self) -> pd.DataFrame:
        return self.runs[self.runs["state"] == "finished"]

    @cached_property
    def metrics(self) -> list[str]:
        return [name for name in self.runs if name not in RUN_COLUMNS]

    @cached_property
    def defined(self) -> list[str]:
        """The metrics that have a value in some run."""
        return list(self.runs[self.metrics].dropna(axis=1, how="all"))

    @cached_property
    def _options(self) -> pd.DataFrame:
        first = self.runs.drop_duplicates("cell")
        return pd.DataFrame(list(first["options"]), index=first["cell"])

    @cached_property
    def cells(self) -> pd.DataFrame:
        """A row for each cell, and a column for each option that was varied."""
        return self._options.loc[:, self._options.nunique() > 1]

    @cached_property
    def fixed(self) -> Settings:
        """The options that were given, with one value for all runs."""
        return dict(self._options.drop(columns=self.swept).iloc[0])

    @cached_property
    def settings(self) -> pd.DataFrame:
        """Like `cells`, but with every option, also those left at their defaults."""
        configs = self.runs.loc[self.runs["config"].map(bool), ["cell", "config"]]
        first = configs.drop_duplicates("cell").set_index("cell")["config"]
        recorded = pd.DataFrame([as_settings(c.get("options")) for c in first], index=first.index)
        return self._options.join(recorded.drop(columns=self._options.columns, errors="ignore"))

    @property
    def swept(self) -> list[str]:
        return list(self.cells)

    @cached_property
    def dataset(self) -> str:
        return ", ".join(self.runs["dataset"].unique())

    @cached_property
    def notes(self) -> list[str]:
        """Each warning once, with the cells that it is about if it is not about all."""
        warned = self.runs[["cell", "warnings"]].explode("warnings").dropna()
        notes = []
        for text, cells in warned.groupby("warnings", sort=False)["cell"].unique().items():
            if len(cells) == len(self.cells):
                notes.append(text)
                continue
            names = [describe(self.cells.loc[cell]) for cell in cells[:MOST_CELLS_NAMED]]
            more = f"; and {len(cells) - len(names)} more" if len(cells) > len(names) else ""
            notes.append(f"With {'; '.join(names)}{more}: {text}")
        if len(notes) > MOST_NOTES:
            notes[MOST_NOTES:] = [f"runs.csv has {len(notes) - MOST_NOTES} more warnings."]
        return notes

    def levels(self, option: str) -> list[str]:
        """The option's values: numbers in rising order, and others in the order given."""
        levels = distinct(self.cells[option])
        return sorted(levels, key=float) if all(map(is_number, levels)) else levels

    def having(self, options: Mapping[str, str]) -> pd.Index:
        """The cells that have all these options."""
        values = self.settings.reindex(columns=list(options))
        return values.index[(values == list(options.values())).all(axis=1)]

    def where(self, options: Settings) -> Self:
        if (cells := self.having(options)).empty:
            raise InputError(f"{self.source} has no runs with {describe(options)}")
        return replace(self, runs=self.runs[self.runs["cell"].isin(cells)])

    def with_options(self, rows: pd.DataFrame, options: list[str]) -> pd.DataFrame:
        """`rows` for users: with the options of each row's `cell` in front, in place of it."""
        front = self._options.loc[rows["cell"], options].set_axis(rows.index)
        rows = rows.drop(columns="cell")
        return front.rename(columns=lambda name: f"option_{name}" if name in rows else name).join(
            rows
        )


def read_study(source: Path, last: int = 1) -> Study:
    """The runs in a folder, or in a file like a report's runs.csv."""
    if not isinstance(last, int) or last < 1:
        raise InputError(f"--last must be at least 1, not {last}")
    if source.is_file():
        if last > 1:
            raise InputError(f"--last needs the runs' logs, and {source} has only final values")
        study = make_study(source, "", read_runs_csv(source))
        if len(repeated := study.runs[study.runs["reason"].str.startswith(_REPEATS)]):
            raise InputError(
                f"{source} has seed {repeated['seed'].iloc[0]} twice with the same options: put a"
                " column that tells those rows apart to the left of seed"
            )
        return study
    manifest, problem = find_runs(source)
    runs = pd.DataFrame([read_run(run, last) for run in manifest.runs])
    notes = [f"{problem}."] if problem else []
    return replace(make_study(source, manifest.game, runs, manifest.accepted, notes), last=last)


_REPEATS = "the same options and seed as "


def make_study(
    source: Path,
    game: str,
    runs: pd.DataFrame,
    accepted: Accepted | None = None,
    notes: list[str] | None = None,
) -> Study:
    """Group rows into cells. Each row needs its `options` and `seed`, and may have the rest."""
    runs = runs.reindex(columns=distinct([*RUN_COLUMNS, *runs])).astype({"dataset": object})
    for name, absent in {"state": "finished", "reason": "", "folder": ""}.items():
        runs[name] = runs[name].astype(object).fillna(absent)
    runs["config"] = [config if isinstance(config, dict) else {} for config in runs["config"]]

    options, shared = full_options(runs, accepted or {})
    runs["options"] = [dict(zip(options, row, strict=True)) for row in options.to_numpy()]
    runs["cell"] = cell_numbers(options)
    runs["warnings"] = [
        [*(notes or []), *shared, *(own if isinstance(own, list) else [])]
        for own in runs["warnings"]
    ]
    runs["dataset"] = _dataset_names(runs, options)

    # A copy of a run's folder, or a run that was trained twice, is not another seed.
    same = runs[runs["state"] == "finished"].groupby(["cell", "seed"])["folder"]
    originals = same.transform("first")[same.cumcount() > 0]
    runs.loc[originals.index, "state"] = "duplicate"
    runs.loc[originals.index, "reason"] = _REPEATS + originals
    metrics = runs.drop(columns=list(RUN_COLUMNS)).where(runs["state"] == "finished", axis=0)
    return Study(source, game, runs[list(RUN_COLUMNS)].join(metrics))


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
    runs = study.runs.assign(warnings=study.runs["warnings"].map(BETWEEN_WARNINGS.join))
    if per == "run":
        values = runs[["state", "reason", *study.metrics]]
    else:
        values = all_curves(study.finished, "curves").droplevel("step")
        steps = ["epoch", *values.columns.intersection(["updates"])]
        values = values.reindex(columns=[*steps, *study.metrics])
    rows = runs[["cell", "seed"]].join(values, how="right")
    rows = rows.join(runs[["dataset", "folder", "warnings"]]).reset_index(drop=True)
    options = [*study.swept, *study.fixed]
    results = study.with_options(rows, options)
    for name in results.columns[: len(options)]:
        results[name] = results[name].map({text: parse_value(text) for text in set(results[name])})
    return results


def all_curves(runs: pd.DataFrame, column: str) -> pd.DataFrame:
    """The runs' "curves" or "transmission" in one DataFrame, indexed by run and step."""
    if frames := dict(runs[column].dropna()):
        return pd.concat(frames, names=["run", "step"])
    return pd.DataFrame(index=pd.MultiIndex.from_tuples([], names=["run", "step"]))
