"""A reproduction's report: the sweep's own, led by the claims and the published values."""

from collections import Counter, defaultdict
from pathlib import Path

from compolab.errors import InputError
from compolab.experiments.report import build
from compolab.experiments.report.document import Entry, Section, Table
from compolab.experiments.report.figures.style import house_style
from compolab.experiments.report.sheets import Field, to_csv
from compolab.experiments.report.study import Cell, Settings, Study, as_text, distinct, read_study
from compolab.experiments.report.tables import estimate_entry, number
from compolab.experiments.report.view import View, choose_view
from compolab.experiments.reproduce import comparison
from compolab.experiments.reproduce.claims import RULE, Finding
from compolab.experiments.reproduce.experiment import FIRST_SEED, Experiment
from compolab.files.writing import write_bytes


def report(experiment: Experiment, folder: Path, last: int = 1) -> None:
    view = view_of(experiment, read_study(folder, last))
    findings = [finding for claim in experiment.claims for finding in claim.findings(view)]
    panels = comparison.compare(experiment, view)
    differences = departures(experiment, view.study)
    sections = [Section("Claims", [*_claims_tables(findings, bool(differences)), RULE])]
    if panels:
        with house_style():
            picture = comparison.figure(experiment, view, panels)
        sections.append(
            Section("Beside the paper", [picture, *comparison.tables(experiment, panels)])
        )

    document = build.compose(view)
    counts = Counter(finding.verdict for finding in findings)
    tally = ", ".join(f"{counts[v]} {v}" for v in ("held", "failed", "undecided"))
    if untested := sum(finding.ours.n == 0 for finding in findings):
        tally += f" ({untested} for want of runs)"
    document.title = f"{experiment.name}: {experiment.title}"
    document.facts = {"Paper": experiment.paper.citation, "Claims": tally} | document.facts
    document.warnings[:0] = differences
    document.sections[:0] = sections
    out_dir = folder / "report"
    build.write(view, document, out_dir)
    write_bytes(out_dir / "claims.csv", _claims_sheet(view, findings).encode())
    write_bytes(out_dir / "published.csv", comparison.sheet(experiment, view, panels).encode())
    build.announce(document, out_dir)


def view_of(experiment: Experiment, study: Study) -> View:
    if study.game != experiment.paper.game:
        raise InputError(
            f"{study.folder} holds runs of {study.game}, and {experiment.name} is about"
            f" {experiment.paper.game}: choose another --out_dir"
        )
    for cell in study.cells:
        cell.recorded.update(_world(cell))
        if experiment.own_scores:
            for result in cell.finished:
                result.final |= experiment.own_scores(result.folder)
    controls = [name for name in study.swept if name in (experiment.x, "noise", "ct")]
    # The pressure paper's "topological similarity" is the correlation that it trains on.
    own_measure = experiment.correlations and "topo_pearson" in study.metrics
    return choose_view(
        study,
        x=experiment.x if experiment.x in study.swept else None,
        compositionality="topo_pearson" if own_measure else None,
        baseline={name: study.levels(name)[0] for name in controls},
        best_three=experiment.paper.best_three,
    )


def _world(cell: Cell) -> Settings:
    """X(V, A), which a run's options leave blank where it took the default."""
    attributes = cell.config.get("attributes", {})
    counts = distinct(str(len(values)) for values in attributes.values())
    return {"n_values": ",".join(counts), "n_attributes": str(len(attributes))} if counts else {}


def departures(experiment: Experiment, study: Study) -> list[str]:
    """How the runs differ from the paper's, judged from what they recorded."""
    found = []
    names = {study.dataset_of(cell).removesuffix(" (pretrained vision)") for cell in study.cells}
    if experiment.dataset and names != {experiment.dataset}:
        found.append(
            f"The data is not the paper's: {study.dataset}, in place of {experiment.dataset}."
        )
    if not experiment.paper.states_length:
        found.append("The paper doesn't say how long it trained.")
    elif lengths := _other_lengths(experiment, study):
        found.append(f"The length is not the paper's: {'; '.join(lengths)}.")
    if settings := _other_settings(experiment, study):
        found.append(f"Settings are not the paper's: {'; '.join(settings)}.")
    seeds = experiment.paper.scales["paper"].seeds
    if (fewest := min(len(cell.finished) for cell in study.cells)) < seeds:
        found.append(f"Finished seeds: as few as {fewest} in a cell, in place of {seeds}.")
    if any(result.seed < FIRST_SEED for result in study.results):
        found.append(f"Some seeds are below {FIRST_SEED}, where presets are tuned.")
    return found


def _other_lengths(experiment: Experiment, study: Study) -> list[str]:
    full = {name: as_text(v) for name, v in experiment.paper.scales["paper"].options.items()}
    found = []
    for cell in study.cells:
        # A run is held to the length of the paper's runs on its world.
        world = {k: v for k, v in study.settings(cell).items() if k in ("n_values", "n_attributes")}
        world = world if all(map(str.isdecimal, world.values())) else {}
        theirs = experiment.paper.length(experiment.cells[0] | world | full)
        for result in cell.finished:
            if abs(result.length / theirs - 1) > 0.02:  # Room for rounding an epoch to batches.
                found.append(f"{result.length:,.0f} updates, in place of {theirs:,.0f}")
    return distinct(found)


def _other_settings(experiment: Experiment, study: Study) -> list[str]:
    theirs = defaultdict(list)
    for options in experiment.cells:
        for name, value in (experiment.paper.settings | options).items():
            theirs[name].append(value)
    asked = [name for name in (*study.fixed, *study.swept) if name not in theirs]
    found = []
    for name in distinct([*theirs, *asked]):
        if name in ("dataset", "n_epochs", "updates_per_epoch", *_EXECUTION):
            continue
        ours = distinct(study.settings(cell).get(name, "") for cell in study.cells)
        if other := [value for value in ours if value and value not in theirs[name]]:
            instead = "" if name == experiment.x else " or ".join(distinct(theirs[name]))
            found.append(f"{name} {', '.join(other)}" + (f", not {instead}" if instead else ""))
    return found


_EXECUTION = ("engine", "kernel", "threads", "no_cuda", "data_dir")


def _claims_tables(findings: list[Finding], departed: bool) -> list[Table]:
    """Claims without runs are folded away, as they can be most of them."""
    tested = [finding for finding in findings if finding.ours.n]
    untested = [finding for finding in findings if not finding.ours.n]
    tables = [_claims_table(group, departed) for group in (tested, untested) if group]
    if tested and untested:
        tables[1].folded = f"Undecided for want of runs: {len(untested)} more"
    return tables


def _claims_table(findings: list[Finding], departed: bool) -> Table:
    rows = [
        [
            Entry(finding.claim, f"({finding.measure})"),
            Entry(
                finding.verdict, "" if finding.ours.n else "no runs to judge by", finding.verdict
            ),
            Entry(number(finding.published, sign="+")),
            estimate_entry(finding.ours, sign="+"),
            Entry(str(finding.ours.n)),
        ]
        for finding in findings
    ]
    caption = "The paper's claims, judged by our 95% intervals."
    caption += " The verdicts are about these runs, which differ from the paper's." * departed
    return Table(caption, ["claim", "verdict", "published", "ours", "n"], rows, 2)


def _claims_sheet(view: View, findings: list[Finding]) -> str:
    header = "dataset claim measure verdict published ours ci_low ci_high n"
    rows: list[list[Field]] = [
        [view.study.dataset, f.claim, f.measure, f.verdict, f.published, *f.ours[:4]]
        for f in findings
    ]
    return to_csv([header.split(), *rows])
