"""How a study is shown: the x axis, the leading metrics, the baseline and the labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from compolab.errors import InputError
from compolab.experiments import statistics
from compolab.experiments.report import labels
from compolab.experiments.report.cells import cell_numbers
from compolab.experiments.report.settings import (
    NOT_USED,
    Settings,
    as_settings,
    as_text,
    distinct,
    is_number,
)
from compolab.experiments.report.study import Study

TREATMENTS = ("noise", "ct")
LEADING = 5
USUAL_METRICS = ("topsim", "posdis", "context_independence", "conflict_count")
"""These fill up the `LEADING` places."""
NARROWEST, WIDEST = 2.5, 20


@dataclass(eq=False)
class View:
    """The fields are flags of `compolab report`. Those that are left empty get their defaults.

    A level is a value of the option `x`. A series is the cells that differ only in level.
    """

    study: Study
    x: str = ""
    metrics: Sequence[str] = ()
    """Those that lead."""
    baseline: Mapping[str, str] = field(default_factory=dict)
    """A cell's baseline has these values, and the cell's own for the other options."""
    accuracy: str = ""
    compositionality: str = ""
    best_three: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    width: float | None = None
    font: str | None = None
    footer: bool = True

    def __post_init__(self) -> None:
        study = self.study
        self.metrics = self.metrics.split(",") if isinstance(self.metrics, str) else self.metrics
        self.labels = {as_text(name): str(text) for name, text in (self.labels or {}).items()}
        self.baseline = as_settings(self.baseline)
        _check_choices(self)
        self.metrics_were_chosen = bool(self.metrics and study.metrics)
        headline = distinct(name for c in study.runs["config"] for name in c.get("headline", ()))
        self.accuracy = self.accuracy or next(iter(headline), "acc")
        if self.best_three and study.metrics and self.accuracy not in study.metrics:
            raise InputError(
                f"--best_three ranks by {self.accuracy}, which no run logs: set --accuracy"
            )
        usual = _default_metrics(study, headline or [self.accuracy], self.accuracy)
        self.metrics = distinct(self.metrics if self.metrics_were_chosen else usual)
        self.compositionality = self.compositionality or "topsim"
        self.x = self.x or _default_x(study)
        self.baseline = self.baseline or _default_baseline(study)

    def label(self, name: str, capital: bool = True) -> str:
        """Of a metric, an option or an attribute."""
        return labels.label(name, self.labels, capital)

    def value_label(self, value: str) -> str:
        return self.labels.get(value, value)

    def describe(self, options: Mapping[str, str]) -> str:
        pairs = [(name, value) for name, value in options.items() if value != NOT_USED]
        return ", ".join(f"{self.label(k, capital=False)} {self.value_label(v)}" for k, v in pairs)

    def describe_series(self, runs: pd.DataFrame) -> str:
        return self.describe(self.cells.loc[runs["cell"].iloc[0]].drop(self.x, errors="ignore"))

    @property
    def other_metrics(self) -> list[str]:
        return [name for name in self.study.metrics if name not in self.metrics]

    @property
    def metrics_by_table(self) -> list[list[str]]:
        """The leading metrics share the first table."""
        others = self.other_metrics
        return [
            list(self.metrics),
            *(others[i : i + LEADING] for i in range(0, len(others), LEADING)),
        ]

    @property
    def generalisation(self) -> str:
        """The accuracy on held-out combinations, or without those on the test set."""
        zero_shot = f"zero_shot_{self.accuracy}"
        return zero_shot if zero_shot in self.study.defined else self.accuracy

    @cached_property
    def levels(self) -> list[str]:
        return self.study.levels(self.x) if self.x else [""]

    @cached_property
    def _places(self) -> pd.DataFrame:
        """Each cell's series and level, sorted by them."""
        cells = self.study.cells
        series = cell_numbers(cells.drop(columns=self.x, errors="ignore"))
        places = pd.DataFrame({"series": series, "level": cells.get(self.x, "")})
        rank = places["level"].map(self.levels.index)
        return places.assign(rank=rank).sort_values(["series", "rank"]).drop(columns="rank")

    @cached_property
    def cells(self) -> pd.DataFrame:
        """`study.cells`, in the order shown."""
        return self.study.cells.loc[self._places.index]

    @cached_property
    def runs(self) -> pd.DataFrame:
        """`study.runs` in the order of `cells`, with each one's `series` and `level`."""
        runs = self.study.runs.drop(columns=["series", "level"]).join(self._places, on="cell")
        return runs.sort_values("cell", key=self.cells.index.get_indexer, kind="stable")

    @cached_property
    def finished(self) -> pd.DataFrame:
        return self.runs[self.runs["state"] == "finished"]

    @cached_property
    def baselines(self) -> pd.Series:
        """For each cell that has a baseline, that cell. A baseline is its own."""
        others = self.cells.drop(columns=list(self.baseline))
        found = pd.Series(-1, others.index)
        for cell in self.study.having(self.baseline):
            # The baseline's channel may lack a parameter that another channel's cells vary.
            its = others.loc[cell][others.loc[cell] != NOT_USED]
            found[(others[its.index] == its).all(axis=1)] = cell
        return found[found >= 0]

    @cached_property
    def _values(self) -> pd.DataFrame:
        """A row for each metric and cell, and a column for each seed."""
        values = self.finished.set_index(["cell", "seed"])[self.study.metrics]
        rows = pd.MultiIndex.from_product([self.study.metrics, self.cells.index])
        return values.T.stack("cell", future_stack=True).reindex(rows)

    def by_seed(self, metric: str) -> pd.DataFrame:
        """The metric's values, with a row for each cell and a column for each seed."""
        if metric in self.study.metrics:
            return self._values.loc[metric]
        return pd.DataFrame(index=self.cells.index)

    def means_of(self, metric: str) -> pd.DataFrame:
        """An `Estimate` for each cell, and the mean of its three most accurate seeds if asked."""
        values = self.by_seed(metric)
        means = statistics.mean_intervals(values, labels.value_range(metric))
        if self.best_three:
            scores = self.by_seed(self.accuracy).to_numpy()
            means["best_three"] = list(map(statistics.mean_of_best, values.to_numpy(), scores))
        return means

    @cached_property
    def means(self) -> pd.DataFrame:
        """`means_of` every metric, indexed by metric and cell."""
        return pd.concat({name: self.means_of(name) for name in self.study.metrics})

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Like `means`, for the difference from the baseline. `p_holm` is corrected by table."""
        baselines = self.baselines[self.baselines != self.baselines.index].reindex(self.cells.index)
        control = self._values.reindex(pd.MultiIndex.from_product([self.study.metrics, baselines]))
        found = statistics.differences(self._values, control.set_axis(self._values.index))
        table_of = {name: i for i, names in enumerate(self.metrics_by_table) for name in names}
        return found.assign(p_holm=found["p"].groupby(table_of, level=0).transform(statistics.holm))


def _check_choices(view: View) -> None:
    def check(flag: str, given: Iterable[str], known: list[str], kind: str) -> None:
        for name in given:
            if name and name not in known:
                choices = f"choose from {', '.join(known)}" if known else "there is none"
                raise InputError(f"{flag}: {name!r} is not a {kind} here; {choices}")

    study = view.study
    if view.width is not None and not NARROWEST <= view.width <= WIDEST:
        raise InputError(f"--width must be {NARROWEST} to {WIDEST} inches, not {view.width:g}")
    check("--x", [view.x], study.swept, "swept option")
    check("--baseline", view.baseline, study.swept, "swept option")
    for name, value in view.baseline.items():
        check("--baseline", [value], study.levels(name), f"value of {name}")
    if not study.metrics:  # No run has finished yet.
        return
    check("--metrics", view.metrics or [], study.metrics, "metric")
    check("--accuracy", [view.accuracy], study.metrics, "metric")
    check("--compositionality", [view.compositionality], study.metrics, "metric")
    others = {*study.fixed, *study.cells.to_numpy().flat}
    for config in study.finished.drop_duplicates("cell")["config"]:
        for attribute, values in config.get("attributes", {}).items():
            others.update((attribute, *values))
    names = [name for name in view.labels if name not in others]
    check("--labels", names, [*study.metrics, *study.swept], "metric, option, attribute or value")


def _default_metrics(study: Study, headline: list[str], accuracy: str) -> list[str]:
    """Zero-shot accuracies, the game's headline, the usual ones, and those that the user added."""
    zero_shot = [f"zero_shot_{name}" for name in (accuracy, "acc_all", "acc_near")]
    first = [name for name in distinct([*zero_shot, *headline]) if name in study.defined]
    added = [n for n in study.defined if not labels.is_ours(n) and not n.startswith("train_")]
    usual = [name for name in (*USUAL_METRICS, *study.defined) if name in study.defined]
    return distinct([*first, *usual])[: max(len(first), LEADING)] + added


def _default_x(study: Study) -> str:
    def merit(name: str) -> tuple[bool, bool, int]:
        levels = study.levels(name)
        return name in TREATMENTS, all(map(is_number, levels)), len(levels)

    return max(study.swept, key=merit, default="")


def _default_baseline(study: Study) -> Settings:
    least = {name: study.levels(name)[0] for name in study.swept if name in TREATMENTS}
    return least or dict(study.cells.iloc[0])
