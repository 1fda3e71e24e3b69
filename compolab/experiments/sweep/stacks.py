"""Which runs train together. A stack is planned once, and sweep.json keeps its number."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from compolab.experiments.sweep.manifest import StackedRuns, SweepRun
from compolab.files.runs import RunFolder
from compolab.stacked.grouping import Candidate, Member, group_into_stacks


@dataclass(frozen=True)
class Plan:
    """A game's answer for one run: runs with equal keys can share a stack of up to `size`."""

    key: str = ""
    size: int = 1
    member: Member = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)
    outdated: list[str] = field(default_factory=list)
    """The options whose default is no longer the one that the sweep keeps."""
    inputs: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    """For a stock game, the path behind each of the `inputs`."""


def make_stacks(
    runs: Sequence[SweepRun], plans: Sequence[Plan], workers: int, first_number: int = 0
) -> list[StackedRuns]:
    """Runs that have no stack yet get one, numbered from `first_number`."""
    kept: dict[object, StackedRuns] = defaultdict(list)
    new, candidates = [], []
    for run, plan in zip(runs, plans, strict=True):
        run = replace(run, inputs=plan.inputs, files=plan.files)
        if run.stack is not None:
            kept[plan.key, run.stack].append(run)
            continue
        folder = RunFolder(run.folder)
        recorded = folder.config().get("execution") if folder.started else None
        new.append(run)
        candidates.append(Candidate(plan.key, plan.size, plan.member, recorded))
    numbered = [
        [replace(new[index], stack=number) for _, index in sorted(group.slots.items())]
        for number, group in enumerate(group_into_stacks(candidates, workers), first_number)
    ]
    return [*kept.values(), *numbered]
