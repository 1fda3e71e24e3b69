"""How many runs a sweep should stack."""

from functools import partial

from games.runner import gpu_memory
from games.runner.global_draws import GlobalDraws
from games.runner.run import Run
from games.runner.stack import Stack

_MEASURED: dict[tuple[str, bool, bool], int] = {}


def fitting_stack_size(run: Run) -> int:
    """`run.stack_size`, or fewer if a GPU's free memory holds fewer."""
    if run.stack_size == 1 or not gpu_memory.is_gpu(run.device):
        return run.stack_size
    # A sweep asks about every seed, and runs that got different answers would not share a stack.
    key = run.stack_key, bool(run.options.noise), bool(run.options.ct)
    if key not in _MEASURED:
        n_runs = gpu_memory.times_that_fit(partial(_two_updates, run), run.device)
        _MEASURED[key] = gpu_memory.halved_to_fit(run.stack_size, n_runs)
    return _MEASURED[key]


def _two_updates(run: Run) -> None:
    """Only the second has the optimiser's state beside its activations."""
    stack = Stack(run, [run.member])
    with GlobalDraws(stack.streams):
        for batch in stack.batches.training(2):
            stack.game(*batch)[0].backward()
            stack.optimizer.step()
            stack.optimizer.zero_grad()
