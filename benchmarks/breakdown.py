"""Where the CPU time of a training update goes, by module, forward and backward.

    python benchmarks/breakdown.py noisy_images --preset quick --dataset symbolic
    python benchmarks/breakdown.py reconstruction --preset quick --ct 0.1 --runs 1 --operations

Other flags go to the game. A module's time leaves out that of the modules inside it. The hooks
that take the times cost a little too, so the total is also given without them.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor, nn
from updates import Side, build

from compolab.experiments.sweep.game import module_name

TRAINER = "trainer and callbacks"


class Stopwatch:
    """Charges each moment of CPU time to the part of the update that is running."""

    def __init__(self, by_operation: bool) -> None:
        self.by_operation = by_operation
        self.seconds: Counter[tuple[str, str]] = Counter()
        self.running, self.since = (TRAINER, "forward"), time.thread_time()
        self.modules: list[str] = []
        self.claimed: set[Any] = set()

    def switch(self, part: str, direction: str = "forward", *_hook_arguments: Any) -> None:
        self.seconds[self.running] += time.thread_time() - self.since
        self.running, self.since = (part, direction), time.thread_time()

    def enter(self, name: str, _module: nn.Module, inputs: Any) -> None:
        self.switch("hooks")
        if self.modules:
            self.claim(inputs)
        self.modules.append(name)
        self.switch(name)

    def leave(self, _module: nn.Module, _inputs: Any, output: Any) -> None:
        self.switch("hooks")
        self.claim(output)
        self.modules.pop()
        if not self.modules:
            self.claimed.clear()
        self.switch(self.modules[-1] if self.modules else TRAINER)

    def claim(self, values: Any) -> None:
        """The running module made the operations behind `values` that no other has claimed."""
        values = values if isinstance(values, tuple) else [values]
        nodes = [each.grad_fn for each in values if isinstance(each, Tensor)]
        while nodes:
            node = nodes.pop()
            if node is None or node in self.claimed or hasattr(node, "variable"):
                continue
            self.claimed.add(node)
            part = self.modules[-1] + f": {node.name()}" * self.by_operation
            node.register_prehook(partial(self.switch, part, "backward"))
            nodes += [earlier for earlier, _ in node.next_functions]

    def watch(self, trainer: Any) -> None:
        for path, module in trainer.game.named_modules():
            path = ".".join(part for part in path.split(".") if part != "wrapped")
            name = f"{path} ({type(module).__name__})".strip()
            module.register_forward_pre_hook(partial(self.enter, name))
            module.register_forward_hook(self.leave)
        trainer.optimizer.register_step_pre_hook(partial(self.switch, "optimiser", "backward"))
        trainer.optimizer.register_step_post_hook(partial(self.switch, TRAINER, "forward"))
        batches = trainer.train_data.batches
        batches.get = partial(self.timed, "batch", batches.get)

    def timed(self, part: str, function: Callable[..., Any], *args: Any) -> Any:
        self.switch(part)
        result = function(*args)
        self.switch(TRAINER)
        return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("game", help="one of ours, or the module of yours")
    parser.add_argument("--runs", type=int, default=0, help="by default, the game's stack size")
    parser.add_argument("--updates", type=int, default=50)
    parser.add_argument("--operations", action="store_true", help="split the backward pass")
    options, flags = parser.parse_known_args()
    side = Side(module_name(options.game), " ".join(flags), options.runs, options.updates)
    trainer, runs = build(side)
    scale = 1e6 / side.updates / runs

    trainer.train(1)
    start = time.thread_time()
    trainer.train(1)
    unwatched = time.thread_time() - start
    stopwatch = Stopwatch(options.operations)
    stopwatch.watch(trainer)
    trainer.train(1)

    totals: Counter[str] = Counter()
    for (part, _), seconds in stopwatch.seconds.items():
        totals[part] += seconds
    del totals["hooks"]
    print(f"Microseconds per update and run, in a stack of {runs}")
    print(" forward backward  share")
    for part, total in totals.most_common():
        if (share := total / totals.total()) >= 0.005:
            times = (stopwatch.seconds[part, way] * scale for way in ("forward", "backward"))
            print(*(f"{each:8.1f}" for each in times), f"{share:6.0%}  {part}")
    print(f"{totals.total() * scale:.0f} in all, and {unwatched * scale:.0f} without the hooks")


if __name__ == "__main__":
    main()
