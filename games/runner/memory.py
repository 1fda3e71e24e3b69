"""Refusing a run that is too large for memory, before the system kills it without a word."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

from compolab.errors import InputError
from compolab.files import runs
from games.runner.run import Run

_TORCH_REFUSALS = re.compile("can't allocate memory|not enough memory|std::bad_alloc")
_MEMORY, _PROCESS = Path("/proc/meminfo"), Path("/proc/self/status")
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@contextmanager
def refusing_excess(stack: Sequence[Run] = ()) -> Iterator[None]:
    """Turn a failed allocation into an `InputError`, and free the folders that hold no epoch."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        is_known = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if not (is_known or _TORCH_REFUSALS.search(str(error))):
            raise
        for run in stack:
            # So that smaller flags can use the folder.
            if not (run.folder.path / runs.CHECKPOINT).exists():
                for name in (runs.METRICS, runs.SAMPLES, runs.STATUS, runs.CONFIG):
                    (run.folder.path / name).unlink(missing_ok=True)
        where = "the GPU's memory" if isinstance(error, torch.OutOfMemoryError) else "memory"
        what, fewer = "this run", ""
        if len(stack) > 1:
            what, fewer = f"a stack of {len(stack)} such runs", "the sweep's --stack_size, "
        raise InputError(
            f"{what} doesn't fit in {where}: lower {fewer}--batch_size, --max_len, --vocab_size or "
            "the size of the agents"
        ) from None


@contextmanager
def within_free_memory(stack: Sequence[Run]) -> Iterator[None]:
    """Linux grants more memory than it has, and kills whoever uses it. A limit fails in time."""
    if sys.platform != "linux" or stack[0].device.type != "cpu":
        with refusing_excess(stack):
            yield
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    limits = [_bytes(_PROCESS, "VmData") + _free_bytes(), soft]
    with refusing_excess(stack):
        resource.setrlimit(resource.RLIMIT_DATA, (min(x for x in limits if x >= 0), hard))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))


def _free_bytes() -> int:
    free = _bytes(_MEMORY, "MemAvailable") + _bytes(_MEMORY, "SwapFree")
    with suppress(OSError, ValueError):  # No container, or its limit is "max".
        free = min(free, int(_CONTAINER_LIMIT.read_text()) - _bytes(_PROCESS, "VmRSS"))
    return free


def _bytes(table: Path, name: str) -> int:
    return 1024 * int(table.read_text().partition(f"{name}:")[2].split()[0])
