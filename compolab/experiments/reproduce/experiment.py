"""An experiment of a paper, and the runs that repeat it at a scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from compolab.experiments.report.settings import Settings
from compolab.experiments.reproduce.claims import Claim
from compolab.experiments.reproduce.published import Published
from compolab.experiments.sweep import grid
from compolab.experiments.sweep.grid import distinct_cells

FIRST_SEED = 100  # Lower seeds are for tuning.


@dataclass(frozen=True)
class Scale:
    seeds: int
    options: grid.Values


@dataclass(frozen=True)
class Paper:
    citation: str
    game: str
    scales: dict[str, Scale]
    settings: Settings
    """What the paper trained with. The report lists where our runs differ."""
    length: Callable[[Settings], float]
    """The number of updates of a run with these settings."""
    best_three: bool
    legend: str
    """What the published values and their bars are."""
    states_length: bool = True
    """Whether the length at the scale "paper" is the paper's own."""
    other_game: str = ""
    """If we test the claims in a game of our own, how it differs. `settings` are then ours."""


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    paper: Paper
    cells: list[Settings]
    x: str
    published: list[Published]
    claims: list[Claim]
    dataset: str = ""
    """The paper's images."""
    correlations: bool = False
    """Whether the published values are correlations across cells."""
    transmission: bool = False
    """Whether to train new receivers on each run's language."""
    own_scores: Callable[[Path], dict[str, float]] | None = None
    """Computes, from a finished run's folder, the paper's metrics that the game doesn't log."""

    def grid(self, scale: str, overrides: grid.Grid | None = None) -> list[grid.Values]:
        """An override replaces its option in every cell, with each of its values."""
        cells = self.cells
        if scale == "smoke":  # Only the cells that the first claim compares.
            wanted = self.claims[0].cells
            cells = [next(c for c in cells if options.items() <= c.items()) for options in wanted]
        base = self.paper.scales[scale].options
        changes = grid.expand(overrides or {})
        return distinct_cells(base | _typed(cell) | change for cell in cells for change in changes)

    def seeds(self, scale: str, asked: str | None = None) -> list[int]:
        return fresh_seeds(asked or str(self.paper.scales[scale].seeds))


def fresh_seeds(text: str) -> list[int]:
    """A count of seeds starts at `FIRST_SEED`. A range or a list is taken as it is."""
    start = FIRST_SEED if text.strip().isdecimal() else 0
    return [start + seed for seed in grid.parse_seeds(text.strip())]


def published_difference(
    table: list[Published], metric: str, treated: Settings, control: Settings
) -> float:
    def value(options: Settings) -> float:
        (row,) = (row for row in table if row.metric == metric and row.options == options)
        return row.value

    return round(value(treated) - value(treated | control), 6) if table else math.nan


def _typed(options: Settings) -> grid.Values:
    (cell,) = grid.expand(grid.parse_flags(grid.as_flags(options)))
    return cell
