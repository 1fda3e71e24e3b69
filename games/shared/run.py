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
from games.shared.data import Data
from games.shared.definition import Definition
from games.shared.options import INCIDENTAL, PER_RUN, Options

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

    @classmethod
    def prepare(cls, definition: Definition[Any], params: Sequence[str]) -> "Run":
        """Check everything that can be checked without training. No run's file is written."""
        given = definition.options.given(f"python -m {definition.name}", params)
        options = definition.options.resolve(given)
        folder = RunFolder(_choose_folder(definition.name, options))
        if folder.started:
            options = replace(options, **_inherited(folder.config(), definition.name, given))
        if options.random_seed is None:
            options = replace(options, random_seed=secrets.randbelow(2**31))
        if options.tensorboard and find_spec("tensorboard") is None:
            raise InputError("--tensorboard needs TensorBoard: pip install tensorboard")

        run = cls.of(definition, options, folder)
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
        return (
            GPU_STACK_SIZE if self.device.type == "cuda" else self.definition.stack_size(self.data)
        )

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
            "dataset": world.name,
            "attributes": world.attributes,
            "input_shape": self.data.input_shape,
            "meanings_crc32": meanings_checksum(self.data),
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
        path = self.folder.path
        if not self.folder.started:
            if any(part.is_file() for part in (path, *path.parents)):
                raise InputError(f"--out_dir {path} is a file, or lies in one: name a folder")
            for name in (runs.METRICS, runs.CHECKPOINT, runs.LANGUAGE, runs.SAMPLES):
                if (path / name).exists():
                    raise InputError(f"--out_dir {path} holds a {name} but no run: name another")
            return
        config = self.folder.config()
        stored = vars(self.definition.options(**config["options"]))
        changed = [
            f"--{name} {stored[name]} (now {value})"
            for name, value in vars(self.options).items()
            if name not in (*INCIDENTAL, "kernel")
            and (value < stored[name] if name == "n_epochs" else value != stored[name])
        ]
        if self.ended and not changed:
            return
        if config["execution"]["kernel"] != self.kernel:
            changed.append(f"--kernel {config['execution']['kernel']} (now {self.kernel})")
        if not changed and config["meanings_crc32"] != meanings_checksum(self.data):
            changed.append("other objects in its --dataset")
        if changed:
            raise InputError(
                f"{path} holds a run with {', '.join(changed)}: undo that, or use a new --out_dir"
            )


def meanings_checksum(data: Data) -> int:
    return zlib.crc32(np.ascontiguousarray(data.world.meanings, "<i8").data)


def _choose_folder(game: str, options: Options) -> Path:
    if options.out_dir is not None:
        return Path(options.out_dir).expanduser()
    if options.preemptable and options.checkpoint_dir is not None:
        # A job that Slurm requeues keeps its id, and so finds its run again.
        return Path(options.checkpoint_dir, os.environ.get("SLURM_JOB_ID", "local"))
    stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
    return Path("runs", f"{game.removeprefix('games.')}-{stamp}")


def _inherited(config: dict[str, Any], game: str, given: dict[str, Any]) -> dict[str, Any]:
    """What a resumed run takes from its folder, unless a flag says otherwise."""
    if config["game"] != game:
        raise InputError(f"--out_dir holds a run of {config['game']}: name another")
    stored = {name: config["options"][name] for name in ("random_seed", "threads")}
    if config["options"].get("kernel") and config["execution"]["kernel"] == "torch":
        stored["kernel"] = "torch"
    return {name: value for name, value in stored.items() if given.get(name, "auto") == "auto"}
