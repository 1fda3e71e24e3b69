"""The memory and CPU time of a run on random embeddings, as their number grows. Needs Linux.

python benchmarks/embeddings.py [ROWS ...]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

FEATURES, BLOCK = 768, 10_000
FLAGS = "--random_seed 0 --n_epochs 1 --updates_per_epoch 300 --no_cuda --engine builtin"


def measure(rows: int, folder: Path) -> tuple[float, float]:
    """The peak resident memory in GB, with the mapped file, and the CPU seconds."""
    rng, path = np.random.default_rng(0), folder / "embeddings.npy"
    with path.open("wb") as file:  # In blocks, since a child inherits its parent's peak.
        header = {"descr": "<f4", "fortran_order": False, "shape": (rows, FEATURES)}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, rows, BLOCK):
            file.write(rng.random((min(BLOCK, rows - start), FEATURES), np.float32).tobytes())
    paths = ["--dataset", str(path), "--out_dir", str(folder / "run")]
    command = [sys.executable, "-m", "games.referential", *paths, *FLAGS.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"the run on {rows:,} rows failed")
    return usage.ru_maxrss * 1024 / 1e9, usage.ru_utime + usage.ru_stime


def main() -> None:
    print(f"{'rows':>10} {'file GB':>8} {'peak GB':>8} {'CPU s':>6}")
    for rows in map(int, sys.argv[1:] or ["10000", "100000", "1000000"]):
        with tempfile.TemporaryDirectory() as folder:
            memory, seconds = measure(rows, Path(folder))
        print(
            f"{rows:10,} {rows * FEATURES * 4 / 1e9:8.2f} {memory:8.2f} {seconds:6.1f}", flush=True
        )


if __name__ == "__main__":
    main()
