"""A sweep's runs, grouped into cells. Option values are held as text, the way they are shown."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from compolab.errors import InputError
from compolab.experiments.report.results import Result, read_result
from compolab.experiments.sweep.manifest import MANIFEST, Manifest, Run, read_manifest
from compolab.runs import CONFIG, RunFolder

DEFAULT = "default"
UNNAMED_DATA = "the game's own"

Options = dict[str, str]


def as_text(value: Any) -> str:
    """One spelling per value, so that 0 and 0.0 are the same level."""
    if value is None:
        return DEFAULT
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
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
    options: Options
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
    def recorded(self) -> Options:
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
    fixed: Options
    cells: list[Cell]
    last: int = 1

    @property
    def swept(self) -> list[str]:
        return list(self.cells[0].options)

    @cached_property
    def results(self) -> list[Result]:
        return [result for cell in self.cells for result in cell.results]

    @cached_property
    def metrics(self) -> list[str]:
        return distinct(name for result in self.results for name in result.final)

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

    def settings(self, cell: Cell) -> Options:
        return cell.recorded | self.fixed | cell.options

    def having(self, options: Options) -> list[Cell]:
        return [cell for cell in self.cells if options.items() <= self.settings(cell).items()]

    def levels(self, option: str) -> list[str]:
        """Numbers in rising order, anything else in the order asked."""
        levels = distinct(cell.options[option] for cell in self.cells)
        return levels if None in map(as_number, levels) else sorted(levels, key=float)

    def values(self, metric: str) -> np.ndarray:
        return np.concatenate([cell.values(metric) for cell in self.cells])


def read_study(folder: Path, last: int = 1, where: Options | None = None) -> Study:
    """Read a sweep's folder or one run's, keeping the cells that have the options in `where`."""
    manifest = _manifest(folder)
    names = distinct(name for run in manifest.runs for name in run.options)
    groups: dict[tuple[str, ...], list[Result]] = {}
    for run in manifest.runs:
        key = tuple(as_text(run.options.get(name)) for name in names)
        groups.setdefault(key, []).append(read_result(run, last))
    cells = [Cell(dict(zip(names, key, strict=True)), results) for key, results in groups.items()]
    _fill_in_defaults(cells)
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
        Cell({name: cell.options[name] for name in names if name not in fixed}, cell.results)
        for cell in cells
    ]
    return Study(folder, manifest.game, fixed, cells, last)


def _manifest(folder: Path) -> Manifest:
    if (folder / MANIFEST).is_file():
        return read_manifest(folder)
    if not RunFolder(folder).started:
        lacks = f"has no {MANIFEST} or {CONFIG}" if folder.is_dir() else "is not a folder"
        raise InputError(f"{folder} {lacks}: give the --out_dir of a sweep or a run")
    config = RunFolder(folder).config()
    options = {
        name: value for name, value in config.get("options", {}).items() if value is not None
    }
    seed = options.pop("random_seed", 0)
    return Manifest(str(config.get("game")), [Run(folder, options, seed)])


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
