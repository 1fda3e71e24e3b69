"""A sweep's runs, grouped into cells. Option values are held as text, the way they are shown."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from compolab.errors import InputError
from compolab.experiments.report.finding import find_runs
from compolab.experiments.report.likeness import differing, other_versions, other_visions, used
from compolab.experiments.report.results import Result, read_result
from compolab.files.identity import Accepted
from compolab.files.records import digest

DEFAULT = "default"
MOST_NAMED = 5
UNNAMED_DATA = "the game's own"

Settings = dict[str, str]


def as_text(value: Any) -> str:
    """One spelling per value, so that 0 and 0.0 are the same level."""
    if value is None:
        return DEFAULT
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        if any(isinstance(row, list) for row in value):
            return f"matrix {digest(repr(value).encode())[:6]}"
        return ",".join(map(as_text, value))
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def as_number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in text else None


def describe(options: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {value}" for name, value in options.items())


def distinct(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))


@dataclass(eq=False)
class Cell:
    options: Settings
    """The swept options only."""
    results: list[Result]

    @property
    def label(self) -> str:
        return describe(self.options) or "all runs"

    @cached_property
    def finished(self) -> list[Result]:
        return [result for result in self.results if result.state == "finished"]

    @cached_property
    def states(self) -> Counter[str]:
        return Counter(result.state for result in self.results)

    @cached_property
    def dataset(self) -> str:
        names = (str(r.config["dataset"]) for r in self.results if r.config.get("dataset"))
        return ", ".join(distinct(names))

    @property
    def config(self) -> dict[str, Any]:
        """That of the first run to have started."""
        return next((result.config for result in self.results if result.config), {})

    @cached_property
    def recorded(self) -> Settings:
        """Every option, also those left at their defaults."""
        return {name: as_text(value) for name, value in self.config.get("options", {}).items()}

    def by_seed(self, metric: str) -> dict[int, float]:
        return {result.seed: result.final.get(metric, math.nan) for result in self.finished}

    def values(self, metric: str) -> np.ndarray:
        """(N,): one per finished run, NaN where undefined."""
        return np.array([result.final.get(metric, math.nan) for result in self.finished])


@dataclass(eq=False)
class Study:
    folder: Path
    game: str
    fixed: Settings
    cells: list[Cell]
    last: int = 1
    notes: list[str] = field(default_factory=list)
    """What a reader must know about how the runs were found and grouped."""

    @property
    def swept(self) -> list[str]:
        return list(self.cells[0].options)

    @cached_property
    def results(self) -> list[Result]:
        return [result for cell in self.cells for result in cell.results]

    @cached_property
    def metrics(self) -> list[str]:
        return distinct(name for result in self.results for name in result.final)

    @property
    def damage(self) -> list[str]:
        """A sentence for each of the first few runs that have a damaged file."""
        reasons = [result.reason for result in self.results if " is damaged: " in result.reason]
        return [f"{reason}." for reason in reasons[:MOST_NAMED]]

    @cached_property
    def headline(self) -> list[str]:
        """The metrics that the game leads with. The first is its accuracy."""
        return distinct(name for r in self.results for name in r.config.get("headline", ()))

    @cached_property
    def dataset(self) -> str:
        return ", ".join(distinct(map(self.dataset_of, self.cells)))

    def dataset_of(self, cell: Cell) -> str:
        """For a cell that hasn't started, or a stock EGG game, the best that is known."""
        asked = (self.fixed | cell.options).get("dataset")
        return cell.dataset or asked or self._only_dataset

    @cached_property
    def _only_dataset(self) -> str:
        names = {cell.dataset for cell in self.cells} - {""}
        return "not started" if len(names) > 1 else min(names, default=UNNAMED_DATA)

    def settings(self, cell: Cell) -> Settings:
        return cell.recorded | self.fixed | cell.options

    def having(self, options: Settings) -> list[Cell]:
        return [cell for cell in self.cells if options.items() <= self.settings(cell).items()]

    def levels(self, option: str) -> list[str]:
        """Numbers in rising order, anything else in the order asked."""
        levels = distinct(cell.options[option] for cell in self.cells)
        return levels if None in map(as_number, levels) else sorted(levels, key=float)

    def values(self, metric: str) -> np.ndarray:
        return np.concatenate([cell.values(metric) for cell in self.cells])


