"""The README's commands for the two paper games: CPU time, peak memory and result.

    python benchmarks/commands.py [noisy_images | reconstruction]

The first seed starts with an empty cache, so it also renders the images and pretrains the vision.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile

FLAGS = {"noisy_images": "--noise 0.1 --vocab_size 5", "reconstruction": "--ct 0.1"}
SEEDS = range(100, 105)
SHOWN = ("acc", "acc_attr", "topsim")


def measure(game: str, seed: int, cache: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        flags = [*f"{FLAGS[game]} --random_seed {seed} --out_dir".split(), folder]
        process = subprocess.Popen(
            [sys.executable, "-m", f"games.{game}", *flags],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"COMPOLAB_CACHE": cache},
        )
        last = json.loads(process.stdout.readlines()[-1])
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"games.{game} failed with seed {seed}")
    cost = {"seconds": usage.ru_utime + usage.ru_stime, "MB": usage.ru_maxrss / 1024}
    return cost | {name: last[name] for name in SHOWN}


def show(label: str, values: dict[str, float]) -> None:
    cells = (f"{name} {value:.{3 if name in SHOWN else 0}f}" for name, value in values.items())
    print(f"{label:<27}{'   '.join(cells)}", flush=True)


if __name__ == "__main__":
    for game in sys.argv[1:] or FLAGS:
        results = []
        with tempfile.TemporaryDirectory() as cache:
            for seed in SEEDS:
                results.append(measure(game, seed, cache))
                show(f"{game}, seed {seed}", results[-1])
        later = results[1:]
        means = {name: statistics.mean(result[name] for result in later) for name in later[0]}
        show("mean, without the first", means)
