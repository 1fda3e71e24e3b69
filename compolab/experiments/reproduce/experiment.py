"""An experiment of a paper, and the runs that repeat it at a scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from compolab.experiments.report.study import Options
from compolab.experiments.reproduce.claims import Claim
from compolab.experiments.reproduce.published import Published
from compolab.experiments.sweep import grid
from compolab.experiments.sweep.layout import distinct_cells

SCALES = ("smoke", "quick", "paper")
FIRST_SEED = 100  # Lower seeds are for tuning.


@dataclass(frozen=True)
class Scale:
    seeds: int
    options: grid.Cell


@dataclass(frozen=True)
class Paper:
    citation: str
    game: str
    scales: dict[str, Scale]
    settings: Options
    """What the paper trained with, to name a run's departures from it."""
    length: Callable[[Options], float]
    """A run's updates."""
    best_three: bool
    legend: str
    """What the published values and their bars are."""


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    paper: Paper
    cells: list[Options]
    x: str
    published: list[Published]
    claims: list[Claim]
    dataset: str = ""
    """The paper's images."""
    correlations: bool = False
    """Whether the published values are correlations across cells."""
    transmission: bool = False

    def grid(self, scale: str, overrides: grid.Grid | None = None) -> list[grid.Cell]:
        """An override replaces its option in every cell, with each of its values."""
        cells = self.cells
        if scale == "smoke":  # Just enough to put the first claim to the test.
            wanted = self.claims[0].cells
            cells = [next(c for c in cells if options.items() <= c.items()) for options in wanted]
        base = self.paper.scales[scale].options
        changes = grid.expand(overrides or {})
        return distinct_cells(base | _typed(cell) | change for cell in cells for change in changes)

    def seeds(self, scale: str, asked: str | None = None) -> list[int]:
        """A count of seeds starts at `FIRST_SEED`. A range or a list is taken as it is."""
        text = (asked or str(self.paper.scales[scale].seeds)).strip()
        start = FIRST_SEED if text.isdecimal() else 0
        return [start + seed for seed in grid.parse_seeds(text)]


def published_difference(
    table: list[Published], metric: str, treated: Options, control: Options
) -> float:
    def value(options: Options) -> float:
        (row,) = (row for row in table if row.metric == metric and row.options == options)
        return row.estimate.value

    return round(value(treated) - value(treated | control), 6) if table else math.nan


def _typed(options: Options) -> grid.Cell:
    (cell,) = grid.expand(grid.parse_flags(grid.as_flags(options)))
    return cell
