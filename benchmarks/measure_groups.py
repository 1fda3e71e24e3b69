"""Time `compolab measure --group_by` as the groups grow, each a language of 1,000 rows.

    python benchmarks/measure_groups.py [--groups 125,250,500,1000] [FLAGS OF MEASURE]

Time is linear in the groups if the last column stays near 1.
"""

import argparse
import io
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from compolab.measure.command import main as measure

ROWS_PER_GROUP = 1000


def write_study(path: Path, groups: int) -> None:
    """Each group names 5 × 5 objects by a positional code, with a tenth of the symbols wrong."""
    rng = np.random.default_rng(0)
    meanings = rng.integers(5, size=(groups * ROWS_PER_GROUP, 2))
    slips = rng.random(meanings.shape) < 0.1
    messages = np.where(slips, rng.integers(5, size=meanings.shape), meanings)
    rows = np.c_[rng.permutation(len(meanings)) % groups, meanings, messages]
    np.savetxt(path, rows, "%d,%d,%d,k%d m%d", header="chain,shape,fill,message", comments="")


def cpu_seconds(path: Path, flags: list[str]) -> float:
    start = time.process_time()
    with redirect_stdout(io.StringIO()):
        measure([str(path), "--group_by=chain", "--json", "--permutations=0", *flags])
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--groups", default="125,250,500,1000")
    options, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "study.csv")
        write_study(path, 2)
        cpu_seconds(path, flags)  # Pays for the imports.
        print("groups       rows  CPU seconds  per group, relative to the first")
        first = None
        for groups in map(int, options.groups.split(",")):
            write_study(path, groups)
            seconds = cpu_seconds(path, flags)
            first = first or seconds / groups
            rows = groups * ROWS_PER_GROUP
            print(f"{groups:6,} {rows:10,} {seconds:12.1f}  {seconds / groups / first:.2f}")


if __name__ == "__main__":
    main()
