"""Random draws that depend only on a run's seed, what they are for, and the epoch.

So a resumed run needs no saved random state, and a run draws the same alone or in a stack.
"""

import math
import zlib
from collections.abc import Sequence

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
        self.torch_states: list[Tensor] = []
        """For each run, the state that `torch_generator` would have if that run trained alone."""
        self.begin(seeds)

    def begin(self, seeds: Sequence[int]) -> None:
        self.seeds = tuple(seeds)
        self.restart(epoch=0, phase="setup")

    @property
    def torch_generator(self) -> torch.Generator:
        """The one that plain modules on the device draw from."""
        if self.device.type == "cpu":
            return torch.default_generator
        return torch.cuda.default_generators[torch.cuda.current_device()]

    def __getitem__(self, name: str) -> "Stream":
        return Stream(self, name)

    def restart(self, epoch: int, phase: str) -> None:
        self.epoch, self._phase = epoch, phase
        self._generators: dict[str, list[np.random.Generator]] = {}
        self._unused: dict[str, Tensor] = {}

    def generators(self, name: str) -> list[np.random.Generator]:
        """The stream's generator for each run."""
        if name not in self._generators:
            stream = f"{self._phase}/{name}"
            self._generators[name] = [generator(seed, stream, self.epoch) for seed in self.seeds]
        return self._generators[name]

    def uniform(self, name: str, shape: Sequence[int], peek: bool = False) -> Tensor:
        """Draws in [0, 1), of shape (R, ...), or of any shape for a single run.

        After a peek, the next call gives the same ones.
        """
        count = math.prod(shape) // len(self.seeds)
        unused = self._unused.get(name)
        if unused is None or unused.shape[1] < count:
            block = np.empty((len(self.seeds), max(count, BLOCK)), np.float32)
            for row, rng in zip(block, self.generators(name), strict=True):
                rng.random(out=row, dtype=np.float32)
            fresh = upload(block, self.device)
            unused = fresh if unused is None else torch.cat([unused, fresh], dim=1)
        self._unused[name] = unused if peek else unused[:, count:]
        return unused[:, :count].view(*shape)


class Stream:
    """One of the streams, as a function from a shape (R, ...) to uniform draws."""

    def __init__(self, streams: Streams, name: str) -> None:
        self.streams, self.name = streams, name

    def __call__(self, shape: Sequence[int], peek: bool = False) -> Tensor:
        return self.streams.uniform(self.name, shape, peek)
