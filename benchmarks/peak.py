"""A core's peak arithmetic: a loop that only multiplies and adds in registers. Needs `cc`."""

import ctypes
import platform
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

from compolab.kernels import library

PEAK_LOOP = """
#include "vectors.h"
enum { SUMS = 4 * BLOCK + 8 };
volatile vec memory;
long operations(void) {
    vec a = memory, b = memory, sums[SUMS];
    UNROLLED(i, SUMS) sums[i] = memory;
    FOR(turn, 200000) UNROLLED(i, SUMS) sums[i] = sums[i] * a + b;
    UNROLLED(i, SUMS) memory = sums[i];
    return 2L * LANES * 200000 * SUMS;
}
"""


@cache
def peak_loop() -> Callable[[], int]:
    """A function that keeps the widest multiply-add units full, and says how much it did."""
    native = ["-march=native"] if platform.machine() == "x86_64" else []
    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", "-O2", "-ffp-contract=fast", "-shared", "-fPIC", *native, "-xc", "-"]
        command += [f"-I{Path(library.__file__).parent}", f"-o{folder}/peak.so"]
        subprocess.run(command, input=PEAK_LOOP, text=True, check=True)
        return ctypes.CDLL(f"{folder}/peak.so").operations


def peak_gflops() -> float:
    loop, best = peak_loop(), 0.0
    for _ in range(50):
        start = time.process_time()
        best = max(best, loop() / (time.process_time() - start) / 1e9)
    return best
