"""Loading a trained run, to ask it things."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from callbacks import checkpoints
from compolab import runs
from compolab.engine.streams import Streams
from compolab.errors import InputError
from compolab.runs import RunFolder
from games.noisy_images.game import ImageGame
from games.reconstruction.game import ReconstructionGame
from games.shared.definition import Definition

DEFINITIONS: dict[str, Definition[Any]] = {
    game.name: game for game in (ImageGame(), ReconstructionGame())
}
ON_ANY_CPU = {
    "eval_messages": "argmax",
    "no_cuda": True,
    "engine": "auto",
    "kernel": "auto",
    "fp16": False,
    "update_freq": 1,
}


class TrainedRun:
    """A run's agents at its latest checkpoint, on the CPU. They choose their likeliest symbols."""

    def __init__(self, folder: str | Path) -> None:
        self.config = RunFolder(Path(folder)).config()
        if self.config["game"] not in DEFINITIONS:
            raise InputError(f"{folder} holds a run of {self.config['game']}, which isn't ours")
        self.attributes: dict[str, list[str]] = self.config["attributes"]
        definition = DEFINITIONS[self.config["game"]]
        stored = self.config["options"]
        here = {name: value for name, value in ON_ANY_CPU.items() if name in stored}
        self._options = definition.options(**stored | here)
        self._input_shape = tuple(self.config["input_shape"])
        self._game = definition.game(
            self._options,
            [len(values) for values in self.attributes.values()],
            self._input_shape,
            Streams([0], torch.device("cpu")),
            definition.kernel(self._options, self._input_shape, torch.device("cpu"))[0],
        )
        checkpoints.restore_weights(self._game, [checkpoints.load(Path(folder, runs.CHECKPOINT))])
        self._game.eval().requires_grad_(False)

    def describe(self, thing: Any) -> list[int]:
        """The message for a uint8 image (H, W, C) or, in a game without images, for attributes.

        Attributes are a value each, in order or by name, and a value is a name or an index.
        """
        sender_input = self._image(thing) if len(self._input_shape) == 3 else self._one_hots(thing)
        return self._game.sender(sender_input[None, None]).argmax(-1).flatten().tolist()

    def read(self, message: Sequence[int]) -> dict[str, str]:
        """The value of each attribute that the receiver takes the message to mean."""
        ids, vocab_size = np.asarray(message), self._options.vocab_size
        if ids.shape != (self._options.max_len,) or not np.isin(ids, range(vocab_size)).all():
            raise InputError(
                f"a message is {self._options.max_len} symbols from 0 to {vocab_size - 1}, "
                f"not {message}"
            )
        symbols = nn.functional.one_hot(torch.tensor(ids).long(), vocab_size).float()
        guesses = self._game.receiver(symbols[None, None]).argmax(-1).flatten()
        return {
            name: values[guess]
            for (name, values), guess in zip(self.attributes.items(), guesses, strict=True)
        }

    def _image(self, image: Any) -> torch.Tensor:
        pixels = np.atleast_3d(np.asarray(image))
        if pixels.dtype != np.uint8 or pixels.shape != self._input_shape:
            raise InputError(
                f"the sender takes a uint8 image of shape {self._input_shape}, not {pixels.dtype} "
                f"of shape {pixels.shape}"
            )
        return torch.from_numpy(pixels.copy())

    def _one_hots(self, meaning: Any) -> torch.Tensor:
        if len(meaning) != len(self.attributes):
            raise InputError(f"give a value for each of {', '.join(self.attributes)}")
        if not isinstance(meaning, Mapping):
            meaning = dict(zip(self.attributes, np.asarray(meaning, object), strict=True))
        parts = []
        for name, values in self.attributes.items():
            value = meaning.get(name)
            known = values if isinstance(value, str) else range(len(values))
            if value not in known:
                raise InputError(f"{name} has no value {value!r}: see the run's `attributes`")
            parts.append(torch.arange(len(values)) == known.index(value))
        return torch.cat(parts).float()


def load_run(folder: str | Path) -> TrainedRun:
    """Open a run's folder. Its data set isn't needed."""
    return TrainedRun(folder)
