"""The cost of a training update, against the same network in plain torch modules.

    python benchmarks/updates.py            the comparisons, on one CPU thread
    python benchmarks/updates.py images     only those named: images, stacked_images, symbolic,
                                            pretrained, reconstruction, referential, my_game, gru
                                            or attention
    python benchmarks/updates.py scaling    ten times the batch, the stack and the data
    python benchmarks/updates.py gpu        a stack of 100 against one run at a time

Each side trains in a process of its own, so that its peak memory is its own. They take turns, so
that a machine whose speed drifts slows both alike.
"""

import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch
from peak import peak_gflops
from plain_games import PlainImageGame, PlainOwnGame, PlainReconstructionGame, egg_referential_game
from torch.utils.flop_counter import FlopCounterMode

from compolab.engine import choose_engine, make_trainer
from games.runner.preparing import prepare
from games.runner.stack import Stack
from games.runner.stacking import stacking_of
from games.runner.training import fast_cpu
from games.spec import find_game

sys.path.append(str(Path(__file__).parents[1] / "examples"))

TURNS = 9


@dataclass(frozen=True)
class Side:
    game: str
    flags: str
    runs: int = 1
    """0 for as many as a sweep would stack."""
    updates: int = 100
    plain: bool = False


# The plain games are the networks of `quick`, so a change of the default must not reach these.
IMAGES = Side("games.noisy_images", "--preset quick --noise 0.1 --noise_warmup 0")
RECONSTRUCTION = Side("games.reconstruction", "--preset quick --ct 0.1")
SYMBOLIC = replace(IMAGES, flags=f"{IMAGES.flags} --dataset symbolic")
# The encoder is frozen, so how well it was trained changes no cost.
PRETRAINED = replace(IMAGES, flags=f"{IMAGES.flags} --vision pretrained --vision_updates 1")
REFERENTIAL = Side(
    "games.referential",
    "--preset default --agents recurrent --variable_length --estimator reinforce "
    "--entropy_bonus 0.1 --kl 0",
)

_settings = ExitStack()
_built: tuple[Any, int] | None = None


class OneRun:
    """Our batches without the run axis, so that both sides pay the same for their data."""

    def __init__(self, batches: Any) -> None:
        self.batches = batches

    def __iter__(self) -> Iterator[list[torch.Tensor]]:
        own = 0 if self.batches.batches.run.structure.run_axis else ...
        return ([x[own] for x in batch[:3] if x is not None] for batch in self.batches)


def build(side: Side, cuda: bool = False) -> tuple[Any, int]:
    """A trainer and its number of runs. This process then keeps the games' settings of torch."""
    _settings.enter_context(fast_cpu(threads=1))
    flags = f"{side.flags} --updates_per_epoch {side.updates} --validation_freq 0"
    run = prepare(find_game(side.game), flags.split() + ["--no_cuda"] * (not cuda))
    runs = side.runs or stacking_of(run).size
    stack = Stack(run, [run.member | {"random_seed": seed} for seed in range(runs)])
    if not side.plain:
        return stack.trainer(), runs
    seen = "pixels" if run.data.shows_pixels else "features" if run.data.images else "one-hots"
    game = {
        IMAGES.game: lambda: PlainImageGame(seen),
        RECONSTRUCTION.game: PlainReconstructionGame,
        REFERENTIAL.game: egg_referential_game,
    }.get(side.game, lambda: PlainOwnGame(run.builder.build([run.member])[0]))()
    decay = stack.optimizer.defaults["weight_decay"]
    adam = torch.optim.Adam(game.parameters(), run.options.lr, weight_decay=decay)
    batches = OneRun(stack.batches.training(side.updates))
    return make_trainer(run.engine, game, adam, batches, [], [], validation_freq=0), 1


