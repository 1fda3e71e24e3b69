"""Which runs train together."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from compolab.experiments.sweep.manifest import Run
from compolab.runs import RunFolder

Stack = list[Run]


class Plan(NamedTuple):
    """A game's answer for one run: runs with equal keys can share a stack of up to `size`."""

    key: str
    size: int


def make_stacks(runs: Sequence[Run], plans: Sequence[Plan], workers: int) -> list[Stack]:
    """Started runs keep their recorded stacks. New ones are split so that no worker idles."""
    resumed: dict[object, Stack] = defaultdict(list)
    new: dict[Plan, Stack] = defaultdict(list)
    claims: Counter[object] = Counter()
    for run, plan in zip(runs, plans, strict=True):
        folder = RunFolder(run.folder)
        execution = folder.config().get("execution") if folder.started else None
        if execution:
            recorded = (plan.key, json.dumps(execution["stack"], sort_keys=True))
            # Twin stacks, of cells that differ only by spelling out a default, stay apart.
            claims[recorded, execution["slot"]] += 1
            resumed[recorded, claims[recorded, execution["slot"]]].append(run)
        else:
            new[plan].append(run)

    counts = {plan: math.ceil(len(group) / plan.size) for plan, group in new.items()}
    while new and (len(resumed) + sum(counts.values())) % workers:
        fullest = max(new, key=lambda plan: len(new[plan]) / counts[plan])
        if counts[fullest] == len(new[fullest]):
            break
        counts[fullest] += 1
    return [*resumed.values(), *(part for p in new for part in _split(new[p], counts[p]))]


def _split(runs: Stack, parts: int) -> list[Stack]:
    return [runs[len(runs) * i // parts : len(runs) * (i + 1) // parts] for i in range(parts)]
