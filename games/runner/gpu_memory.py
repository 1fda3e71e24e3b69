"""Measuring what a game needs of a GPU's memory, and how much of it then fits."""

import gc
from collections.abc import Callable

import torch

from compolab.engine import Callback
from compolab.errors import print_notes
from games.parts.data import EVALUATION_BATCH
from games.runner.batches import Batches

USABLE_SHARE = 0.5  # The rest is for fragmentation, and for workspaces that grow with the shapes.


def is_gpu(device: torch.device) -> bool:
    return device.type == "cuda"


def times_that_fit(work: Callable[[], object], device: torch.device) -> float:
    """How many times `work`'s peak memory fits in the usable share of what is free."""
    work()  # The first time uploads the data and makes the libraries' handles, which then stay.
    gc.collect()
    torch.cuda.reset_peak_memory_stats(device)
    before = torch.cuda.memory_allocated(device)
    work()
    needed = torch.cuda.max_memory_allocated(device) - before
    torch.cuda.empty_cache()
    free, _ = torch.cuda.mem_get_info(device)
    return USABLE_SHARE * free / max(needed, 1)


def halved_to_fit(size: int, limit: float) -> int:
    """Halving keeps the answer the same when the free memory varies a little.

    >>> halved_to_fit(100, 30.5), halved_to_fit(100, 1e9), halved_to_fit(100, 0.2)
    (25, 100, 1)
    """
    while size > max(limit, 1):
        size //= 2
    return size


class FitEvaluation(Callback):
    """Shrinks the evaluation's batches, at the first validation, until they fit the GPU.

    It plays a batch, so it must come before the callbacks that restart the random draws.
    """

    def __init__(self, batches: Batches) -> None:
        self.batches = batches
        run = batches.run
        self._settled = not is_gpu(run.device) or run.options.batch_size >= EVALUATION_BATCH

    @torch.no_grad()
    def on_validation_begin(self, epoch: int) -> None:
        if self._settled:
            return
        batches, run, game = self.batches, self.batches.run, self.trainer.game.eval()
        # A training batch has fitted with its gradients, so one of that size is safe.
        safe = run.options.batch_size
        rows = batches.train_rows[:, :1].repeat(1, safe)
        times = times_that_fit(
            lambda: game(*batches.get(rows, batches.training_objects)), run.device
        )
        batches.evaluation_size = size = max(safe, halved_to_fit(EVALUATION_BATCH, times * safe))
        self._settled = True
        if size < EVALUATION_BATCH:
            print_notes([f"evaluating {size} objects at a time, to fit the GPU's free memory"])
