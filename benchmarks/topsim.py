"""Exact topsim against EGG's, and at scale, in CPU time on one thread.

python benchmarks/topsim.py
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import resource
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np

from compolab.metrics import chance_level, topsim
from compolab.metrics.summary import language_metrics


def language(rows: int, values: int, attributes: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """A positional code in which a fifth of the symbols slip. Meanings repeat only if they must."""
    rng = np.random.default_rng(0)
    objects = np.resize(rng.permutation(values**attributes), rows)
    meanings = np.stack(np.unravel_index(objects, (values,) * attributes), axis=1)
    vocab_size = min(values + 1, 10)
    code = meanings[:, np.arange(length) % attributes] % vocab_size
    slips = rng.integers(vocab_size, size=code.shape)
    return meanings, np.where(rng.random(code.shape) < 0.2, slips, code)


def seconds(call: Callable[[], object], repeat: int = 5) -> float:
    return min(timeit.repeat(call, timer=time.process_time, number=1, repeat=repeat))


def report(case: str, call: Callable[[], object], repeat: int = 5) -> None:
    print(f"{case:<64}{seconds(call, repeat) * 1000:9.1f} ms")


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def against_egg() -> None:
    try:
        from egg.core import TopographicSimilarity
    except ImportError:
        print("The comparison with EGG needs EGG: see the README", file=sys.stderr)
        return
    meanings, messages = language(1_000, 10, 3, 4)
    theirs = partial(TopographicSimilarity.compute_topsim, meanings, messages)
    ours = partial(topsim, meanings, messages)
    np.testing.assert_allclose(ours(), theirs(), atol=1e-9)
    slow, fast = seconds(theirs, repeat=2), seconds(ours, repeat=20)
    print(
        f"topsim, 1,000 distinct rows, 4 symbols: EGG {slow:.2f} s, compolab {fast * 1000:.1f} ms, "
        f"{slow / fast:.0f}× faster, same value"
    )


def main() -> None:
    images, pairs = language(19_200, 4, 2, 2), language(875, 50, 2, 4)
    report("topsim, 19,200 rows of 16 meanings", partial(topsim, *images))
    report(
        "topsim, 10,000 distinct rows, 6 symbols", partial(topsim, *language(10_000, 10, 4, 6)), 2
    )
    # Read before EGG brings torch into the process.
    print(f"{'  peak memory of the whole process':<64}{peak_megabytes():9.0f} MB")
    for case, rows in {
        "19,200 rows of 16 meanings": images,
        "875 distinct rows, 4 symbols": pairs,
        "3,500 distinct rows, 6 symbols": language(3_500, 100, 2, 6),
    }.items():
        report(f"all of a run's metrics, {case}", partial(language_metrics, *rows))
    report("chance level of topsim, 875 distinct rows", partial(chance_level, topsim, *pairs), 2)
    against_egg()


if __name__ == "__main__":
    main()
