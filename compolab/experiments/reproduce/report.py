"""A reproduction's report: the claims and the published values, and then the sweep's report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from compolab.errors import InputError
from compolab.experiments.report import build
from compolab.experiments.report.cells import distinct
from compolab.experiments.report.document import Entry, Part, Table
from compolab.experiments.report.figures.rendering import house_style, render
from compolab.experiments.report.study import Study, read_study
from compolab.experiments.report.tables import estimate_columns, number
from compolab.experiments.report.view import View
from compolab.experiments.reproduce import comparison
from compolab.experiments.reproduce.experiment import Experiment
from compolab.experiments.reproduce.verdicts import RULE, judge_all


def report(experiment: Experiment, folder: Path, last: int = 1) -> None:
    view = view_of(experiment, read_study(folder, last))
    claims, values = judge_all(experiment, view), comparison.compare(experiment, view)
    front = {"Claims": _claims_tables(claims)}
    if not values.empty:
        with house_style():
            picture = render(view, "published", comparison.figure(experiment, view, values))
        front["Beside the paper"] = [picture, *comparison.tables(experiment, values)]

    tally = ", ".join(f"{sum(claims['verdict'] == v)} {v}" for v in ("held", "failed", "undecided"))
    page = build.compose(view)
    page.title = f"{experiment.name}: {experiment.title}"
    page.facts = {"Paper": experiment.paper.citation, "Claims": tally} | page.facts
    page.warnings[:0] = comparison.departures(experiment, view)
    page.sections = front | page.sections

    values.insert(values.columns.get_loc("published"), "published_dataset", experiment.dataset)
    names, files = {"value": "ours", "low": "ci_low", "high": "ci_high"}, {}
    for name, rows in ("claims.csv", claims), ("published.csv", values):
        files[name] = rows.rename(columns=names).assign(warnings=" ".join(page.warnings))
        files[name].insert(0, "dataset", view.study.dataset)
    build.write(view, page, folder / "report", files)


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
    controls = [name for name in study.swept if name in (experiment.x, "noise", "ct")]
    # The pressure paper's "topological similarity" is the correlation that it trains on.
    own_measure = experiment.correlations and "topo_pearson" in study.metrics
    return View(
        replace(study, runs=runs),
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


def _claims_tables(claims: pd.DataFrame) -> list[Part]:
    """Claims without runs are folded away, as they can be most of them."""
    tables: list[Part] = []
    for is_untested, rows in claims.groupby(claims["n"] == 0):
        words = [
            ("Claim", [Entry(row.claim, [f"({row.measure})"]) for row in rows.itertuples()]),
            ("Verdict", [Entry(verdict, emphasis=verdict) for verdict in rows["verdict"]]),
        ]
        published = "Published", [number(value, sign="+") for value in rows["published"]]
        numbers = [published, *estimate_columns("Ours", rows, sign="+"), ("Runs", rows["n"])]
        name, caption = "claims", f"The paper's claims, judged by our runs. {RULE}"
        if is_untested:
            name, caption = "untested", "Claims that these runs can't test."
        table = Table(name, caption, words, numbers)
        table.folded = f"{len(rows)} more claims, which have no runs" if tables else ""
        tables.append(table)
    return tables
