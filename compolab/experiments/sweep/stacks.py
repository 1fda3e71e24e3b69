"""Which runs train together. A run keeps its stack, because rounding depends on it."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from compolab.experiments.sweep.run import Stack, SweepRun
from compolab.stacked.grouping import Candidate, group_into_stacks


def make_stacks(
    runs: Sequence[SweepRun], n_workers: int, size: int | None = None, first_number: int = 0
) -> list[Stack]:
    """Runs that have no stack yet get one, numbered from `first_number`."""
    kept: dict[object, Stack] = defaultdict(list)
    for run in runs:
        if run.stack is not None:
            kept[run.plan.key, run.stack].append(run)
    new = [run for run in runs if run.stack is None]
    began_in = [x.on_disk.config().get("execution") if x.on_disk.started else None for x in new]
    parts = {} if any(began_in) else _whole_cells(new, size)
    candidates = [
        Candidate(
            f"{run.plan.key} {parts.get(run.folder.parent)}",
            size or run.plan.size,
            run.plan.member,
            execution,
        )
        for run, execution in zip(new, began_in, strict=True)
    ]
    groups = group_into_stacks(candidates)
    if len(kept) + len(groups) < n_workers:  # Small stacks cost more per run.
        groups = group_into_stacks(candidates, n_workers - len(kept))
    numbered = [
        [replace(new[index], stack=number) for _, index in sorted(group.slots.items())]
        for number, group in enumerate(groups, first_number)
    ]
    return [*kept.values(), *numbered]


def without_unbegun_stacks(runs: Sequence[SweepRun]) -> list[SweepRun]:
    begun = {run.stack for run in runs if run.on_disk.started}
    return [run if run.stack in begun else replace(run, stack=None) for run in runs]


def _whole_cells(runs: Sequence[SweepRun], size: int | None) -> dict[Path, int]:
    """A stack's index for each cell, where keeping its seeds together takes no more stacks."""
    kinds: dict[tuple[str, int], Counter[Path]] = defaultdict(Counter)
    for run in runs:
        kinds[run.plan.key, size or run.plan.size][run.folder.parent] += 1
    parts: dict[Path, int] = {}
    for (_, most), seeds in kinds.items():
        n_stacks = math.ceil(seeds.total() / most)
        split = {cell: index * n_stacks // len(seeds) for index, cell in enumerate(seeds)}
        if max(Counter(map(split.get, seeds.elements())).values()) <= most:
            parts |= split
    return parts
