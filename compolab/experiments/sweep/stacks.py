"""Which runs train together."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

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
    for run, plan, execution in zip(runs, plans, _executions(runs, plans), strict=True):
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


def _executions(runs: Sequence[Run], plans: Sequence[Plan]) -> list[dict[str, Any] | None]:
    """Each run's recorded stack and slot.

    A kill while a stack writes its folders leaves some members without one. The others list them.
    """
    folders = [RunFolder(run.folder) for run in runs]
    found = [folder.config().get("execution") if folder.started else None for folder in folders]
    stacks: dict[tuple[str, str], tuple[list[dict[str, Any]], set[int]]] = {}
    for plan, execution in zip(plans, found, strict=True):
        if execution:
            key = (plan.key, json.dumps(execution["stack"], sort_keys=True))
            stacks.setdefault(key, (execution["stack"], set()))[1].add(execution["slot"])
    for (plan_key, _), (members, taken) in stacks.items():
        for slot in set(range(len(members))) - taken:
            for index, (run, plan) in enumerate(zip(runs, plans, strict=True)):
                if not found[index] and plan.key == plan_key and _is_member(run, members[slot]):
                    found[index] = {"stack": members, "slot": slot}
                    break
    return found


def _is_member(run: Run, member: dict[str, Any]) -> bool:
    given = {**run.options, "random_seed": run.seed}
    return all(given.get(name, value) == value for name, value in member.items())


def _split(runs: Stack, parts: int) -> list[Stack]:
    return [runs[len(runs) * i // parts : len(runs) * (i + 1) // parts] for i in range(parts)]
