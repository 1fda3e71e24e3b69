"""Tuning each method on low seeds, and running its best candidate on fresh ones."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from compolab.errors import InputError
from compolab.experiments.report.logs import read_run
from compolab.experiments.report.settings import as_settings, describe
from compolab.experiments.reproduce.experiment import FIRST_SEED
from compolab.experiments.reproduce.methods import design
from compolab.experiments.reproduce.transmission import transmit
from compolab.experiments.sweep.grid import Values, distinct_cells
from compolab.experiments.sweep.launch import Execution, run_sweep
from compolab.experiments.sweep.manifest import read_manifest


def tuning_score(runs: pd.DataFrame) -> float:
    """The mean of topsim and zero-shot accuracy. A failed run or an undefined value counts as 0."""
    return float(runs.reindex(columns=["topsim", "zero_shot_acc"]).fillna(0).mean(axis=None))


@dataclass
class Tuner:
    game: str
    budget: design.Budget
    folder: Path
    execution: Execution | None
    """None to train nothing, and read what the folder holds."""
    tried: list[dict[str, object]] = field(default_factory=list)
    """A row for each candidate, with its score."""

    def final_runs(self, seeds: Sequence[int]) -> pd.DataFrame:
        """All methods keep the plain game's learning rate, so they differ only in their flags."""
        chosen = self._best("rates", {design.PLAIN: design.RATES})
        rivals = {
            method: [chosen[design.PLAIN] | flags for flags in each]
            for method, each in design.candidates(self.budget.updates).items()
        }
        ranked = self._best("strengths", rivals)
        chosen |= {method: ranked[method] for method in rivals}
        chosen |= self._best("combinations", {design.COMBINED: design.combinations(ranked)})
        results = self._train("finals", list(chosen.values()), seeds)
        return pd.concat(
            runs.assign(options=[{"game": self.game, "method": method}] * len(runs))
            for method, runs in zip(chosen, results, strict=True)
        )

    def _best(self, stage: str, candidates: Mapping[str, list[Values]]) -> dict[str, Values]:
        """Each method's best flags, with the best method first."""
        methods, flags = zip(*((m, f) for m, each in candidates.items() for f in each), strict=True)
        scores = map(tuning_score, self._train(stage, flags, range(self.budget.tuning_seeds)))
        rows = pd.DataFrame({"game": self.game, "method": methods, "score": scores})
        best = rows.sort_values("score", ascending=False, kind="stable").drop_duplicates("method")
        rows["flags"] = [describe(as_settings(each)) for each in flags]
        self.tried += rows.assign(chosen=rows.index.isin(best.index)).to_dict("records")
        return {methods[row]: flags[row] for row in best.index}

    def _train(
        self, stage: str, candidates: Sequence[Values], seeds: Sequence[int]
    ) -> list[pd.DataFrame]:
        """The runs of each candidate."""
        folder, final = self.folder / self.game / stage, stage == "finals"
        base = design.GAMES[self.game] | {"updates_per_epoch": self.budget.updates}
        if "vision" in base:
            # Pretrained vision fixes the held-out meanings, so the final runs get their own.
            base["vision_seed"] = FIRST_SEED if final else 0
            base["vision_updates"] = min(1500, self.budget.updates)
        cells = [distinct_cells([base | flags])[0] for flags in candidates]
        if self.execution:
            print(f"{self.game}: {stage}", file=sys.stderr)
            run_sweep(f"games.{self.game}", cells, seeds, folder, self.execution)
        if self.execution and final:
            rate = design.NEW_RECEIVER_RATES[self.game]
            if not transmit(folder, ["--updates=100", "--every=5", f"--lr={rate}"]):
                raise InputError(f"new receivers could not be trained on the runs in {folder}")
        runs = read_manifest(folder).runs
        by_cell = [[read_run(run) for run in runs if run.options == cell] for cell in cells]
        if not all(by_cell):
            raise InputError(f"{folder} holds another --scale, or its tuning hasn't finished")
        return list(map(pd.DataFrame, by_cell))
