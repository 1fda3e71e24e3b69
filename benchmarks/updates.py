"""The cost of a training update, against the same network in plain torch modules.

    python benchmarks/updates.py            the three comparisons, on one CPU thread
    python benchmarks/updates.py scaling    ten times the batch, the stack and the data
    python benchmarks/updates.py gpu        a stack of 100 against one run at a time

Each side trains in a process of its own, so that its peak memory is its own. They take turns, so
that a machine whose speed drifts slows both alike.
"""

import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from multiprocessing import get_context
from typing import Any

import torch
from peak import peak_gflops
from plain_games import PlainImageGame, PlainReconstructionGame
from torch.utils.flop_counter import FlopCounterMode

from compolab.engine import make_trainer
from games.shared.run import Run
from games.shared.stack import Stack
from games.trained import DEFINITIONS

TURNS = 9


@dataclass(frozen=True)
class Side:
    game: str
    flags: str
    runs: int = 1
    updates: int = 100
    plain: bool = False


IMAGES = Side("games.noisy_images", "--noise 0.1 --noise_warmup 0")
RECONSTRUCTION = Side("games.reconstruction", "--ct 0.1")
SYMBOLIC = Side("games.noisy_images", "--noise 0.1 --noise_warmup 0 --dataset symbolic")

_trainer: Any = None


class OneRun:
    """Our batches without the run axis, so that both sides pay the same for their data."""

    def __init__(self, batches: Any) -> None:
        self.batches = batches

    def __iter__(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        return ((inputs[0], labels[0]) for inputs, labels in self.batches)


def build(side: Side, cuda: bool = False) -> Any:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    flags = f"{side.flags} --updates_per_epoch {side.updates} --validation_freq 0"
    run = Run.prepare(DEFINITIONS[side.game], flags.split() + ["--no_cuda"] * (not cuda))
    stack = Stack(run, [run.member | {"random_seed": seed} for seed in range(side.runs)])
    if not side.plain:
        return stack.trainer()
    is_recurrent = side.game == RECONSTRUCTION.game
    game = PlainReconstructionGame() if is_recurrent else PlainImageGame(bool(run.data.images))
    decay = run.definition.weight_decay(run.options)
    adam = torch.optim.Adam(game.parameters(), run.options.lr, weight_decay=decay)
    batches = OneRun(stack.batches.training(side.updates))
    return make_trainer(run.engine, game, adam, batches, [], [], validation_freq=0)


def take_turn(side: Side, cuda: bool) -> tuple[float, float]:
    """Milliseconds per update and run, and the process's peak memory in MB."""
    global _trainer
    _trainer = _trainer or build(side, cuda)
    clock = time.perf_counter if cuda else time.process_time
    start = clock()
    _trainer.train(1)  # An epoch ends by reading its loss, which waits for a GPU.
    milliseconds = (clock() - start) * 1e3 / side.updates / side.runs
    return milliseconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def compare(title: str, first: Side, second: Side, cuda: bool = False) -> float:
    """Print both sides' median cost and the median ratio. Returns the second's cost."""
    with ExitStack() as stack:
        pools = [stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for _ in "ab"]
        turns = [
            [
                pool.submit(take_turn, side, cuda).result()
                for pool, side in zip(pools, (first, second), strict=True)
            ]
            for _ in range(1 + TURNS)
        ][1:]
    ratio = statistics.median(a[0] / b[0] for a, b in turns)
    costs = [statistics.median(turn[index][0] for turn in turns) for index in (0, 1)]
    sides = (
        f"{cost:7.2f} ms {peak:5.0f} MB" for cost, (_, peak) in zip(costs, turns[-1], strict=True)
    )
    print(f"{title:<38}{'   against '.join(sides)}   {ratio:5.1f}×", flush=True)
    return costs[1]


def flops_per_update(plain: Side) -> int:
    trainer = build(replace(plain, updates=1))
    with FlopCounterMode(display=False) as counter:
        trainer.train(1)
    return counter.get_total_flops()


def apart(function: Callable[..., float], *args: Any) -> float:
    """Run in another process, because later ones would inherit this one's peak memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def against_plain() -> None:
    peak = peak_gflops()
    print(f"Per update and run: plain torch against ours. Peak arithmetic: {peak:.0f} GFLOP/s")
    for title, ours, plain_updates in [
        ("Image game, one run", IMAGES, 10),
        ("Reconstruction, stack of 16", replace(RECONSTRUCTION, runs=16, updates=20), 100),
        ("Symbolic noise game, stack of 64", replace(SYMBOLIC, runs=64, updates=20), 100),
    ]:
        plain = replace(ours, runs=1, updates=plain_updates, plain=True)
        milliseconds = compare(title, plain, ours)
        flops = apart(flops_per_update, plain)
        print(f"    {flops / 1e6:.0f} MFLOP, {flops / milliseconds / 1e6 / peak:.0%} of peak")


def scaling() -> None:
    print("Per update and run: ten times the size against the usual one")
    few = replace(RECONSTRUCTION, runs=16, updates=10)
    for title, usual, more in [
        ("Images, batch 640", replace(IMAGES, updates=20), "--batch_size 640"),
        ("Reconstruction, batch 640", replace(few, flags="", updates=5), "--batch_size 640"),
        ("The same under pressure", replace(few, updates=3), "--batch_size 640"),
        (
            "Reconstruction, 100,000 objects",
            replace(few, flags="--n_values 10 --n_attributes 4"),
            "--n_attributes 5",
        ),
    ]:
        compare(title, replace(usual, flags=f"{usual.flags} {more}"), usual)
    for title, usual in [
        ("Images, stack of 80", replace(IMAGES, runs=8, updates=3)),
        ("Reconstruction, stack of 160", replace(few, updates=5)),
        ("Symbolic, stack of 640", replace(SYMBOLIC, runs=64, updates=5)),
    ]:
        compare(title, replace(usual, runs=10 * usual.runs), usual)


def gpu() -> None:
    if not torch.cuda.is_available():
        sys.exit("there is no GPU")
    print(f"Per update and run on {torch.cuda.get_device_name()}: alone against a stack of 100")
    for title, side in {
        "Images": IMAGES,
        "Reconstruction": RECONSTRUCTION,
        "Symbolic": SYMBOLIC,
    }.items():
        compare(title, side, replace(side, runs=100), cuda=True)


if __name__ == "__main__":
    modes: dict[str, Callable[[], None]] = {"": against_plain, "scaling": scaling, "gpu": gpu}
    modes.get("".join(sys.argv[1:]), lambda: sys.exit(__doc__))()
