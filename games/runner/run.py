"""One run: a game, its options and data, and the folder and device that it trains on."""

import json
import math
import sys
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from compolab.errors import InputError
from compolab.files.records import digest, path_digest, source_digests
from compolab.files.runs import RunFolder
from compolab.metrics.embeddings import EMBEDDING_TOPSIM
from compolab.stacked.grouping import Member
from games.flags import declared_flags
from games.options import Options
from games.parts.checkpoints import Checkpoint
from games.parts.data import Data
from games.parts.definition import GameDefinition
from games.plugin_flags import Plugins
from games.runner.building import Builder, Structure

RENDERED = ("rendered_shapes3d", "rendered_obverter")


@dataclass(frozen=True, eq=False)
class Run:
    spec: GameDefinition
    options: Options
    plugins: Plugins
    data: Data
    structure: Structure
    folder: RunFolder
    engine: str
    device: torch.device
    given: tuple[str, ...] = ()
    """The options that flags gave. The others are defaults."""
    warnings: tuple[str, ...] = ()

    @property
    def updates_per_epoch(self) -> int:
        assert self.options.updates_per_epoch is not None
        return self.options.updates_per_epoch

    @property
    def n_messages(self) -> int:
        vocab_size, max_len = self.options.vocab_size, self.options.max_len or 0
        if self.structure.eos is None:
            return vocab_size**max_len
        return sum((vocab_size - 1) ** length for length in range(max_len + 1))

    @property
    def accuracies(self) -> list[str]:
        """The scores that are also taken on training objects, held-out ones and new receivers."""
        return list(dict.fromkeys(["acc", "acc_attr", self.spec.headline[0]]))

    def progress(self, scores: dict[str, Any]) -> float:
        """The accuracy that `--target_acc` waits for, or NaN if the game logs none."""
        return scores.get("acc_attr", scores.get(self.spec.headline[0], math.nan))

    @property
    def builder(self) -> Builder:
        data = self.data
        return Builder(self.spec, self.options, data.world.n_values, data.input_shape, self.device)

    def for_checkpoint(self, checkpoint: Checkpoint | None) -> "Run":
        """This run, with the inputs that the checkpoint's agents were trained on."""
        return replace(self, data=self.data.seen_by(checkpoint["model"])) if checkpoint else self

    @property
    def ended(self) -> bool:
        return self.folder.started and self.folder.has_ended(self.options.n_epochs)

    @property
    def folders(self) -> dict[str, Path]:
        """The folders that this run writes, by flag."""
        options, folders = self.options, {"--out_dir": self.folder.path}
        if options.checkpoint_dir is not None:
            in_run = options.preemptable
            folders["--checkpoint_dir"] = (
                self.folder.path if in_run else Path(options.checkpoint_dir)
            )
        if options.tensorboard:
            folders["--tensorboard_dir"] = Path(options.tensorboard_dir)
        return folders

    @property
    def member(self) -> Member:
        """What sets this run apart in a stack."""
        return self.options.values_with_role("per_run")

    # What is stored. docs/runs.md gives the format.

    def config(self, stack: Sequence[Member] = (), slot: int = 0) -> dict[str, Any]:
        world = self.data.world
        return {
            "game": self.spec.name,
            "headline": [
                EMBEDDING_TOPSIM if name == "topsim" and not world.attributes else name
                for name in self.spec.headline
            ],
            "options": self.stored_options(),
            "given": self.given,
            "dataset": world.name,
            "attributes": world.attributes,
            "input": self.data.input_kind,
            "input_shape": self.data.input_shape,
            "eos": self.structure.eos,
            "meanings_crc32": zlib.crc32(np.ascontiguousarray(world.meanings, "<i8").data),
            "execution": {
                "engine": self.engine,
                "device": self.device.type,
                "kernel": self.structure.kernel,
                "threads": self.options.threads,
                "stack": stack,
                "slot": slot,
                # Without a stack the run is only being checked, which must not start pretraining.
                "pretrained": self.data.pretrained if stack else None,
            },
            "inputs": self.inputs(),
            "warnings": self.warnings,
        }

    def stored_options(self) -> dict[str, Any]:
        """The options as they read back from JSON, in which a tuple becomes a list."""
        try:
            return json.loads(json.dumps(vars(self.options) | {"out_dir": str(self.folder.path)}))
        except TypeError as error:
            raise InputError(f"the flags of {self.spec.name} must be JSON: {error}") from None

    def inputs(self) -> dict[str, str]:
        """Digests of the run's data, of the files that its flags name, and of the user's code."""
        game = self.spec.name if self.spec.name in sys.modules else self.spec.build.__module__
        modules = [game, *(getattr(x.target, "__module__", "") for x in self.plugins.all)]
        inputs = source_digests(*(getattr(sys.modules.get(x), "__file__", None) for x in modules))
        for flags in declared_flags(type(self.options)).values():
            for name in (name for name, flag in flags.items() if flag.metavar == "FILE"):
                value = getattr(self.options, name)
                if isinstance(value, list):  # The flag has read its file.
                    inputs[name] = digest(json.dumps(value).encode())
                elif isinstance(value, str) and Path(value).is_file():
                    inputs[name] = path_digest(Path(value))
        # Rendered pixels follow from the options, up to a machine's rounding.
        is_rendered = getattr(self.options, "dataset", "") in RENDERED
        return inputs | self.data.digests(with_pixels=not is_rendered)
