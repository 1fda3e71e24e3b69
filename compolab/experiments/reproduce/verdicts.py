"""Judging a paper's claims by our runs."""

import math
from collections.abc import Iterator

import pandas as pd

from compolab.experiments.report.cells import describe
from compolab.experiments.report.tables import correlation_above
from compolab.experiments.report.view import View
from compolab.experiments.reproduce.experiment import Correlation, Difference, Experiment
from compolab.experiments.statistics import ALPHA, Estimate, differences, holm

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


def judge_all(experiment: Experiment, view: View) -> pd.DataFrame:
    """A row for each test of a claim, with its `verdict` and the fields of our `Estimate`."""
    tests = [(claim, *found) for claim in experiment.claims for found in estimates(claim, view)]
    corrected = holm([math.nan if claim.margin else ours.p for claim, _, ours in tests])
    rows = []
    for (claim, measure, ours), p in zip(tests, corrected, strict=True):
        published = claim.published(experiment.published)
        verdict = judge(ours._replace(p=p), published, claim.margin)
        rows.append((claim.text, measure, verdict, published, *ours, p))
    names = ["claim", "measure", "verdict", "published", *Estimate._fields, "p_holm"]
    return pd.DataFrame(rows, columns=names)


def estimates(claim: Difference | Correlation, view: View) -> Iterator[tuple[str, Estimate]]:
    """What was measured, and its value. A user who sweeps more options gets several."""
    if isinstance(claim, Correlation):
        measure = f"Spearman's ρ of {view.accuracy} and {view.compositionality}, at ct 0"
        least = float(claim.among["train_acc"])
        ours = correlation_above(view, claim.cells[0], least)
        yield f"{measure}, where train_{view.accuracy} ≥ {least}", ours
        return

    def changed(cell: int, options: dict) -> pd.Index:
        return view.study.having(dict(view.cells.loc[cell]) | options)

    pairs = [[a, b] for a in view.study.having(claim.treated) for b in changed(a, claim.control)]
    if not pairs:
        yield _measure(claim, {}), Estimate(math.nan)
    for pair in pairs:
        values = view.by_seed(claim.metric)
        for metric, tolerance in claim.matched.items():
            gaps = view.by_seed(metric).loc[pair].diff().iloc[1].abs()
            values = values.filter(gaps.index[gaps <= tolerance])
        compared = values.loc[pair].reset_index(drop=True)
        if claim.beyond:
            others = [next(iter(changed(cell, claim.beyond)), -1) for cell in pair]
            compared -= values.reindex(others).to_numpy()
        (found,) = differences(compared[:1], compared[1:].set_axis([0])).itertuples(index=False)
        yield _measure(claim, dict(view.cells.loc[pair[0]])), Estimate(*found[:-1])


def _measure(claim: Difference, swept: dict[str, str]) -> str:
    changed = {name: claim.treated[name] for name in claim.control}
    measure = f"{claim.metric}, {describe(changed)} against {describe(claim.control)}"
    if others := {name: value for name, value in swept.items() if name not in claim.treated}:
        measure += f", with {describe(others)}"
    if claim.beyond:
        measure += f", minus the same with {describe(claim.beyond)}"
    for metric, tolerance in claim.matched.items():
        measure += f", where {metric} agrees within {tolerance}"
    return measure + (f", margin ±{claim.margin}" if claim.margin else "")
