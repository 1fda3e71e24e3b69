"""The kinds of claim that a paper makes. judging.py tests them."""

import math
from dataclasses import dataclass, field

from compolab.experiments.report.settings import Settings


@dataclass(frozen=True)
class Difference:
    """A metric in the `treated` cell, minus that in the cell that differs from it by `control`."""

    text: str
    metric: str
    treated: Settings
    control: Settings
    published: float = math.nan
    margin: float = 0
    """If set, the claim is that the difference is smaller than this."""
    matched: dict[str, float] = field(default_factory=dict)
    """A seed counts only if these metrics differ by no more than this between the two cells."""
    beyond: Settings = field(default_factory=dict)
    """If set, the same difference in the cells with these options is subtracted."""

    @property
    def cells(self) -> list[Settings]:
        return [self.treated | self.control, self.treated]


@dataclass(frozen=True)
class Correlation:
    """Of test accuracy and compositionality, `among` the runs that reach a training accuracy."""

    text: str
    among: Settings
    threshold: float
    published: float

    @property
    def cells(self) -> list[Settings]:
        return [self.among]


Claim = Difference | Correlation
