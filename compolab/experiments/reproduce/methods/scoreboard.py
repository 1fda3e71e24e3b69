"""The contests' tables: who wins where, and every run behind them."""

import math
from collections.abc import Sequence
from pathlib import Path

from compolab.experiments.report import terminal
from compolab.experiments.report.document import (
    Document,
    Entry,
    Section,
    Table,
    to_html,
    to_latex,
    to_markdown,
)
from compolab.experiments.report.sheets import Field, to_csv
from compolab.experiments.report.tables import number
from compolab.experiments.reproduce.experiment import FIRST_SEED
from compolab.experiments.reproduce.methods.contest import Contest, Trial
from compolab.experiments.statistics import mean_interval, paired_difference
from compolab.files.writing import write_bytes

METRICS = {
    "topsim": "topsim",
    "posdis": "posdis",
    "zero_shot_acc": "zero-shot acc",
    "transmission_mean_acc": "new receiver",
    "train_acc": "train acc",
}
FEWEST_SEEDS = 5  # With fewer, a bootstrap interval is far too narrow to mark a winner.
CAPTION = (
    "Means over all seeds. ↑ and ↓: the paired 95% interval against no pressure excludes 0. Bold:"
    " the best mean, and those whose paired interval against it includes 0. New receiver: its"
    " mean test accuracy over its first 100 updates."
)


def write(contests: Sequence[Contest], out_dir: Path) -> None:
    finals = [result for each in contests for trial in each.finals for result in trial.results]
    datasets = dict.fromkeys(str(r.config["dataset"]) for r in finals if r.config)
    facts = {"Updates per run": f"{contests[0].budget.updates:,}"}
    document = Document("methods: rival ways to compositionality", "; ".join(datasets), facts)
    if left_out := sum(result.state != "finished" for result in finals):
        document.warnings.append(f"{left_out} runs failed or haven't finished, and are left out.")
    if any(result.seed < FIRST_SEED for result in finals):
        document.warnings.append(f"Some seeds are below {FIRST_SEED}, where methods are tuned.")
    document.sections = [
        Section("Scoreboard", [scoreboard(contests)]),
        Section("Tuning", [_tuning(contests)]),
    ]
    files = {
        "index.html": to_html(document),
        "tables.md": to_markdown(document),
        "tables.tex": to_latex(document),
        "runs.csv": _sheet(contests),
    }
    out_dir.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        write_bytes(out_dir / name, text.encode())
    terminal.show(document, out_dir / "index.html")


def scoreboard(contests: Sequence[Contest]) -> Table:
    rows = [
        [
            *map(Entry, (contest.game, trial.method, str(len(trial.by_seed("topsim"))))),
            *(score(trial, contest.finals, metric) for metric in METRICS),
        ]
        for contest in contests
        for trial in contest.finals
    ]
    return Table(CAPTION, ["game", "method", "seeds", *METRICS.values()], rows, 2)


def score(trial: Trial, rivals: Sequence[Trial], metric: str) -> Entry:
    """The first of `rivals` is the control."""
    values = trial.by_seed(metric)
    best = max(rivals, key=lambda each: _mean(each, metric))
    gain, gap = (paired_difference(values, each.by_seed(metric)) for each in (rivals[0], best))
    mean = mean_interval(list(values.values()))
    marks = [f"({mean.n} defined)"] if mean.n < len(values) else []
    if gain.n >= FEWEST_SEEDS and (gain.low > 0 or gain.high < 0):
        marks.insert(0, "↑" if gain.low > 0 else "↓")
    emphasis = "best" if gap.n >= FEWEST_SEEDS and gap.high >= 0 else ""
    return Entry(number(mean.value, 3), " ".join(marks), emphasis)


def _mean(trial: Trial, metric: str) -> float:
    mean = mean_interval(list(trial.by_seed(metric).values()))
    return mean.value if mean.n else -math.inf


def _tuning(contests: Sequence[Contest]) -> Table:
    rows = []
    for contest in contests:
        chosen = [trial.flags for trial in contest.finals]
        for trial in contest.tuning:
            merit = Entry(number(trial.merit, 2), "", "best" if trial.flags in chosen else "")
            rows.append([*map(Entry, (contest.game, trial.method, _flags(trial))), merit])
    caption = (
        f"Each candidate's mean of topsim and zero-shot accuracy, on {contest.budget.tuning_seeds}"
        " seeds from 0. Bold: chosen."
    )
    return Table(caption, ["game", "method", "flags", "merit"], rows, 3)


def _sheet(contests: Sequence[Contest]) -> str:
    rows: list[list[Field]] = [["game", "dataset", "method", "flags", "seed", "state", *METRICS]]
    for contest in contests:
        for trial in contest.finals:
            for run in trial.results:
                names = contest.game, run.config.get("dataset", ""), trial.method, _flags(trial)
                scores = (run.final.get(metric, math.nan) for metric in METRICS)
                rows.append([*names, run.seed, run.state, *scores])
    return to_csv(rows)


def _flags(trial: Trial) -> str:
    return ", ".join(f"{name} {value}" for name, value in trial.flags.items())
