"""The two conv-pool-ELU layers against plain torch modules, in CPU time on one thread.

    python benchmarks/convolution.py

The contenders take turns, so that a busy machine slows them alike, and the medians are compared.
The arithmetic counted is that of direct convolution. The peak is timed in the same turns.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import resource
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import torch
from peak import peak_loop
from torch import nn

from compolab.kernels import conv_features, fused, library

Step = Callable[[], object]


def arithmetic(batch: int, side: int, filters: int) -> int:
    """Forward and backward, without the rows that pooling drops or the images' gradient."""
    first, second = (side - 4) ** 2 * 27 * filters, (side // 2 - 4) ** 2 * 9 * filters**2
    return 2 * batch * (2 * first + 3 * second)


def plain_step(batch: int, side: int, filters: int, training: bool = True) -> Step:
    images = torch.randint(256, (batch, 3, side, side), dtype=torch.uint8)
    network = nn.Sequential(
        *(nn.Conv2d(3, filters, 3), nn.ELU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(filters, filters, 3), nn.ELU(), nn.MaxPool2d(2)),
    ).requires_grad_(training)
    return step_of(lambda: network((images / 255 - 0.5) * 4), list(network.parameters()))


def kernel_step(
    kernel: str, batch: int, side: int, filters: int, training: bool = True, runs: int = 1
) -> Step:
    images = torch.randint(256, (runs, batch, side, side, 3), dtype=torch.uint8)
    shapes = [(filters, 3, 3, 3), (filters,), (filters, filters, 3, 3), (filters,)]
    weights = [(torch.randn(runs, *shape) / 10).requires_grad_(training) for shape in shapes]
    forward = partial(conv_features, images, *weights, scale=4, shift=0.5, kernel=kernel)
    return step_of(forward, weights)


def step_of(forward: Callable[[], torch.Tensor], weights: list) -> Step:
    if not weights[0].requires_grad:
        return forward
    gradient = torch.randn_like(forward())
    return lambda: torch.autograd.grad(forward(), weights, gradient)


def with_variant(name: str, step: Step) -> None:
    with patch.object(fused, "variants", lambda: {name: library.variants()[name]}):
        step()


def timings(steps: dict[str, Step], turns: int) -> dict[str, list[float]]:
    """Seconds for each step, after calls that warm the caches."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(turns):
        for name, step in steps.items():
            step(), step()
            start = time.process_time()
            step()
            times[name].append(time.process_time() - start)
    return times


def compare(batch: int, side: int, filters: int, turns: int, training: bool = True) -> None:
    shape = (batch, side, filters, training)
    steps = {"plain torch": plain_step(*shape), "--kernel torch": kernel_step("torch", *shape)}
    for name in library.variants():
        steps[f"fused, {name}"] = partial(with_variant, name, kernel_step("fused", *shape))
    times = timings({**steps, "peak": peak_loop()}, turns)
    medians = {name: statistics.median(values) for name, values in times.items()}
    peak = peak_loop()() / medians["peak"]
    work = f"forward and backward, peak {peak / 1e9:.0f} GFLOP/s" if training else "forward only"
    print(f"\nBatch {batch}, {side} pixels, {filters} filters, {work}")
    for name in steps:
        median, ratio = medians[name], medians["plain torch"] / medians[name]
        share = f"{arithmetic(batch, side, filters) / median / peak:6.0%} of peak"
        line = f"  {name:<18}{median * 1e3:8.2f} ms (best {min(times[name]) * 1e3:7.2f})"
        print(f"{line}{ratio:6.1f}×{share if training else ''}")


def peak_megabytes() -> float:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def growth() -> None:
    """Runs first, while the process's peak memory is still the fused kernel's."""
    kernel_step("fused", 1, 64, 8)()
    start = peak_megabytes()
    steps = {}
    for name, runs, batch in [("usual", 1, 64), ("10× batch", 1, 640), ("10× stack", 10, 64)]:
        steps[name] = kernel_step("fused", batch, 64, 8, runs=runs)
        steps[name]()
        if name != "10× stack":
            print(f"Fused, batch {batch}: peak memory grew by {peak_megabytes() - start:.0f} MB")
    medians = {name: statistics.median(values) for name, values in timings(steps, 15).items()}
    for name in ("10× batch", "10× stack"):
        print(f"Fused, {name}: {medians[name] / medians['usual']:.1f}× the time")


if __name__ == "__main__":
    torch.manual_seed(0)
    if library.variants():
        growth()
    compare(64, 64, 8, turns=20)
    compare(64, 64, 8, turns=10, training=False)
    compare(64, 128, 16, turns=3)
