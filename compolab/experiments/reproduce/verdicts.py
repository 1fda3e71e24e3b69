"""A reproduction's report: the claims and the published values, and then the sweep's report."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from compolab.errors import InputError
from compolab.experiments.report import build, terminal
from compolab.experiments.report.document import Column, Entry, Part, Table
from compolab.experiments.report.figures.rendering import house_style, render
from compolab.experiments.report.settings import distinct
from compolab.experiments.report.study import Study, read_study
from compolab.experiments.report.tables import estimate_entries, number
from compolab.experiments.report.view import View
from compolab.experiments.reproduce import comparison
from compolab.experiments.reproduce.departures import departures
from compolab.experiments.reproduce.experiment import Experiment
from compolab.experiments.reproduce.judging import RULE, judge_all

_CSV_NAMES = {"value": "ours", "low": "ci_low", "high": "ci_high"}


def report(experiment: Experiment, folder: Path, last: int = 1) -> None:
    view = view_of(experiment, read_study(folder, last))
    claims, values = judge_all(experiment.claims, view), comparison.compare(experiment, view)
    front: dict[str, list[Part]] = {"Claims": [*_claims_tables(claims)]}
    if not values.empty:
        with house_style():
            picture = render(
                view, "published", partial(comparison.figure, experiment, view, values)
            )
        front["Beside the paper"] = [
            *filter(None, [picture]),
            *comparison.tables(experiment, values),
        ]

    tally = ", ".join(f"{sum(claims['verdict'] == v)} {v}" for v in ("held", "failed", "undecided"))
    document = build.compose(view)
    document.title = f"{experiment.name}: {experiment.title}"
    document.facts = {"Paper": experiment.paper.citation, "Claims": tally} | document.facts
    document.warnings[:0] = departures(experiment, view.study)
    document.sections = front | document.sections

    values.insert(values.columns.get_loc("published"), "published_dataset", experiment.dataset)
    warnings = " ".join(document.warnings)
    files = {"claims.csv": claims, "published.csv": values}
    for name, rows in files.items():
        files[name] = rows.rename(columns=_CSV_NAMES).assign(warnings=warnings)
        files[name].insert(0, "dataset", view.study.dataset)
    build.write(view, document, folder / "report", files)
    terminal.show(document, folder / "report" / build.PAGE)


def view_of(experiment: Experiment, study: Study) -> View:
    if study.game != experiment.paper.game:
        raise InputError(
            f"{study.source} holds runs of {study.game}, and {experiment.name} is about"
            f" {experiment.paper.game}: choose another --out_dir"
        )
    runs = study.runs.assign(config=study.runs["config"].map(_with_world_size))
    if experiment.own_scores:
        scores = [experiment.own_scores(Path(folder)) for folder in study.finished["folder"]]
        runs = runs.join(pd.DataFrame(scores, study.finished.index))
    study = replace(study, runs=runs)
    controls = [name for name in study.swept if name in (experiment.x, "noise", "ct")]
    # The pressure paper's "topological similarity" is the correlation that it trains on.
    own_measure = experiment.correlations and "topo_pearson" in study.metrics
    return View(
        study,
        x=experiment.x if experiment.x in study.swept else "",
        compositionality="topo_pearson" if own_measure else "",
        baseline={name: study.levels(name)[0] for name in controls},
        best_three=experiment.paper.best_three,
    )


def _with_world_size(config: dict[str, Any]) -> dict[str, Any]:
    """Fill in the options `n_values` and `n_attributes`, which are null if left at the default."""
    if not (attributes := config.get("attributes")):
        return config
    counts = distinct(str(len(values)) for values in attributes.values())
    world = {"n_values": ",".join(counts), "n_attributes": len(attributes)}
    return config | {"options": config.get("options", {}) | world}


def _claims_tables(claims: pd.DataFrame) -> list[Table]:
    """Claims without runs are folded away, as they can be most of them."""
    tables: list[Table] = []
    for is_untested, rows in claims.groupby(claims["n"] == 0):
        words = [
            ("Claim", [Entry(row.claim, [f"({row.measure})"]) for row in rows.itertuples()]),
            ("Verdict", [Entry(verdict, emphasis=verdict) for verdict in rows["verdict"]]),
        ]
        published = [number(value, sign="+") for value in rows["published"]]
        numbers: list[Column] = [
            ("Published", published),
            ("Ours", estimate_entries(rows, sign="+")),
        ]
        name, caption = "claims", f"The paper's claims, judged by our runs. {RULE}"
        if is_untested:
            name, caption = "untested", "Claims that these runs can't test."
        folded = f"{len(rows)} more claims, which have no runs" if tables else ""
        tables.append(Table(name, caption, words, [*numbers, ("Runs", rows["n"])], folded))
    return tables
