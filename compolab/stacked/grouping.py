"""Which runs train together, and in which slots. Needs no torch."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Member = dict[str, Any]
"""The options in which a run may differ from the others of its stack, such as its seed."""


@dataclass(frozen=True)
class Candidate:
    """A run to be trained. Runs with equal keys can share a stack of up to `size`."""

    key: str
    size: int
    member: Member
    recorded: dict[str, Any] | None = None
    """The `stack` (its members) and the `slot` that the run began in, if it has begun."""


@dataclass
class Group:
    """A stack's members, and for each slot whose run is at hand, that candidate's index."""

    key: str
    members: list[Member]
    slots: dict[int, int]


def group_into_stacks(candidates: Sequence[Candidate], workers: int = 1) -> list[Group]:
    """Rounding depends on a stack's shape, so a run that has begun keeps its stack and slot.

    New runs are split so that none of the `workers` idles.
    """
    begun: dict[str, list[Group]] = defaultdict(list)
    for index, run in enumerate(candidates):
        if run.recorded:
            members, slot = run.recorded["stack"], run.recorded["slot"]
            # Two stacks can have equal members, if their cells only spell a default differently.
            homes = (g for g in begun[run.key] if g.members == members and slot not in g.slots)
            if (group := next(homes, None)) is None:
                begun[run.key].append(group := Group(run.key, members, {}))
            group.slots[slot] = index

    new: dict[tuple[str, int], list[int]] = defaultdict(list)
    for index, run in enumerate(candidates):
        if not run.recorded and not _take_free_slot(begun.get(run.key, []), run.member, index):
            new[run.key, run.size].append(index)

    groups = [group for same_key in begun.values() for group in same_key]
    counts = {kind: math.ceil(len(runs) / kind[1]) for kind, runs in new.items()}
    while new and (len(groups) + sum(counts.values())) % workers:
        fullest = max(new, key=lambda kind: len(new[kind]) / counts[kind])
        if counts[fullest] == len(new[fullest]):
            break
        counts[fullest] += 1
    for (key, size), runs in new.items():
        n_parts = counts[key, size]
        for part in range(n_parts):
            indices = runs[len(runs) * part // n_parts : len(runs) * (part + 1) // n_parts]
            members = [candidates[index].member for index in indices]
            groups.append(Group(key, members, dict(enumerate(indices))))
    return groups


def _take_free_slot(groups: Sequence[Group], member: Member, index: int) -> bool:
    """A kill while a stack writes its folders leaves some members without one."""
    for group in groups:
        for slot, listed in enumerate(group.members):
            if slot not in group.slots and listed == member:
                group.slots[slot] = index
                return True
    return False
