"""Starting all random draws anew in each epoch, so that a resumed run draws the same."""

import random
from contextlib import ExitStack
from typing import Any, Self

import numpy as np
import torch

from compolab.engine import Callback
from compolab.stacked.streams import Streams, generator


class Seeding(Callback):
    """Restarts the streams, and the global generators that plain modules and EGG's agents use.

    As a context manager it seeds the global ones for building, and then restores their states.
    """

    def __init__(self, streams: Streams) -> None:
        self.streams = streams

    def __enter__(self) -> Self:
        self._undo, device = ExitStack(), self.streams.device
        self._undo.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        self._undo.callback(np.random.set_state, np.random.get_state())
        self._undo.callback(random.setstate, random.getstate())
        self._seed_globals(0, "setup")
        return self

    def __exit__(self, *_error: Any) -> None:
        self._undo.close()

    def on_epoch_begin(self, epoch: int) -> None:
        self.streams.restart(epoch, "training")
        self._seed_globals(epoch, "training")

    def on_validation_begin(self, epoch: int) -> None:
        self.streams.restart(epoch, "evaluation")
        self._seed_globals(epoch, "evaluation")

    def _seed_globals(self, epoch: int, phase: str) -> None:
        streams, name = self.streams, f"{phase}/global"
        seeds = [int(generator(seed, name, epoch).integers(2**32)) for seed in streams.seeds]
        streams.torch_generators = [torch.Generator(streams.device).manual_seed(x) for x in seeds]
        torch.default_generator.manual_seed(seeds[0])
        if streams.device.type == "cuda":
            torch.cuda.manual_seed(seeds[0])
        np.random.seed(seeds[0])
        random.seed(seeds[0])
