"""Random draws that depend only on a run's seed, what they are for, and the epoch.

So a resumed run needs no saved random state, and a run draws the same alone or in a stack.
"""

import math
import zlib
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

BLOCK = 16_384  # Draws made at once for each run, so that most updates make none.


def generator(seed: int, stream: str, epoch: int = 0) -> np.random.Generator:
    key = (zlib.crc32(stream.encode()), epoch)
    return np.random.Generator(np.random.PCG64(np.random.SeedSequence(seed, spawn_key=key)))


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy to the device without making the host wait for it."""
    tensor = torch.from_numpy(array)
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


class Streams:
    """The named streams of a stack of R runs."""

    def __init__(self, seeds: Sequence[int], device: torch.device) -> None:
        self.device = device
        self.torch_generators: list[torch.Generator] = []
        """For each run, the global one that its plain modules would draw from if it were alone."""
        self.begin(seeds)

    def begin(self, seeds: Sequence[int]) -> None:
        self.seeds = tuple(seeds)
        self.restart(epoch=0, phase="setup")

    def __getitem__(self, name: str) -> "Stream":
        return Stream(self, name)

    def restart(self, epoch: int, phase: str) -> None:
        self.epoch, self._phase = epoch, phase
        self._generators: dict[str, list[np.random.Generator]] = {}
        self._blocks: dict[str, tuple[Tensor, int]] = {}
        """Each stream's draws (R, N), and how many of them are used up."""

    def generators(self, name: str) -> list[np.random.Generator]:
        """The stream's generator for each run."""
        if name not in self._generators:
            stream = f"{self._phase}/{name}"
            self._generators[name] = [generator(seed, stream, self.epoch) for seed in self.seeds]
        return self._generators[name]

    def uniform(
        self,
        name: str,
        shape: Sequence[int],
        peek: bool = False,
        then: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensor:
        """Draws in [0, 1), of shape (R, ...), or of any shape for a single run.

        After a peek, the next call gives the same ones. A stream that always goes through the
        same function can pass it as `then`, which applies it to many updates' draws at once.
        """
        count = math.prod(shape) // len(self.seeds)
        block, used = self._blocks.get(name) or (None, 0)
        if block is None or block.shape[1] - used < count:
            fresh = np.empty((len(self.seeds), max(count, BLOCK)), np.float32)
            for row, rng in zip(fresh, self.generators(name), strict=True):
                rng.random(out=row, dtype=np.float32)
            rest = [] if block is None or used == block.shape[1] else [block[:, used:]]
            block, used = upload(fresh, self.device), 0
            block = then(block) if then else block
            block = torch.cat([*rest, block], dim=1) if rest else block
        self._blocks[name] = block, used if peek else used + count
        return block.narrow(1, used, count).view(shape)


class Stream:
    """One of the streams, as a function from a shape (R, ...) to uniform draws."""

    def __init__(self, streams: Streams, name: str) -> None:
        self.streams, self.name = streams, name

    def __call__(self, shape: Sequence[int], peek: bool = False) -> Tensor:
        return self.streams.uniform(self.name, shape, peek)
