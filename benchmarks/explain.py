"""Time `compolab explain` on a CSV file as its rows grow, reading included.

    python benchmarks/explain.py [--rows 10000,100000]

The language has 5 attributes of 10 values, words of 2 to 4 symbols in free order, two synonyms for
each value and 10% noise, so nearly every row is distinct. Time is linear in the rows if the last
column stays near 1, or below.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from dictionaries import ALL_AT_ONCE, generate

import compolab


def write_language(path: Path, rows: int) -> None:
    meanings, messages, _ = generate(ALL_AT_ONCE, [10] * 5, rows, np.random.default_rng(100))
    lines = ["a,b,c,d,e,message"]
    for meaning, message in zip(meanings.tolist(), messages.tolist(), strict=True):
        said = " ".join(str(symbol) for symbol in message if symbol >= 0)
        lines.append(",".join([*map(str, meaning), said]))
    path.write_text("\n".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--rows", default="10000,100000")
    sizes = list(map(int, parser.parse_args().rows.split(",")))
    with tempfile.TemporaryDirectory() as folder:
        path, first = Path(folder, "language.csv"), None
        write_language(path, 100)
        compolab.explain(path)  # Pays for the imports.
        print("      rows  entries  CPU seconds  per row, relative to the first")
        for rows in sizes:
            write_language(path, rows)
            start = time.process_time()
            entries = compolab.explain(path)["entries"]
            seconds = time.process_time() - start
            first = first or seconds / rows
            print(f"{rows:10,} {len(entries):8} {seconds:12.1f}  {seconds / rows / first:.2f}")


if __name__ == "__main__":
    main()
