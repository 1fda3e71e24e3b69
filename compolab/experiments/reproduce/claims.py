"""What the papers claim, and the rule that judges a claim by our runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from compolab.experiments.report.settings import Settings, describe
from compolab.experiments.report.tables import correlation_above
from compolab.experiments.report.view import View
from compolab.experiments.statistics import ALPHA, Estimate, as_estimates, differences, holm

FEWEST_SEEDS = 5
RULE = (
    f"A claim of an effect held if our effect has the claimed sign and p < {ALPHA}, after Holm's"
    " correction for all such claims. Otherwise it failed if our 95% interval rules out half the"
    " published effect. A claim of no effect held if the interval lies within its margin, and"
    " failed if it lies wholly outside. Anything else is undecided, and so is any claim with under"
    f" {FEWEST_SEEDS} seeds. Differences are over all seeds, with paired t-tests and t intervals."
)


def judge(ours: Estimate, published: float, margin: float = 0) -> str:
    """Apply `RULE`, where `ours.p` is already corrected.

    With a `margin`, the claim is that there is no effect. If `published` is NaN, it is of a rise.
    """
    if ours.n < FEWEST_SEEDS or math.isnan(ours.value):
        return "undecided"
    # If all seeds agree exactly, there is no interval.
    low, high = (ours.value,) * 2 if math.isnan(ours.low) else (ours.low, ours.high)
    if margin:
        if -margin <= low and high <= margin:
            return "held"
        return "failed" if low > margin or high < -margin else "undecided"
    sign = -1 if published < 0 else 1
    if ours.p < ALPHA and sign * ours.value > 0:
        return "held"
    half = 0 if math.isnan(published) else abs(published) / 2
    return "failed" if max(sign * low, sign * high) < half else "undecided"


@dataclass(frozen=True)
class Difference:
    """A metric in the `treated` cell, minus that in the cell that differs from it by `control`."""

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

    def estimates(self, view: View) -> Iterator[tuple[str, Estimate]]:
        """What was measured, and its value. A user who sweeps more options gets several."""
        pairs = [
            (cell, control)
            for cell in view.study.having(self.treated)
            for control in view.study.having(dict(view.cells.loc[cell]) | self.control)
        ]
        if not pairs:
            yield self._measure({}), Estimate(math.nan)
        for cell, control in pairs:
            values = view.by_seed(self.metric)
            for metric, tolerance in self.matched.items():
                other = view.by_seed(metric)
                values = values.loc[:, (other.loc[cell] - other.loc[control]).abs() <= tolerance]
            found = differences(values.loc[[cell]], values.loc[[control]].set_axis([cell]))
            yield self._measure(dict(view.cells.loc[cell])), as_estimates(found)[cell]

    def _measure(self, swept: Settings) -> str:
        changed = {name: self.treated[name] for name in self.control}
        measure = f"{self.metric}, {describe(changed)} against {describe(self.control)}"
        if others := {name: value for name, value in swept.items() if name not in self.treated}:
            measure += f", with {describe(others)}"
        for metric, tolerance in self.matched.items():
            measure += f", where {metric} agrees within {tolerance}"
        return measure + (f", margin ±{self.margin}" if self.margin else "")


@dataclass(frozen=True)
class Correlation:
    """Of test accuracy and compositionality, `among` the runs that reach a training accuracy."""

    text: str
    among: Settings
    threshold: float
    published: float
    margin: float = 0

    @property
    def cells(self) -> list[Settings]:
        return [self.among]

    def estimates(self, view: View) -> Iterator[tuple[str, Estimate]]:
        measure = (
            f"Spearman's ρ of {view.accuracy} and {view.compositionality}, at ct 0,"
            f" where train_{view.accuracy} ≥ {self.threshold}"
        )
        yield measure, correlation_without_pressure(view, self.among, self.threshold)


def correlation_without_pressure(view: View, among: Settings, threshold: float) -> Estimate:
    return correlation_above(view, view.study.having(among | {"ct": "0"}), threshold)


Claim = Difference | Correlation


def judge_all(claims: Sequence[Claim], view: View) -> pd.DataFrame:
    """A row for each test of a claim, with its `verdict` and the fields of our `Estimate`."""
    tests = [(claim, *found) for claim in claims for found in claim.estimates(view)]
    corrected = holm([math.nan if claim.margin else ours.p for claim, _, ours in tests])
    rows: list[dict[str, Any]] = []
    for (claim, measure, ours), p in zip(tests, corrected, strict=True):
        verdict = judge(ours._replace(p=p), claim.published, claim.margin)
        row = {"claim": claim.text, "measure": measure, "verdict": verdict}
        rows.append(row | {"published": claim.published, **ours._asdict(), "p_holm": p})
    return pd.DataFrame(rows)
