"""Judging a paper's claims by our runs."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from compolab.experiments.report.settings import Settings, describe
from compolab.experiments.report.tables import correlation_above
from compolab.experiments.report.view import View
from compolab.experiments.reproduce.claims import Claim, Correlation, Difference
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


def judge_all(claims: Sequence[Claim], view: View) -> pd.DataFrame:
    """A row for each test of a claim, with its `verdict` and the fields of our `Estimate`."""
    tests = [(claim, *found) for claim in claims for found in _estimates(claim, view)]
    margins = [claim.margin if isinstance(claim, Difference) else 0 for claim, _, _ in tests]
    corrected = holm(pd.Series([ours.p for _, _, ours in tests]).mask(list(map(bool, margins))))
    return pd.DataFrame(
        {
            "claim": claim.text,
            "measure": measure,
            "verdict": judge(ours._replace(p=p), claim.published, margin),
            "published": claim.published,
            **ours._asdict(),
            "p_holm": p,
        }
        for (claim, measure, ours), margin, p in zip(tests, margins, corrected, strict=True)
    )


def correlation_without_pressure(view: View, among: Settings, threshold: float) -> Estimate:
    return correlation_above(view, view.study.having(among | {"ct": "0"}), threshold)


def _estimates(claim: Claim, view: View) -> Iterator[tuple[str, Estimate]]:
    """What was measured, and its value. A user who sweeps more options gets several."""
    if isinstance(claim, Correlation):
        measure = (
            f"Spearman's ρ of {view.accuracy} and {view.compositionality}, at ct 0,"
            f" where train_{view.accuracy} ≥ {claim.threshold}"
        )
        yield measure, correlation_without_pressure(view, claim.among, claim.threshold)
        return
    pairs = [
        (cell, control)
        for cell in view.study.having(claim.treated)
        for control in view.study.having(dict(view.cells.loc[cell]) | claim.control)
    ]
    if not pairs:
        yield _measure(claim, {}), Estimate(math.nan)
    for cell, control in pairs:
        values = view.by_seed(claim.metric)
        for metric, tolerance in claim.matched.items():
            other = view.by_seed(metric)
            gaps = (other.loc[cell] - other.loc[control]).abs()
            values = values.filter(gaps.index[gaps <= tolerance])
        if claim.beyond:
            others = [
                view.study.having(dict(view.cells.loc[x]) | claim.beyond) for x in (cell, control)
            ]
            subtracted = values.reindex([next(iter(each), -1) for each in others])
            values = values.loc[[cell, control]] - subtracted.to_numpy()
        found = differences(values.loc[[cell]], values.loc[[control]].set_axis([cell]))
        yield _measure(claim, dict(view.cells.loc[cell])), as_estimates(found)[cell]


def _measure(claim: Difference, swept: Settings) -> str:
    changed = {name: claim.treated[name] for name in claim.control}
    measure = f"{claim.metric}, {describe(changed)} against {describe(claim.control)}"
    if others := {name: value for name, value in swept.items() if name not in claim.treated}:
        measure += f", with {describe(others)}"
    if claim.beyond:
        measure += f", minus the same with {describe(claim.beyond)}"
    for metric, tolerance in claim.matched.items():
        measure += f", where {metric} agrees within {tolerance}"
    return measure + (f", margin ±{claim.margin}" if claim.margin else "")