def take_turn(side: Side, cuda: bool) -> tuple[float, float]:
    """Milliseconds per update and run, and the process's peak memory in MB."""
    global _built
    trainer, runs = _built = _built or build(side, cuda)
    clock = time.perf_counter if cuda else time.process_time
    start = clock()
    trainer.train(1)  # An epoch ends by reading its loss, which waits for a GPU.
    milliseconds = (clock() - start) * 1e3 / side.updates / runs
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
    trainer, _ = build(replace(plain, updates=1))
    trainer.train(1)  # The first batch may pretrain the vision.
    with FlopCounterMode(display=False) as counter:
        trainer.train(1)
    return counter.get_total_flops()


def apart(function: Callable[..., float], *args: Any) -> float:
    """Run in another process, because later ones would inherit this one's peak memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


COMPARISONS = {  # A title, our side, and the plain side's updates in a turn.
    "images": ("Image game, one run", replace(IMAGES, updates=50), 10),
    "stacked_images": ("Image game, in a stack", replace(IMAGES, runs=0, updates=8), 10),
    "symbolic": ("Symbolic input, in a stack", replace(SYMBOLIC, runs=0, updates=25), 100),
    "pretrained": ("Pretrained input, in a stack", replace(PRETRAINED, runs=0, updates=25), 100),
    "reconstruction": (
        "Reconstruction, in a stack",
        replace(RECONSTRUCTION, runs=0, updates=10),
        50,
    ),
    "referential": (
        "Referential, in a stack, against EGG",
        replace(REFERENTIAL, runs=0, updates=8),
        40,
    ),
    "my_game": ("examples/my_game.py, in a stack", Side("my_game", "", 0, 20), 100),
    "gru": ("GRU cells, in a stack", Side("own_games", "--agents gru", 0, 5), 50),
    "attention": ("Attention, in a stack", Side("own_games", "--agents attention", 0, 5), 50),
}


def against_plain(names: Iterable[str]) -> None:
    peak = peak_gflops()
    print(f"Per update and run: plain torch against ours. Peak arithmetic: {peak:.0f} GFLOP/s")
    for name in names:
        if name == "referential" and choose_engine("auto") != "egg":
            print("The referential game is left out, since EGG isn't installed")
            continue
        title, ours, plain_updates = COMPARISONS[name]
        plain = replace(ours, runs=1, updates=plain_updates, plain=True)
        flops = apart(flops_per_update, plain)  # First, so that neither side builds a cache.
        milliseconds = compare(title, plain, ours)
        print(f"    {flops / 1e6:.0f} MFLOP, {flops / milliseconds / 1e6 / peak:.0%} of peak")


def scaling() -> None:
    print("Per update and run: ten times the size against the usual one")
    few = replace(RECONSTRUCTION, runs=16, updates=10)
    for title, usual, more in [
        ("Images, batch 640", replace(IMAGES, updates=20), "--batch_size 640"),
        (
            "Reconstruction, batch 640",
            replace(few, flags="--preset quick", updates=5),
            "--batch_size 640",
        ),
        ("The same under pressure", replace(few, updates=3), "--batch_size 640"),
        (
            "Reconstruction, 100,000 objects",
            replace(few, flags="--preset quick --n_values 10 --n_attributes 4"),
            "--n_attributes 5",
        ),
    ]:
        compare(title, replace(usual, flags=f"{usual.flags} {more}"), usual)
    for title, usual in [
        ("Images, stack of 80", replace(IMAGES, runs=8, updates=2)),
        ("Reconstruction, stack of 500", replace(RECONSTRUCTION, runs=50, updates=2)),
        ("Symbolic, stack of 1,000", replace(SYMBOLIC, runs=100, updates=4)),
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
    asked = sys.argv[1:]
    if asked == ["scaling"]:
        scaling()
    elif asked == ["gpu"]:
        gpu()
    elif set(asked) <= set(COMPARISONS):
        against_plain(asked or COMPARISONS)
    else:
        sys.exit(__doc__)
