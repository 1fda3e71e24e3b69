"""The reconstruction game with 30 positions: a vocabulary of 1,000 against one of 10.

    python benchmarks/vocabulary.py

It times an update and a validation of one run, at noise 0.1. For the large vocabulary it also
times them with one-hots in place of ids.
"""

import statistics
import time
from unittest.mock import patch

from updates import Side, build

from games.runner import stack

TURNS = 3
VARIANTS = {"10": (10, 64), "1,000, ids": (1000, 64), "1,000, one-hots": (1000, 1000)}


def milliseconds(trainer) -> tuple[float, float]:
    """Of an update, and of a validation."""
    times = []
    for validation_freq in (0, 1):
        trainer.validation_freq, start = validation_freq, time.process_time()
        trainer.train(1)
        times.append((time.process_time() - start) * 1e3)
    return times[0] / len(trainer.train_data), times[1] - times[0]


def main() -> None:
    print(f"{'Milliseconds':<44}{'update':>8}{'validation':>12}")
    for agents in ("--estimator gumbel", "--estimator reinforce"):
        for name, (size, largest_one_hot) in VARIANTS.items():
            flags = f"--preset quick --noise 0.1 --max_len 30 --vocab_size {size} {agents}"
            with patch.object(stack, "MAX_ONE_HOT", largest_one_hot):
                trainer, _ = build(Side("games.reconstruction", flags, updates=5))
            turns = [milliseconds(trainer) for _ in range(TURNS)]
            update, validation = map(statistics.median, zip(*turns, strict=True))
            print(f"{agents:<24}{name:<20}{update:8.0f}{validation:12.0f}", flush=True)


if __name__ == "__main__":
    main()
