"""How a study is shown: the x axis, the leading metrics and the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from compolab.errors import InputError
from compolab.experiments.report.study import Cell, Options, Study, as_number, describe
from compolab.experiments.statistics import Estimate, mean_interval, mean_of_best, paired_difference

TREATMENTS = ("noise", "ct")
LEADING = 5
# Each paper's own metrics.
NOISE_METRICS = ("topsim", "conflict_count", "context_independence", "posdis", "acc")
PRESSURE_METRICS = ("acc_attr", "train_acc_attr", "topsim", "topo_pearson", "posdis")


@dataclass(eq=False)
class Series:
    """The cells that differ only along the x axis, by level."""

    options: Options
    cells: dict[str, Cell]

    @property
    def label(self) -> str:
        return describe(self.options)


@dataclass(eq=False)
class View:
    study: Study
    x: str
    """Empty if nothing was swept."""
    metrics: list[str]
    accuracy: str
    compositionality: str
    baseline: Options
    """A cell's baseline has these values, and the cell's own for the other options."""
    best_three: bool

    @cached_property
    def levels(self) -> list[str]:
        return self.study.levels(self.x) if self.x else [""]

    @cached_property
    def series(self) -> list[Series]:
        found: dict[tuple[str, ...], Series] = {}
        for cell in self.study.cells:
            others = {name: value for name, value in cell.options.items() if name != self.x}
            series = found.setdefault(tuple(others.values()), Series(others, {}))
            series.cells[cell.options.get(self.x, "")] = cell
        for series in found.values():
            series.cells = {at: series.cells[at] for at in self.levels if at in series.cells}
        return list(found.values())

    @cached_property
    def cells(self) -> list[Cell]:
        return [cell for series in self.series for cell in series.cells.values()]

    @property
    def other_metrics(self) -> list[str]:
        return [name for name in self.study.metrics if name not in self.metrics]

    @cached_property
    def _by_options(self) -> dict[tuple[str, ...], Cell]:
        return {tuple(cell.options.values()): cell for cell in self.cells}

    def baseline_of(self, cell: Cell) -> Cell | None:
        return self._by_options.get(tuple((cell.options | self.baseline).values()))

    def defined(self, metric: str) -> bool:
        return not np.isnan(self.study.values(metric)).all()

    def mean(self, cell: Cell, metric: str) -> Estimate:
        return mean_interval(cell.values(metric))

    def difference(self, cell: Cell, metric: str) -> Estimate:
        baseline = self.baseline_of(cell)
        if baseline is None or baseline is cell:
            return Estimate(np.nan)
        return paired_difference(cell.by_seed(metric), baseline.by_seed(metric))

    def mean_of_best(self, cell: Cell, metric: str) -> float:
        return mean_of_best(cell.values(metric), cell.values(self.accuracy))


def choose_view(
    study: Study,
    x: str | None = None,
    metrics: Sequence[str] | None = None,
    accuracy: str | None = None,
    compositionality: str | None = None,
    baseline: Options | None = None,
    best_three: bool = False,
) -> View:
    """Check what the user chose, and choose the rest."""
    _check("--x", [x], study.swept, "swept option")
    _check("--baseline", list(baseline or {}), study.swept, "swept option")
    for name, value in (baseline or {}).items():
        _check("--baseline", [value], study.levels(name), f"value of {name}")
    if study.metrics:
        _check("--metrics", metrics or [], study.metrics, "metric")
        _check("--accuracy", [accuracy], study.metrics, "metric")
        _check("--compositionality", [compositionality], study.metrics, "metric")
    pressure_game = study.game == "games.reconstruction"
    view = View(
        study,
        x or _default_x(study),
        list(dict.fromkeys(metrics or [])),
        accuracy or ("acc_attr" if pressure_game else "acc"),
        compositionality or "topsim",
        baseline or _default_baseline(study),
        best_three,
    )
    if not view.metrics:
        preferred = PRESSURE_METRICS if pressure_game else NOISE_METRICS
        names = dict.fromkeys([*preferred, *study.metrics])
        view.metrics = list(filter(view.defined, names))[:LEADING]
    if best_three and study.metrics and view.accuracy not in study.metrics:
        raise InputError(
            f"--best_three ranks by {view.accuracy}, which no run logs: set --accuracy"
        )
    return view


def _check(flag: str, given: Sequence[str | None], known: list[str], kind: str) -> None:
    for name in given:
        if name is not None and name not in known:
            choices = f"choose from {', '.join(known)}" if known else "there is none"
            raise InputError(f"{flag}: {name!r} is not a {kind} here; {choices}")


def _default_x(study: Study) -> str:
    def merit(name: str) -> tuple[bool, bool, int]:
        levels = study.levels(name)
        return name in TREATMENTS, None not in map(as_number, levels), len(levels)

    return max(study.swept, key=merit, default="")


def _default_baseline(study: Study) -> Options:
    least = {name: study.levels(name)[0] for name in study.swept if name in TREATMENTS}
    return least or study.cells[0].options
