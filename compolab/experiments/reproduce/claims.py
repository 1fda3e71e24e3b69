"""What the papers claim, and the rule that judges a claim by our interval."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from compolab.experiments.report.study import Cell, Settings, describe
from compolab.experiments.report.tables import correlation_above
from compolab.experiments.report.view import View
from compolab.experiments.statistics import Estimate, paired_difference

FEWEST_SEEDS = 5
RULE = (
    "A claim of an effect held if our 95% interval lies wholly on the claimed side of 0. Otherwise"
    " it failed if the interval also rules out half the published effect. A claim of no effect"
    " held if the interval lies within its margin, and failed if it lies wholly outside. Anything"
    f" else is undecided, and so is any claim with under {FEWEST_SEEDS} seeds. Differences are"
    " paired by seed, over all seeds, with no correction for the number of claims."
)

Verdict = Literal["held", "failed", "undecided"]


def judge(ours: Estimate, published: float, margin: float = 0) -> Verdict:
    """`RULE`. With a `margin` the claim is of no effect. With nothing published, of a rise."""
    if ours.n < FEWEST_SEEDS or math.isnan(ours.low):
        return "undecided"
    if margin:
        if -margin <= ours.low and ours.high <= margin:
            return "held"
        return "failed" if ours.low > margin or ours.high < -margin else "undecided"
    low, high = (-ours.high, -ours.low) if published < 0 else (ours.low, ours.high)
    if low > 0:
        return "held"
    half = 0 if math.isnan(published) else abs(published) / 2
    return "failed" if high < half else "undecided"


class Finding(NamedTuple):
    claim: str
    measure: str
    published: float
    ours: Estimate
    verdict: Verdict


@dataclass(frozen=True)
class Difference:
    """A metric in the `treated` cell, less that in the cell that differs from it by `control`."""

    text: str
    metric: str
    treated: Settings
    control: Settings
    published: float = math.nan
    margin: float = 0
    matched: dict[str, float] = field(default_factory=dict)
    """A seed counts only if these metrics differ by no more than this between the two cells."""

    @property
    def cells(self) -> list[Settings]:
        return [self.treated | self.control, self.treated]

    def findings(self, view: View) -> Iterator[Finding]:
        """One for each cell that fits: a user may sweep more options than the paper did."""
        study = view.study
        pairs = [
            (cell, control)
            for cell in study.having(self.treated)
            for control in study.having(cell.options | self.control)
        ]
        for cell, control in pairs:
            ours = paired_difference(self._matching(cell, control), control.by_seed(self.metric))
            yield self._finding(ours, cell.options)
        if not pairs:
            yield self._finding(Estimate(math.nan), {})

    def _matching(self, cell: Cell, control: Cell) -> dict[int, float]:
        values = cell.by_seed(self.metric)
        for metric, tolerance in self.matched.items():
            ours, theirs = cell.by_seed(metric), control.by_seed(metric)
            close = {s for s in ours if abs(ours[s] - theirs.get(s, math.nan)) <= tolerance}
            values = {seed: value for seed, value in values.items() if seed in close}
        return values

    def _finding(self, ours: Estimate, swept: Settings) -> Finding:
        changed = {name: self.treated[name] for name in self.control}
        measure = f"{self.metric}, {describe(changed)} against {describe(self.control)}"
        if others := {name: value for name, value in swept.items() if name not in self.treated}:
            measure += f", with {describe(others)}"
        for metric, tolerance in self.matched.items():
            measure += f", where {metric} agrees within {tolerance}"
        measure += f", margin ±{self.margin}" if self.margin else ""
        verdict = judge(ours, self.published, self.margin)
        return Finding(self.text, measure, self.published, ours, verdict)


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

    def findings(self, view: View) -> Iterator[Finding]:
        ours = correlation_without_pressure(view, self.among, self.threshold)
        measure = (
            f"Spearman's ρ of {view.accuracy} and {view.compositionality}, at ct 0,"
            f" where train_{view.accuracy} ≥ {self.threshold}"
        )
        yield Finding(self.text, measure, self.published, ours, judge(ours, self.published))


def correlation_without_pressure(view: View, among: Settings, threshold: float) -> Estimate:
    return correlation_above(view, view.study.having(among | {"ct": "0"}), threshold)


Claim = Difference | Correlation
