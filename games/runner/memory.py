"""Refusing a run that is too large for memory, before the system kills it without a word."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

from compolab.errors import InputError
from compolab.files import runs
from games.runner.run import Run
from games.runner.seeding import Seeding
from games.runner.stack import Stack

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def check_fits(run: Run, n_runs: int) -> None:
    n_pairs = max(run.options.senders, run.options.receivers)
    # A GPU raises an error of its own.
    if run.device.type == "cpu" and n_runs * n_pairs * bytes_per_run(run) > _free_bytes():
        raise InputError(_too_large(n_runs, "memory"))


def bytes_per_run(run: Run) -> int:
    """Play one run on two small batches, and extrapolate to the real batch."""
    stack = Stack(run, [run.member])
    weights = sum(each.nbytes for each in stack.game.parameters())
    two, four = (_bytes_for_gradients(stack, size) for size in (2, 4))
    activations = (four - two) // 2 * run.options.batch_size
    # A weight has a gradient and two moments, and an activation has a gradient.
    return 4 * weights + 2 * activations


@contextmanager
def refusing_excess(stack: Sequence[Run] = ()) -> Iterator[None]:
    """Turn a failed allocation into an `InputError`, and free the folders that hold no epoch."""
    try:
        yield
    except (MemoryError, torch.OutOfMemoryError) as error:
        for run in stack:
            if not (run.folder.path / runs.CHECKPOINT).exists():
                for name in (runs.METRICS, runs.SAMPLES, runs.STATUS, runs.CONFIG):
                    (run.folder.path / name).unlink(missing_ok=True)
        where = "memory" if isinstance(error, MemoryError) else "the GPU's memory"
        raise InputError(_too_large(len(stack), where)) from None


def _too_large(n_runs: int, where: str) -> str:
    what, flag = (f"a stack of {n_runs} runs", "--stack_size, ") if n_runs > 1 else ("this run", "")
    return (
        f"{what} doesn't fit in {where}: lower {flag}--batch_size, --max_len, --vocab_size or the "
        "size or number of the agents"
    )


def _bytes_for_gradients(stack: Stack, batch_size: int) -> int:
    """The size of the tensors that autograd keeps for the backward pass."""
    saved: list[Tensor] = []

    def count(tensor: Tensor) -> Tensor:
        saved.append(tensor.detach())
        return saved[-1]

    batches = stack.batches
    batch = batches.for_training(batches.stacked(batches.train_rows, batch_size))
    with Seeding(stack.streams), saved_tensors_hooks(count, lambda tensor: tensor):
        stack.game(*batch)
    return sum({tensor.data_ptr(): tensor.nbytes for tensor in saved}.values())


def _free_bytes() -> int:
    free = psutil.virtual_memory().available + psutil.swap_memory().free
    with suppress(OSError, ValueError):  # No container, or its limit is "max".
        free = min(free, int(_CONTAINER_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    return free
