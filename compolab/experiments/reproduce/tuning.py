"""`compolab reproduce methods`: tune each method on low seeds, and compare them on fresh ones."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from compolab.errors import InputError
from compolab.experiments.report import build
from compolab.experiments.report.cells import describe
from compolab.experiments.report.document import Table
from compolab.experiments.report.logs import Row, read_run
from compolab.experiments.report.study import make_study
from compolab.experiments.report.tables import number
from compolab.experiments.report.view import View
from compolab.experiments.reproduce import rivals
from compolab.experiments.reproduce.training import FIRST_SEED, transmit
from compolab.experiments.sweep.grid import Values
from compolab.experiments.sweep.launch import Execution, run_sweep
from compolab.experiments.sweep.manifest import read_manifest

METRICS = ("topsim", "posdis", "zero_shot_acc", "transmission_mean_acc", "train_acc")


def tuning_score(runs: list[Row]) -> float:
    """The mean of topsim and zero-shot accuracy. A failed run or an undefined value counts as 0."""
    return float(pd.DataFrame(runs, columns=["topsim", "zero_shot_acc"]).fillna(0).mean(axis=None))


@dataclass
class Tuner:
    game: str
    budget: rivals.Budget
    folder: Path
    execution: Execution | None
    """None to train nothing, and read what the folder holds."""
    tried: list[Row] = field(default_factory=list)
    """A row for each candidate, with its score."""

    def final_runs(self, seeds: Sequence[int]) -> list[Row]:
        """All methods keep the plain game's learning rate, so they differ only in their flags."""
        chosen = self._best("rates", {rivals.PLAIN: rivals.RATES})
        candidates = {
            method: [chosen[rivals.PLAIN] | flags for flags in each]
            for method, each in rivals.candidates(self.budget.updates).items()
        }
        ranked = self._best("strengths", candidates)
        chosen |= {method: ranked[method] for method in candidates}
        chosen |= self._best("combinations", {rivals.COMBINED: rivals.combinations(ranked)})
        results = zip(chosen, self._train("finals", list(chosen.values()), seeds), strict=True)
        return [
            run | {"options": {"game": self.game, "method": method}}
            for method, runs in results
            for run in runs
        ]

    def _best(self, stage: str, candidates: Mapping[str, list[Values]]) -> dict[str, Values]:
        """Each method's best flags, with the best method first."""
        methods, flags = zip(*((m, f) for m, each in candidates.items() for f in each), strict=True)
        scores = map(tuning_score, self._train(stage, flags, range(self.budget.tuning_seeds)))
        rows = pd.DataFrame({"game": self.game, "method": methods, "score": scores})
        best = rows.sort_values("score", ascending=False, kind="stable").drop_duplicates("method")
        rows = rows.assign(flags=list(map(describe, flags)), chosen=rows.index.isin(best.index))
        self.tried += rows.to_dict("records")
        return {methods[row]: flags[row] for row in best.index}

    def _train(self, stage: str, flags: Sequence[Values], seeds: Sequence[int]) -> list[list[Row]]:
        """The runs of each candidate."""
        folder, final = self.folder / self.game / stage, stage == "finals"
        base = rivals.GAMES[self.game] | {"updates_per_epoch": self.budget.updates}
        if "vision" in base:
            # Pretrained vision fixes the held-out meanings, so the final runs get their own.
            base["vision_seed"] = FIRST_SEED if final else 0
            base["vision_updates"] = min(1500, self.budget.updates)
        cells = [base | each for each in flags]
        if self.execution:
            print(f"{self.game}: {stage}", file=sys.stderr)
            run_sweep(f"games.{self.game}", cells, seeds, folder, self.execution)
            rate = rivals.NEW_RECEIVER_RATES[self.game]
            if final and not transmit(folder, ["--updates=100", "--every=5", f"--lr={rate}"]):
                raise InputError(f"new receivers could not be trained on the runs in {folder}")
        runs = read_manifest(folder).runs
        by_cell = [[read_run(run) for run in runs if run.options == cell] for cell in cells]
        if not all(by_cell):
            raise InputError(f"{folder} holds another --scale, or its tuning hasn't finished")
        return by_cell


def compare(tuners: Sequence[Tuner], seeds: Sequence[int], folder: Path) -> bool:
    """Train what is missing and write the report. Returns whether every final run finished."""
    runs = [run for tuner in tuners for run in tuner.final_runs(seeds)]
    note = f"Some seeds are below {FIRST_SEED}, where methods are tuned."
    study = make_study(folder, "", runs, [note] * any(run["seed"] < FIRST_SEED for run in runs))
    metrics = [name for name in METRICS if name in study.metrics]
    view = View(study, "method", metrics, baseline={"method": rivals.PLAIN})
    page = build.compose(view, figures=False)

    tried = pd.DataFrame([row for tuner in tuners for row in tuner.tried])
    words = [(name.capitalize(), tried[name]) for name in ("game", "method", "flags")]
    chosen = tried["chosen"].map({True: "yes", False: ""})
    numbers = [("Score", map(number, tried["score"])), ("Chosen", chosen)]
    caption = "Each candidate's mean of topsim and zero-shot accuracy, on the tuning seeds."
    page.sections["Tuning"] = [Table("tuning", caption, words, numbers)]
    build.write(view, page, folder / "report", {"tuning.csv": tried})
    return len(study.finished) == len(runs)
