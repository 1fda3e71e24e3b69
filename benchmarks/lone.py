"""The cost of a lone run's update, against the same update in another checkout.

    git worktree add ../before 816c849 && (cd ../before && python setup.py build_ext --inplace)
    python benchmarks/lone.py ../before

Each checkout trains in a process of its own, and they take turns.
"""

import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import Any

TURNS = 25
UPDATES = {"IMAGES": 20, "SYMBOLIC": 50, "RECONSTRUCTION": 40}  # By their names in updates.py.


def enter(checkout: Path) -> None:
    sys.path[:0] = [str(checkout), str(checkout / "benchmarks")]


@cache
def trainer_for(name: str) -> Any:
    import updates

    built = updates.build(replace(getattr(updates, name), updates=UPDATES[name]))
    return built[0] if isinstance(built, tuple) else built


def take_turn(name: str) -> float:
    trainer, start = trainer_for(name), time.process_time()
    trainer.train(1)
    return (time.process_time() - start) * 1e3 / UPDATES[name]


def main(other: Path) -> None:
    print("Milliseconds per update: there, here, and the median of here / there")
    with ExitStack() as stack:
        pools = [
            stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"), enter, (checkout,)))
            for checkout in (other.resolve(), Path(__file__).resolve().parents[1])
        ]
        for name in UPDATES:
            turns = [[x.submit(take_turn, name).result() for x in pools] for _ in range(1 + TURNS)]
            there, here = map(statistics.median, zip(*turns[1:], strict=True))
            ratio = statistics.median(new / old for old, new in turns[1:])
            print(f"{name.lower():<16}{there:7.2f}{here:7.2f}{ratio:7.2f}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
