"""One run: a game, its options and data, and the folder and device that it trains on."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from callbacks.checkpoints import Checkpoint
from compolab.files.runs import DamagedError, RunFolder
from games.options import MAX_PRESSED_BATCH, Options
from games.parts.data import Data
from games.runner.anatomy import Anatomy
from games.runner.building import Builder
from games.spec import GameSpec

GPU_STACK_SIZE = 100


@dataclass(frozen=True, eq=False)
class Run:
    spec: GameSpec
    options: Options
    data: Data
    anatomy: Anatomy
    folder: RunFolder
    engine: str
    device: torch.device
    given: tuple[str, ...] = ()
    """The options that flags gave. The others are defaults."""

    @property
    def updates_per_epoch(self) -> int:
        assert self.options.updates_per_epoch is not None
        return self.options.updates_per_epoch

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
        """This run, with the data as the checkpoint's agents know it."""
        return replace(self, data=self.data.seen_by(checkpoint["model"])) if checkpoint else self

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
    def member(self) -> dict[str, Any]:
        """What sets this run apart in a stack."""
        return self.options.values_with_role("per_run")

    @property
    def stack_key(self) -> str:
        """Equal for runs that can train as one model."""
        apart = {*self.member, *self.options.with_role("incidental")} - {"engine"}
        if self.stack_size == 1:
            apart = set()
        shared = {name: value for name, value in vars(self.options).items() if name not in apart}
        return repr((self.spec.name, shared))

    @cached_property
    def stack_size(self) -> int:
        """The most runs that are worth stacking, if memory allows."""
        options = self.options
        # With --fp16, one run's overflow would make all skip the step.
        if not self.anatomy.stacks or options.fp16 or not self.data.splits_evenly(options):
            return 1
        best = GPU_STACK_SIZE if self.device.type == "cuda" else self.spec.stack_size(self.data)
        # The pressure's pairs take memory in the square of the batch.
        return max(1, min(best, MAX_PRESSED_BATCH**2 // options.batch_size**2))

    @property
    def ended(self) -> bool:
        """Whether training would change nothing: it is as long as asked, or has diverged."""
        if not self.folder.started:
            return False
        try:
            status = self.folder.status()
        except DamagedError:  # Training writes it again.
            return False
        if status["state"] == "finished":
            # A run that a callback stopped early also has the length that it was given.
            return status.get("n_epochs", status["epoch"]) >= self.options.n_epochs
        return status["state"] == "failed" and not status.get("crashed")
