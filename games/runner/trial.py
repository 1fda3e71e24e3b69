"""Trying a game of plain modules in a stack, which must give the numbers that it gives alone."""

import random
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from traceback import walk_tb
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from compolab.engine.wrapper import Wrapper
from compolab.stacked.plain import tensors_in
from games.parts.estimators import Estimator
from games.runner.run import Run
from games.runner.seeding import Seeding
from games.runner.stack import Stack

TOLERANCE = 1e-3  # Of a tensor's largest entry, or of all the gradients' largest.
LARGE = 1e4  # Such a gradient is clipped, if the game clips any. A stack's norm would mix runs.

Record = dict[str, list[Tensor]]
"""What each part of a game computed for one run, in the order in which the parts finished."""


def find_obstacle(run: Run) -> str | None:
    """Play a run alone, and behind another in a stack. Returns what went wrong, if anything."""
    ct = 0.1 if run.structure.has_hidden_state else 0.0
    first = run.member | {"random_seed": 0, "noise": 0.0, "ct": 0.0}
    second = run.member | {"random_seed": 1, "noise": 0.1, "ct": ct}
    try:
        alone, pair = Stack(run, [second]), Stack(run, [first, second])
        for callback in pair.callbacks:
            name = type(callback).__name__
            if not getattr(callback, "stacks", name == "TemperatureUpdater"):
                return f"its callback {name} doesn't declare `stacks = True`"
        if len({repr(x.optimizer.state_dict()["param_groups"]) for x in (alone, pair)}) > 1:
            return "its optimiser groups the weights by their shapes, which a stack changes"
        if names := dict(alone.settings.initial.items() ^ pair.settings.initial.items()):
            return f"{min(names)} differs between runs, and is no parameter or buffer"
        expected, found = _play(alone), _play(pair)
    except Exception as error:  # If a lone run has the same fault, training will show it.
        frames = (frame.f_locals.get("self") for frame, _ in walk_tb(error.__traceback__))
        modules = [x for x in frames if isinstance(x, nn.Module) and not isinstance(x, Wrapper)]
        users = [x for x in modules if not type(x).__module__.startswith("compolab.")]
        culprit = f"its {type(users[-1]).__name__}" if users else "it"
        return f"{culprit} fails in a stack: {str(error).partition('. ')[0].strip()}"
    if "NumPy" in expected:
        return "it draws from NumPy's or Python's global generator, which all runs would share"
    for part, tensors in expected.items():
        if len(tensors) != len(found[part]) or not all(map(_agree, tensors, found[part])):
            return (
                f"{part} gives other numbers in a stack. What differs between runs must be a "
                "parameter or a buffer"
            )
    return None


def _play(stack: Stack) -> Record:
    """Two training batches and a test batch, as the last run of `stack` sees them."""
    record: Record = defaultdict(list)

    def keep(part: str, values: Any, *more: Any) -> None:
        tensors = tensors_in(more[-1] if more else values)  # A hook gets the output last.
        record[part] += [(x[-1] if len(stack.members) > 1 else x).detach().clone() for x in tensors]

    game = stack.bare_game
    with Seeding(stack.streams), ExitStack() as hooks:
        for role, agent in (("sender", game.sender.wrapped), ("receiver", game.receiver)):
            for name, module in agent.named_modules(prefix=role):
                if not isinstance(module, Estimator):
                    hook = partial(keep, f"{name} ({type(module).__name__})")
                    hooks.enter_context(module.register_forward_hook(hook))
        before = _other_generators()
        for batch in stack.batches.training(2):
            keep("its task's batch", batch)
            (LARGE * stack.game(*batch)[0]).backward()
        with torch.no_grad():
            stack.game.eval()(*next(iter(stack.batches.test())))
        stack.optimizer.step()
        if _other_generators() != before:
            record["NumPy"] = []
    record["its loss"] = [values[0, -1] for _, values in sorted(stack.game.means.take().items())]
    gradients = [x.grad for x in game.parameters() if x.grad is not None]
    keep("its gradient", torch.cat([x.reshape(len(stack.members), -1) for x in gradients], dim=1))
    keep("a buffer", [*game.sender.wrapped.buffers(), *game.receiver.buffers()])
    return record


def _agree(alone: Tensor, stacked: Tensor) -> bool:
    alone, stacked = (x.flatten().double().nan_to_num(0, 0, 0) for x in (alone, stacked))
    if alone.shape != stacked.shape or not alone.numel():
        return alone.shape == stacked.shape
    return bool((alone - stacked).abs().max() <= TOLERANCE * alone.abs().max() + 1e-6)


def _other_generators() -> Sequence[object]:
    state: Any = np.random.get_state()
    return random.getstate(), state[1].tobytes(), state[2]
