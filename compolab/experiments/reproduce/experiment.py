"""An experiment of a paper: its runs at each scale, its published values, and its claims."""

import csv
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from compolab.experiments.sweep.grid import Grid, Values, distinct_cells, expand, parse_value


class Published(NamedTuple):
    options: Values
    metric: str
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Difference:
    """A claim about a metric in the `treated` cell, minus that in the cell changed by `control`."""

    text: str
    metric: str
    treated: Values
    control: Values
    margin: float = 0
    """If set, the claim is that the difference is smaller than this."""
    matched: dict[str, float] = field(default_factory=dict)
    """A seed counts only if these metrics differ by no more than this between the two cells."""
    beyond: Values = field(default_factory=dict)
    """If set, the same difference in the cells with these options is subtracted."""

    @property
    def cells(self) -> list[Values]:
        return [self.treated | self.control, self.treated]

    def published(self, table: Sequence[Published]) -> float:
        if not table:
            return math.nan
        rows = [row for row in table if row.metric == self.metric]
        control, treated = (next(r.value for r in rows if r.options == c) for c in self.cells)
        return round(treated - control, 6)


@dataclass(frozen=True)
class Correlation:
    """A claim about test accuracy and compositionality, among the runs without pressure.

    `among` holds their options, and as `train_acc` the training accuracy that they must reach.
    """

    text: str
    among: Values
    margin = 0

    @property
    def cells(self) -> list[Values]:
        return [{name: x for name, x in self.among.items() if name != "train_acc"} | {"ct": 0}]

    def published(self, table: Sequence[Published]) -> float:
        return next(row.value for row in table if row.options == self.among)


class Paper(NamedTuple):
    citation: str
    game: str
    scales: dict[str, tuple[int, Values]]
    """The number of seeds, and the options."""
    settings: Values
    """What the paper trained with. The report lists where our runs differ."""
    legend: str = ""
    """What the published values and their bars are."""
    best_three: bool = False
    remark: str = ""
    """Why the length of our runs can't be compared with the paper's, if it can't."""


class Experiment(NamedTuple):
    name: str
    title: str
    paper: Paper
    cells: list[Values]
    x: str
    published: list[Published]
    claims: Sequence[Difference | Correlation]
    dataset: str = ""
    """The paper's images."""
    own_scores: Callable[[Path], dict[str, float]] | None = None
    """Computes, from a finished run's folder, the paper's metrics that the game doesn't log."""
    transmission: bool = False
    """Whether to train new receivers on each run's language."""

    @property
    def correlations(self) -> bool:
        """Whether the published values are correlations across cells."""
        return isinstance(self.claims[0], Correlation)

    def grid(self, scale: str, overrides: Grid | None = None) -> list[Values]:
        """An override replaces its option in every cell, with each of its values."""
        cells, (_, base) = self.cells, self.paper.scales[scale]
        if scale == "smoke":  # Only the cells that the first claim compares.
            wanted = self.claims[0].cells
            cells = [next(c for c in cells if options.items() <= c.items()) for options in wanted]
        changes = expand(overrides or {})
        return distinct_cells(base | cell | change for cell in cells for change in changes)


def n_updates(cell: Values) -> int:
    """An epoch of the pressure paper is five times the world's size, in batches of 64."""
    if "updates_per_epoch" in cell:
        return int(cell["n_epochs"]) * int(cell["updates_per_epoch"])
    size = int(cell["n_values"]) ** int(cell["n_attributes"])
    return int(cell["n_epochs"]) * max(1, 5 * size // 64)


def published(file: str) -> dict[int, list[Published]]:
    """A file in reference/, by the number of the paper's table or figure."""
    text = (Path(__file__).parent / "reference" / file).read_text(encoding="utf-8")
    tables = defaultdict(list)
    for row in csv.DictReader(text.splitlines()):
        table, metric, value = int(row.pop("table")), row.pop("metric"), float(row.pop("value"))
        spread = float(row.pop("spread", "") or math.nan)
        low, high = float(row.pop("low", value - spread)), float(row.pop("high", value + spread))
        options = {name: parse_value(x) for name, x in row.items() if x and name != "p"}
        tables[table].append(Published(options, metric, value, low, high))
    return tables
