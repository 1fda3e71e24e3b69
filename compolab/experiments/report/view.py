"""How a study is shown: the x axis, the leading metrics, the baseline and the labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from compolab.errors import InputError
from compolab.experiments import statistics
from compolab.experiments.report import labels
from compolab.experiments.report.cells import NOT_USED, as_text, distinct, is_number, row_numbers
from compolab.experiments.report.logs import STATES
from compolab.experiments.report.study import Study

TREATMENTS = ("noise", "ct")
PER_TABLE = 5
USUAL_METRICS = ("topsim", "posdis", "context_independence", "conflict_count")
NARROWEST, WIDEST = 2.5, 20


@dataclass(eq=False)
class View:
    """The fields are flags of `compolab report`. Those that are left empty get their defaults.

    A level is a value of the option `x`. A series is the cells that differ only in level.
    """

    study: Study
    x: str = ""
    metrics: Sequence[str] = ()
    baseline: Mapping[str, Any] = field(default_factory=dict)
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
        self.baseline = {name: as_text(value) for name, value in (self.baseline or {}).items()}
        self._check()

        headline = distinct(name for c in study.runs["config"] for name in c.get("headline", ()))
        self.accuracy = self.accuracy or next(iter(headline), "acc")
        if self.best_three and study.metrics and self.accuracy not in study.metrics:
            raise InputError(f"--best_three needs --accuracy, as no run logs {self.accuracy}")
        zero_shot = f"zero_shot_{self.accuracy}"
        self.test_accuracy = zero_shot if zero_shot in study.defined else self.accuracy
        self.compositionality = self.compositionality or "topsim"
        self.one_table = bool(self.metrics and study.metrics)
        self.metrics = distinct(self.metrics if self.one_table else self._usual_metrics(headline))
        self.other_metrics = [name for name in study.metrics if name not in self.metrics]
        starts = range(0, len(self.other_metrics), PER_TABLE)
        self.by_table = [self.metrics, *(self.other_metrics[i : i + PER_TABLE] for i in starts)]
        self.x = self.x or max(study.swept, key=self._fitness_for_x, default="")
        least = {name: study.levels(name)[0] for name in study.swept if name in TREATMENTS}
        self.baseline = self.baseline or least or dict(study.cells.iloc[0])

        # Cells and runs are shown by series, and then by level.
        self.levels = study.levels(self.x) if self.x else [""]
        series = row_numbers(study.cells.drop(columns=self.x, errors="ignore"))
        places = pd.DataFrame({"series": series, "level": study.cells.get(self.x, "")})
        places = places.sort_values("level", key=lambda level: level.map(self.levels.index))
        self.places = places.sort_values("series", kind="stable")
        self.cells = study.cells.loc[self.places.index]
        runs = study.runs.join(self.places, on="cell")
        self.runs = runs.sort_values("cell", key=self.cells.index.get_indexer, kind="stable")
        self.finished = self.runs[self.runs["state"] == "finished"]
        counts = self.runs.value_counts(["cell", "state"]).unstack(fill_value=0)
        self.counts = counts.reindex(index=self.cells.index, columns=STATES, fill_value=0)

    def _check(self) -> None:
        study = self.study
        if self.width is not None and not NARROWEST <= self.width <= WIDEST:
            raise InputError(f"--width must be {NARROWEST} to {WIDEST} inches, not {self.width:g}")
        _check_names("--x", [self.x], study.swept, "swept option")
        _check_names("--baseline", self.baseline, study.swept, "swept option")
        for name, value in self.baseline.items():
            _check_names("--baseline", [value], study.levels(name), f"value of {name}")
        if not study.metrics:  # No run has finished yet.
            return
        _check_names("--metrics", self.metrics or [], study.metrics, "metric")
        _check_names("--accuracy", [self.accuracy], study.metrics, "metric")
        _check_names("--compositionality", [self.compositionality], study.metrics, "metric")
        unknown = self.labels.keys() - {*study.fixed, *study.cells.to_numpy().flat}
        for config in study.finished.drop_duplicates("cell")["config"]:
            for attribute, values in config.get("attributes", {}).items():
                unknown -= {attribute, *values}
        kind = "metric, option, attribute or value"
        _check_names("--labels", sorted(unknown), [*study.metrics, *study.swept], kind)

    def _usual_metrics(self, headline: list[str]) -> list[str]:
        """Zero-shot accuracies, the game's headline, the usual ones, and the user's own."""
        defined = self.study.defined
        first = [f"zero_shot_{name}" for name in (self.accuracy, "acc_all", "acc_near")]
        first = [
            name for name in distinct(first + (headline or [self.accuracy])) if name in defined
        ]
        usual = [name for name in (*USUAL_METRICS, *defined) if name in defined]
        own = [x for x in defined if not labels.is_ours(x) and not x.startswith("train_")]
        return distinct(first + usual)[: max(len(first), PER_TABLE)] + own

    def _fitness_for_x(self, option: str) -> tuple[bool, bool, int]:
        levels = self.study.levels(option)
        return option in TREATMENTS, all(map(is_number, levels)), len(levels)

    def label(self, name: str, capital: bool = True) -> str:
        """Of a metric, an option or an attribute."""
        return labels.label(name, self.labels, capital)

    def value_label(self, value: str) -> str:
        return self.labels.get(value, value)

    def describe(self, options: Mapping[str, str]) -> str:
        pairs = [(name, value) for name, value in options.items() if value != NOT_USED]
        return ", ".join(f"{self.label(k, capital=False)} {self.value_label(v)}" for k, v in pairs)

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
        values = self.finished.set_index(["cell", "seed"])[self.study.metrics].astype(float)
        rows = pd.MultiIndex.from_product([self.study.metrics, self.cells.index])
        return values.T.stack("cell", future_stack=True).reindex(rows.rename(["metric", "cell"]))

    def by_seed(self, metric: str) -> pd.DataFrame:
        """A row for each cell, and a column for each seed."""
        is_logged = metric in self.study.metrics
        return self._values.loc[metric] if is_logged else pd.DataFrame(index=self.cells.index)

    @cached_property
    def means(self) -> pd.DataFrame:
        """An `Estimate` for each metric and cell, and the mean of its `best_three` if asked."""
        metrics, values = self.study.metrics, self._values
        ranges = np.reshape([labels.value_range(x, self.finished[x]) for x in metrics], (-1, 2))
        means = statistics.mean_intervals(values, ranges.repeat(len(self.cells), axis=0).T)
        if self.best_three:
            scores = cycle(self.by_seed(self.accuracy).to_numpy())
            means["best_three"] = list(map(statistics.mean_of_best, values.to_numpy(), scores))
        return means

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Like `means`, for the difference from the baseline. `p_holm` is corrected by table."""
        values = self._values
        baselines = self.baselines[self.baselines != self.baselines.index].reindex(self.cells.index)
        control = values.reindex(pd.MultiIndex.from_product([self.study.metrics, baselines]))
        found = statistics.differences(values, control.set_axis(values.index))
        table_of = {name: i for i, names in enumerate(self.by_table) for name in names}
        return found.assign(p_holm=found["p"].groupby(table_of, level=0).transform(statistics.holm))


def _check_names(flag: str, given: Iterable[str], known: list[str], kind: str) -> None:
    for name in given:
        if name and name not in known:
            choices = f"choose from {', '.join(known)}" if known else "there is none"
            raise InputError(f"{flag}: {name!r} is not a {kind} here; {choices}")
