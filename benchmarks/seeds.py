"""100 whole runs of examples/my_game.py in one stack, against a seed at a time.

    python benchmarks/seeds.py

Unlike updates.py, this counts validations and the writing of folders, and both sides are ours.
A seed at a time is timed on 3 seeds before the stack and 3 after it.
"""

import io
import sys
import time
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from my_game import GAME


def seconds_per_run(seeds: Sequence[int], *flags: str) -> float:
    quiet = io.StringIO()
    with TemporaryDirectory() as folder, redirect_stdout(quiet), redirect_stderr(quiet):
        start = time.process_time()
        GAME.main_many([[f"--random_seed={x}", f"--out_dir={folder}/{x}", *flags] for x in seeds])
        return (time.process_time() - start) / len(seeds)


def main() -> None:
    seconds_per_run([0], "--n_epochs=1")  # The first run pays for imports.
    alone = [seconds_per_run([seed]) for seed in range(100, 103)]
    stacked = seconds_per_run(range(100, 200))
    alone += [seconds_per_run([seed]) for seed in range(103, 106)]
    mean = sum(alone) / len(alone)
    print(f"CPU seconds per run: {mean:.2f} alone, {stacked:.2f} stacked, {mean / stacked:.1f}×")


if __name__ == "__main__":
    main()
