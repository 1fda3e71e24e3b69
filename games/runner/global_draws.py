"""Seeding the global generators, which plain modules and EGG's agents draw from."""

import random
from contextlib import ExitStack
from typing import Any, Self

import numpy as np
import torch

from compolab.engine import Callback
from compolab.stacked.streams import Streams, generator


class GlobalDraws(Callback):
    """Reseeds torch, NumPy and `random` whenever the streams restart, so that resume is exact.

    As a context manager it seeds them for building, and gives back their old states at the end.
    """

    def __init__(self, streams: Streams) -> None:
        self.seed, self.device = streams.seeds[0], streams.device

    def __enter__(self) -> Self:
        self._undo = ExitStack()
        gpus = [self.device] if self.device.type == "cuda" else []
        self._undo.enter_context(torch.random.fork_rng(devices=gpus))
        self._undo.callback(np.random.set_state, np.random.get_state())
        self._undo.callback(random.setstate, random.getstate())
        self._reseed("setup", 0)
        return self

    def __exit__(self, *_error: Any) -> None:
        self._undo.close()

    def on_epoch_begin(self, epoch: int) -> None:
        self._reseed("training", epoch)

    def on_validation_begin(self, epoch: int) -> None:
        self._reseed("evaluation", epoch)

    def _reseed(self, phase: str, epoch: int) -> None:
        seed = int(generator(self.seed, f"{phase}/global", epoch).integers(2**32))
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)
