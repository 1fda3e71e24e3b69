"""One game's contest: tune each method on low seeds, then run the winners on fresh ones."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from compolab.errors import InputError
from compolab.experiments.report.results import Result, read_result
from compolab.experiments.reproduce.experiment import FIRST_SEED
from compolab.experiments.reproduce.methods import design
from compolab.experiments.reproduce.transmission import transmit
from compolab.experiments.sweep.grid import Values, distinct_cells
from compolab.experiments.sweep.launch import Execution, run_sweep
from compolab.experiments.sweep.manifest import read_manifest

TRANSMIT_FLAGS = ("--updates=100", "--every=5")


class Trial(NamedTuple):
    """A method with certain flags, and its runs."""

    method: str
    flags: Values
    results: list[Result]

    def by_seed(self, metric: str) -> dict[int, float]:
        finished = (result for result in self.results if result.state == "finished")
        return {result.seed: result.final.get(metric, math.nan) for result in finished}

    @property
    def merit(self) -> float:
        """What tuning maximises. A run that diverged or says only one thing counts as 0."""
        scores = [*self.by_seed("topsim").values(), *self.by_seed("zero_shot_acc").values()]
        return sum(score for score in scores if not math.isnan(score)) / (2 * len(self.results))


@dataclass
class Contest:
    game: str
    budget: design.Budget
    folder: Path
    execution: Execution | None
    """None to train nothing, and read what the folder holds."""
    tuning: list[Trial] = field(default_factory=list)
    finals: list[Trial] = field(default_factory=list)

    def run(self, seeds: Sequence[int]) -> None:
        """Every method keeps the plain game's learning rate, so its own flags alone differ."""
        (plain,) = self._best("rates", {design.PLAIN: design.RATES})
        rivals = {
            method: [plain.flags | flags for flags in each]
            for method, each in design.candidates(self.budget.updates).items()
        }
        winners = self._best("strengths", rivals)
        ranked = {t.method: t.flags for t in sorted(winners, key=lambda trial: -trial.merit)}
        winners += self._best("combinations", {design.COMBINED: design.combinations(ranked)})
        entrants = [(trial.method, trial.flags) for trial in (plain, *winners)]
        self.finals = self._trials("finals", entrants, seeds)

    def _best(self, stage: str, candidates: Mapping[str, list[Values]]) -> list[Trial]:
        entrants = [(method, flags) for method, each in candidates.items() for flags in each]
        trials = self._trials(stage, entrants, range(self.budget.tuning_seeds))
        self.tuning += trials
        return [
            max((t for t in trials if t.method == method), key=lambda trial: trial.merit)
            for method in candidates
        ]

    def _trials(
        self, stage: str, entrants: list[tuple[str, Values]], seeds: Sequence[int]
    ) -> list[Trial]:
        folder, final = self.folder / self.game / stage, stage == "finals"
        base = design.GAMES[self.game] | {"updates_per_epoch": self.budget.updates}
        if "vision" in base:
            # Pretrained vision fixes the held-out meanings, so the finals get their own.
            base["vision_seed"] = FIRST_SEED if final else 0
            base["vision_updates"] = min(1500, self.budget.updates)
        cells = [distinct_cells([base | flags])[0] for _, flags in entrants]
        if self.execution:
            print(f"{self.game}: {stage}", file=sys.stderr)
            run_sweep(f"games.{self.game}", cells, seeds, folder, self.execution)
        runs = read_manifest(folder).runs
        by_cell = [[run for run in runs if run.options == cell] for cell in cells]
        if not all(by_cell):
            raise InputError(f"{folder} holds another --scale, or its tuning hasn't finished")
        teaching = (*TRANSMIT_FLAGS, f"--lr={design.NEW_RECEIVER_RATES[self.game]}")
        if final and self.execution and not transmit(chain(*by_cell), teaching):
            raise InputError(f"new receivers could not be trained on the runs in {folder}")
        return [
            Trial(method, flags, [read_result(run) for run in each])
            for (method, flags), each in zip(entrants, by_cell, strict=True)
        ]
