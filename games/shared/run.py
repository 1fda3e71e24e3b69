"""One run: its options, checked against its data and against what its folder already holds."""

import os
import platform
import secrets
import time
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

import compolab
from callbacks import checkpoints
from compolab import runs
from compolab.engine import choose_engine
from compolab.errors import InputError
from compolab.runs import RunFolder
from games.shared import resuming
from games.shared.data import Data
from games.shared.definition import Definition
from games.shared.options import INCIDENTAL, MAX_PRESSED_BATCH, PER_RUN, SPLIT, Options

GPU_STACK_SIZE = 100
EPOCH_WORLDS = 5  # The pressure paper's epoch shows five times as many objects as there are.


@dataclass(frozen=True, eq=False)
class Run:
    definition: Definition[Any]
    options: Options
    data: Data
    folder: RunFolder
    engine: str
    device: torch.device
    kernel: str
    kernel_note: str | None
    given: tuple[str, ...] = ()
    """The options that flags gave. The others are defaults."""

    @classmethod
    def prepare(cls, definition: Definition[Any], params: Sequence[str]) -> "Run":
        """Check everything that can be checked without training. No run's file is written."""
        given = definition.options.given(f"python -m {definition.name}", params)
        options = definition.options.resolve(given)
        folder = RunFolder(_choose_folder(definition.name, options))
        options = replace(options, **resuming.inherited(folder, definition.name, given))
        if options.random_seed is None:
            options = replace(options, random_seed=secrets.randbelow(2**31))
        if options.tensorboard and find_spec("tensorboard") is None:
            raise InputError("--tensorboard needs TensorBoard: pip install tensorboard")
        run = replace(cls.of(definition, options, folder), given=tuple(sorted(given)))
        for flag, path in run.folders.items():
            if any(part.is_file() for part in (path, *path.parents)):
                raise InputError(f"{flag} {path} is a file, or lies in one: name a folder")
        run.check_folder()
        if options.load_from_checkpoint is not None:
            run.starting_point()
        return run

    @classmethod
    def of(cls, definition: Definition[Any], options: Options, folder: RunFolder) -> "Run":
        """Open the data, and settle the options that depend on it or on this machine."""
        engine = choose_engine(options.engine, fp16=options.fp16, update_freq=options.update_freq)
        on_gpu = torch.cuda.is_available() and not options.no_cuda
        device = torch.device("cuda" if on_gpu else "cpu")
        if options.fp16 and not on_gpu:
            raise InputError("--fp16 needs a GPU")
        data = definition.data(options)
        if taken := {"message", "count"} & set(data.world.attributes):
            raise InputError(
                f"--dataset has an attribute called {taken.pop()}, which {runs.LANGUAGE} needs as "
                "a column of its own: rename it"
            )
        data.split(options, options.random_seed or 0)  # Refuses a split with an empty part.

        default_updates = max(1, EPOCH_WORLDS * len(data.world) // options.batch_size)
        updates = options.updates_per_epoch or default_updates
        if updates % options.update_freq:
            raise InputError(f"--update_freq must divide the epoch's {updates} updates")
        max_len = options.max_len or len(data.world.attributes)
        options = replace(options, max_len=max_len, updates_per_epoch=updates)
        kernel, note = definition.kernel(options, data.input_shape, device)
        return cls(definition, options, data, folder, engine, device, kernel, note)

    @property
    def updates_per_epoch(self) -> int:
        assert self.options.updates_per_epoch is not None
        return self.options.updates_per_epoch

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
    def split_options(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self.options).items() if name in SPLIT}

    @property
    def member(self) -> dict[str, Any]:
        """What sets this run apart in a stack."""
        return {name: getattr(self.options, name) for name in PER_RUN}

    @property
    def stack_key(self) -> str:
        """Equal for runs that can train as one model."""
        apart = {*PER_RUN, *INCIDENTAL} - {"engine"} if self.stack_size > 1 else set()
        shared = {name: value for name, value in vars(self.options).items() if name not in apart}
        return repr((self.definition.name, shared))

    @property
    def stack_size(self) -> int:
        # With --fp16, one run's overflow would make all skip the step.
        if self.options.fp16 or not self.data.splits_evenly(self.options):
            return 1
        best = (
            GPU_STACK_SIZE if self.device.type == "cuda" else self.definition.stack_size(self.data)
        )
        # The pressure's pairs take memory in the square of the batch.
        return max(1, min(best, MAX_PRESSED_BATCH**2 // self.options.batch_size**2))

    @property
    def ended(self) -> bool:
        """Whether training would change nothing: it is as long as asked, or has diverged."""
        if not self.folder.started:
            return False
        status = self.folder.status()
        if status["state"] == "finished":
            return status["epoch"] >= self.options.n_epochs
        return status["state"] == "failed" and not status.get("crashed")

    def starting_point(self) -> checkpoints.Checkpoint | None:
        own, given = self.folder.path / runs.CHECKPOINT, self.options.load_from_checkpoint
        if own.is_file():
            return checkpoints.load(own)
        if given is None:
            return None
        checkpoint = checkpoints.load(Path(given))
        if checkpoint["epoch"] >= self.options.n_epochs:
            raise InputError(
                f"--load_from_checkpoint is at epoch {checkpoint['epoch']}: ask for more --n_epochs"
            )
        if checkpoint["optimizer_kind"] != self.options.optimizer:
            raise InputError(
                f"--load_from_checkpoint needs --optimizer {checkpoint['optimizer_kind']}"
            )
        return checkpoint

    def config(self, stack: list[dict[str, Any]], slot: int) -> dict[str, Any]:
        world = self.data.world
        return {
            "format_version": runs.FORMAT_VERSION,
            "game": self.definition.name,
            "options": asdict(self.options) | {"out_dir": str(self.folder.path)},
            "given": self.given,
            "dataset": world.name,
            "attributes": world.attributes,
            "input_shape": self.data.input_shape,
            "meanings_crc32": zlib.crc32(np.ascontiguousarray(world.meanings, "<i8").data),
            "execution": {
                "engine": self.engine,
                "device": self.device.type,
                "kernel": self.kernel,
                "threads": self.options.threads,
                "stack": stack,
                "slot": slot,
            },
            "versions": {
                "compolab": compolab.__version__,
                "python": platform.python_version(),
                "torch": str(torch.__version__),
                "numpy": np.__version__,
            },
        }

    def check_folder(self) -> None:
        resuming.check(self.folder, self.config([], 0), self.definition.options, self.ended)


def _choose_folder(game: str, options: Options) -> Path:
    if options.out_dir is not None:
        return Path(options.out_dir).expanduser()
    if options.preemptable and options.checkpoint_dir is not None:
        # A job that Slurm requeues keeps its id, and so finds its run again.
        return Path(options.checkpoint_dir, os.environ.get("SLURM_JOB_ID", "local"))
    stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
    return Path("runs", f"{game.removeprefix('games.')}-{stamp}")
