"""Time `compolab report` on a made-up sweep the size of the noise paper's Table 1.

    python benchmarks/report.py [--levels 16] [--series 1] [--seeds 100] [--keep DIR]

The yardstick, timed in the same run, is reading the sweep's logs with `json.loads` alone.
"""

import argparse
import itertools
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from compolab.experiments.sweep.manifest import Manifest, write_manifest
from compolab.experiments.sweep.run import SweepRun

VALIDATIONS = 100
ATTRIBUTES = {"object_hue": ["red", "orange", "yellow", "green"], "shape": ["a", "b", "c", "d"]}
METRICS = [
    "loss",
    "acc",
    "acc_attr",
    "acc_noisy",
    "train_acc",
    "train_acc_attr",
    "topsim",
    "topsim_hamming",
    "topo_pearson",
    "posdis",
    "bosdis",
    "conflict_count",
    "context_independence",
    "entropy",
]


def invent_run(run: SweepRun, rng: np.random.Generator) -> None:
    run.folder.mkdir(parents=True)
    config = {"format_version": 1, "options": run.options}
    config |= {"dataset": "made-up numbers", "attributes": ATTRIBUTES}
    (run.folder / "config.json").write_text(json.dumps(config))
    (run.folder / "status.json").write_text('{"state": "finished"}')
    ends = rng.beta(8, 1 + 8 * run.options["noise"]) * rng.uniform(0.85, 1, len(METRICS))
    with (run.folder / "metrics.jsonl").open("w") as log:
        for epoch in range(1, VALIDATIONS + 1):
            values = dict(zip(METRICS, ends * (1 - np.exp(-epoch / 15)), strict=True))
            line = {"mode": "test", "epoch": epoch, "updates": 2000 * epoch}
            print(json.dumps(line | values), file=log)
    meanings = itertools.product(*ATTRIBUTES.values())
    rows = (f"{a},{b},{rng.integers(5)} {rng.integers(5)},1\n" for a, b in meanings)
    (run.folder / "language.csv").write_text("object_hue,shape,message,count\n" + "".join(rows))
    images = rng.integers(256, size=(16, 1, 1, 3), dtype=np.uint8).repeat(64, 1).repeat(64, 2)
    np.savez_compressed(run.folder / "samples.npz", meanings=list(np.ndindex(4, 4)), images=images)


def measure(folder: Path, levels: int, series: int, seeds: int) -> None:
    grid = itertools.product(range(series), range(levels), range(seeds))
    runs = [
        SweepRun(folder / f"{ct}-{level}-{seed}", {"noise": level / 50, "ct": ct / 10}, seed)
        for ct, level, seed in grid
    ]
    rng = np.random.default_rng(0)
    for run in runs:
        invent_run(run, rng)
    write_manifest(folder, Manifest("games.noisy_images", runs))

    start = time.process_time()
    for run in runs:
        list(map(json.loads, (run.folder / "metrics.jsonl").read_text().splitlines()))
    parsing = time.process_time() - start
    command = [sys.executable, "-m", "compolab", "report", str(folder)]
    start = time.perf_counter()
    subprocess.run(command, check=True, stderr=subprocess.PIPE)
    waited = time.perf_counter() - start
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = usage.ru_utime + usage.ru_stime
    print(f"{len(runs):,} runs of {VALIDATIONS} validations in {levels * series} cells")
    print(f"report: {waited:.1f} s, with {seconds:.1f} s of CPU")
    print(f"its largest process: {usage.ru_maxrss / 1024:.0f} MB at peak")
    print(f"the wait is {waited / parsing:.0f} times the {parsing:.1f} s of parsing the logs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--levels", type=int, default=16, help="values of noise")
    parser.add_argument("--series", type=int, default=1, help="values of ct")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--keep", type=Path, help="a new folder to leave the sweep in")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(args.keep or Path(scratch), args.levels, args.series, args.seeds)
