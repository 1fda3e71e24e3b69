"""The report that compares the tuned methods."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from compolab.experiments.report import build, terminal
from compolab.experiments.report.document import Table
from compolab.experiments.report.study import make_study
from compolab.experiments.report.tables import number
from compolab.experiments.report.view import View
from compolab.experiments.reproduce.experiment import FIRST_SEED
from compolab.experiments.reproduce.methods.design import PLAIN
from compolab.experiments.reproduce.methods.tuning import Tuner

METRICS = ("topsim", "posdis", "zero_shot_acc", "transmission_mean_acc", "train_acc")


def compare(tuners: Sequence[Tuner], seeds: Sequence[int], folder: Path) -> bool:
    """Train what is missing and write the report. Returns whether every final run finished."""
    runs = pd.concat([tuner.final_runs(seeds) for tuner in tuners], ignore_index=True)
    notes = [f"Some seeds are below {FIRST_SEED}, where methods are tuned."]
    study = make_study(folder, "", runs, notes=notes if runs["seed"].min() < FIRST_SEED else [])
    metrics = [name for name in METRICS if name in study.metrics]
    view = View(study, "method", metrics, baseline={"method": PLAIN})
    document = build.compose(view, figures=False)

    tried = pd.DataFrame([row for tuner in tuners for row in tuner.tried])
    words = [(name.capitalize(), tried[name]) for name in ("game", "method", "flags")]
    numbers = [
        ("Score", map(number, tried["score"])),
        ("Chosen", tried["chosen"].map({True: "yes", False: ""})),
    ]
    caption = "Each candidate's mean of topsim and zero-shot accuracy, on the tuning seeds."
    document.sections["Tuning"] = [Table("tuning", caption, words, numbers)]
    build.write(view, document, folder / "report", {"tuning.csv": tried})
    terminal.show(document, folder / "report" / build.PAGE)
    return len(study.finished) == len(runs)
