"""What a population costs: an update of 16 pairs against one of a lone pair, and memory.

python benchmarks/populations.py
"""

import argparse
import gc
import resource
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

from games.runner.population.stack import PopulationStack
from games.runner.preparing import prepare
from games.runner.stack import Stack
from games.runner.training import fast_cpu
from games.spec import find_game

GAMES = {
    "images, default": ("games.noisy_images", ""),
    "symbolic": ("games.noisy_images", "--preset quick --dataset symbolic"),
    "referential": ("games.referential", ""),
    "reconstruction": ("games.reconstruction", ""),
}
SIZES = (10, 20, 40, 80, 160)


def updater(game: str, flags: str) -> Callable[[int], float]:
    """A function that makes so many updates, and returns the CPU seconds for each."""
    with tempfile.TemporaryDirectory() as folder:
        params = [*flags.split(), "--random_seed=0", "--no_cuda", f"--out_dir={folder}"]
        run = prepare(find_game(game), params)
    stack = (PopulationStack if run.options.is_population else Stack)(run, [run.member])

    def update(times: int) -> float:
        start = time.process_time()
        for batch in stack.batches.training(times):
            stack.played(*batch)[0].backward()
            stack.optimizer.step()
            stack.optimizer.zero_grad()
        return (time.process_time() - start) / times

    update(3)
    return update


def speed(rounds: int) -> None:
    print("game             1 pair, ms  16 pairs, ms  ratio")
    for name, (game, flags) in GAMES.items():
        both = [updater(game, f"{flags} --pairs {pairs}") for pairs in (1, 16)]
        times = [[update(20) for update in both] for _ in range(rounds)]
        lone, many = (1000 * min(column) for column in zip(*times, strict=True))
        print(f"{name:16} {lone:10.2f} {many:13.2f} {many / lone:6.1f}", flush=True)


def memory() -> None:
    """Whole runs, with their validation. Each is larger than the last, and so sets the peak."""
    print("agents  peak MB  MB for each added agent")
    peaks, quiet = [], StringIO()
    for index, size in enumerate(SIZES):
        flags = f"--pairs {size // 2} --n_values 6 --n_epochs 1 --updates_per_epoch 3 --no_cuda"
        with (
            tempfile.TemporaryDirectory() as folder,
            redirect_stdout(quiet),
            redirect_stderr(quiet),
        ):
            find_game("games.reconstruction").main([*flags.split(), "--out_dir", folder])
        gc.collect()
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)  # On Linux.
        added = f"{(peaks[-1] - peaks[-2]) / (size - SIZES[index - 1]):.2f}" if index else ""
        print(f"{size:6} {peaks[-1]:8.0f}  {added}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("speed", "memory"))
    parser.add_argument("--rounds", type=int, default=5, help="the fastest of so many counts")
    args = parser.parse_args()
    if args.only != "speed":  # First, while the process is still small.
        memory()
    if args.only != "memory":
        with fast_cpu(threads=1):
            speed(args.rounds)
