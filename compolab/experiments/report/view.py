"""How a study is shown: the x axis, the leading metrics, the baseline and the labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from compolab.errors import InputError
from compolab.experiments.report import labels
from compolab.experiments.report.results import Result
from compolab.experiments.report.study import Cell, Settings, Study, as_number, distinct
from compolab.experiments.statistics import Estimate, mean_interval, mean_of_best, paired_difference

TREATMENTS = ("noise", "ct")
LEADING = 5
# These fill the places that a game's headline leaves.
USUAL_METRICS = ("topsim", "posdis", "context_independence", "conflict_count")
WIDTHS = (2.5, 20)


@dataclass(frozen=True)
class Look:
    """What a user sets for a paper."""

    labels: Mapping[str, str] = field(default_factory=dict)
    """New names for metrics, options, attributes and their values."""
    width: float | None = None
    """Of every figure, in inches."""
    footer: bool = True
    font: str | None = None

    def __post_init__(self) -> None:
        if self.width is not None and not WIDTHS[0] <= self.width <= WIDTHS[1]:
            raise InputError(
                f"--width is in inches, {WIDTHS[0]} to {WIDTHS[1]}, not {self.width:g}"
            )


@dataclass(eq=False)
class Series:
    """The cells that differ only along the x axis, by level."""

    options: Settings
    cells: dict[str, Cell]
    label: str

    @property
    def finished(self) -> list[Result]:
        return [result for cell in self.cells.values() for result in cell.finished]

    def values(self, metric: str) -> np.ndarray:
        return np.concatenate([cell.values(metric) for cell in self.cells.values()])


@dataclass(eq=False)
class View:
    study: Study
    x: str
    """Empty if nothing was swept."""
    metrics: list[str]
    accuracy: str
    compositionality: str
    baseline: Settings
    """A cell's baseline has these values, and the cell's own for the other options."""
    best_three: bool
    look: Look
    _means: dict[tuple[Cell, str], Estimate] = field(default_factory=dict, init=False, repr=False)

    def label(self, name: str, capital: bool = True) -> str:
        """Of a metric, an option or an attribute."""
        return labels.label(name, self.look.labels, capital)

    def value_label(self, value: str) -> str:
        return self.look.labels.get(value, value)

    def describe(self, options: Settings) -> str:
        pairs = options.items()
        return ", ".join(f"{self.label(k, capital=False)} {self.value_label(v)}" for k, v in pairs)

    @cached_property
    def generalisation(self) -> str:
        """The accuracy on what is newest to the agents: held-out combinations, or the test set."""
        zero_shot = f"zero_shot_{self.accuracy}"
        return zero_shot if self.defined(zero_shot) else self.accuracy

    @cached_property
    def levels(self) -> list[str]:
        return self.study.levels(self.x) if self.x else [""]

    @cached_property
    def series(self) -> list[Series]:
        found: dict[tuple[str, ...], Series] = {}
        for cell in self.study.cells:
            others = {name: value for name, value in cell.options.items() if name != self.x}
            empty = Series(others, {}, self.describe(others))
            series = found.setdefault(tuple(others.values()), empty)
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
        if (cell, metric) not in self._means:
            self._means[cell, metric] = mean_interval(cell.values(metric))
        return self._means[cell, metric]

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
    baseline: Settings | None = None,
    best_three: bool = False,
    look: Look | None = None,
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
    look = look or Look()
    _check_labels(study, look.labels)
    view = View(
        study,
        x or _default_x(study),
        distinct(metrics or []),
        accuracy or next(iter(study.headline), "acc"),
        compositionality or "topsim",
        baseline or _default_baseline(study),
        best_three,
        look,
    )
    if not view.metrics:
        leading = study.headline or [view.accuracy]
        preferred = [view.generalisation, *leading, *USUAL_METRICS, *study.metrics]
        view.metrics = list(filter(view.defined, distinct(preferred)))[:LEADING]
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


def _check_labels(study: Study, renamed: Mapping[str, str]) -> None:
    names = [*study.metrics, *study.swept]
    known = {*names, *study.fixed}
    for cell in study.cells:
        known.update(cell.options.values())
        for attribute, values in cell.config.get("attributes", {}).items():
            known.update((attribute, *values))
    if unknown := [name for name in renamed if name not in known and study.metrics]:
        raise InputError(
            f"--labels: {unknown[0]!r} is not a metric, option, attribute or value here; "
            f"there are {', '.join(names)}"
        )


def _default_x(study: Study) -> str:
    def merit(name: str) -> tuple[bool, bool, int]:
        levels = study.levels(name)
        return name in TREATMENTS, None not in map(as_number, levels), len(levels)

    return max(study.swept, key=merit, default="")


def _default_baseline(study: Study) -> Settings:
    least = {name: study.levels(name)[0] for name in study.swept if name in TREATMENTS}
    return least or study.cells[0].options