def read_study(folder: Path, last: int = 1, where: Settings | None = None) -> Study:
    """Read a folder of runs, keeping the cells that have the options in `where`."""
    if not isinstance(last, int) or last < 1:
        raise InputError(f"--last must be at least 1, not {last}")
    manifest, warning = find_runs(folder)
    names = distinct(name for run in manifest.runs for name in run.options)
    groups: dict[tuple[str, ...], list[Result]] = {}
    for run in manifest.runs:
        result = read_result(run, last)
        # Format 1 sweeps left out an option that was false, so such a run had its default.
        resolved = result.config.get("options", {})
        options = {k: resolved.get(k, v) if v is False else v for k, v in run.options.items()}
        groups.setdefault(tuple(as_text(options.get(name)) for name in names), []).append(result)
    cells = [Cell(dict(zip(names, key, strict=True)), results) for key, results in groups.items()]
    _fill_in_defaults(cells)
    cells, apart = _separate_unlike(cells, manifest.accepted)
    cells = [cell for cell in cells if (where or {}).items() <= cell.options.items()]
    if not cells:
        having = f" with {describe(where)}" if where else ""
        raise InputError(f"{folder} has no runs{having}")
    fixed = {
        name: value
        for name, value in cells[0].options.items()
        if all(cell.options[name] == value for cell in cells)
    }
    cells = [
        Cell({k: v for k, v in cell.options.items() if k not in fixed}, _once_each(cell.results))
        for cell in cells
    ]
    notes = [f"{warning}."] if warning else []
    if apart := [name for name in apart if name not in fixed]:
        notes.append(f"Runs that were asked for alike differ in {', '.join(apart)}, and are apart.")
    if edited := list(manifest.accepted):
        notes.append(f"Runs are pooled across accepted changes of {' and '.join(edited)}.")
    finished = [result for cell in cells for result in cell.finished]
    if versions := other_versions(finished):
        notes.append(f"The runs used several versions: {'; '.join(versions)}.")
    if visions := other_visions(finished):
        notes.append(
            "Runs that should share one pretrained vision have several, as happens when each "
            f"machine pretrains its own: {'; '.join(visions)}."
        )
    return Study(folder, manifest.game, fixed, cells, last, notes)


def _fill_in_defaults(cells: list[Cell]) -> None:
    """Cells from before an option joined the sweep ran with its default, which they recorded."""
    for cell in list(cells):
        filled = {
            name: cell.recorded.get(name, value) if value == DEFAULT else value
            for name, value in cell.options.items()
        }
        if filled == cell.options:
            continue
        twin = next((other for other in cells if other.options == filled), None)
        if twin is None:
            cell.options = filled
        elif {r.seed for r in cell.results}.isdisjoint(r.seed for r in twin.results):
            twin.results += cell.results  # A seed in both would count one run twice.
            cells.remove(cell)


def _separate_unlike(cells: list[Cell], accepted: Accepted) -> tuple[list[Cell], list[str]]:
    """Whatever differs among a cell's finished runs becomes an option. Also returns its names."""
    records = {r: used(r, accepted) for cell in cells for r in cell.finished}
    names = distinct(
        name
        for cell in cells
        for name in differing(cell.finished, [records[result] for result in cell.finished])
    )
    separated = []
    for cell in cells:
        groups: dict[tuple[str, ...], list[Result]] = {}
        # A run with no result yet is counted with the newest that has one.
        newest = records[cell.finished[-1]] if cell.finished else {}
        for result in cell.results:
            record = records.get(result, newest)
            key = tuple(as_text(record.get(name, cell.options.get(name))) for name in names)
            groups.setdefault(key, []).append(result)
        for key, results in groups.items():
            separated.append(Cell(cell.options | dict(zip(names, key, strict=True)), results))
    return separated, names


def _once_each(results: list[Result]) -> list[Result]:
    """A copy of a run's folder, or a run made twice, is no new seed."""
    first: dict[int, Result] = {}
    for result in results:
        if result.state == "finished" and first.setdefault(result.seed, result) is not result:
            result.state, result.reason = "failed", f"it repeats {first[result.seed].folder}"
            result.final, result.curves, result.transmission = {}, {}, {}
    return results
