"""Which runs train together, and in which slots."""

from collections import defaultdict
from typing import Any

from games.shared.run import Run

Members = list[dict[str, Any]]
"""The seed, noise and ct of each slot of a stack."""


def into_stacks(runs: list[Run]) -> list[tuple[Members, dict[int, Run]]]:
    """Each stack's members, and the runs at hand by slot.

    Rounding depends on a stack's shape, so a started run goes on in the one its folder records.
    """
    stacks: list[tuple[str, Members, dict[int, Run]]] = []

    def seat(run: Run, recorded: Members | None, slot: int | None) -> bool:
        for key, members, seated in stacks:
            if key == run.stack_key and recorded in (None, members) and run.member in members:
                place = members.index(run.member) if slot is None else slot
                if seated.setdefault(place, run) is run:
                    return True
        return False

    for run in filter(lambda run: run.folder.started, runs):
        execution = run.folder.config()["execution"]
        if not seat(run, execution["stack"], execution["slot"]):
            stacks.append((run.stack_key, execution["stack"], {execution["slot"]: run}))
    new: dict[str, list[Run]] = defaultdict(list)
    for run in filter(lambda run: not run.folder.started, runs):
        # A kill while a stack writes its folders leaves some of its members without one.
        if not seat(run, None, None):
            new[run.stack_key].append(run)
    fresh = [([run.member for run in group], dict(enumerate(group))) for group in new.values()]
    return [(members, seated) for _, members, seated in stacks] + fresh
