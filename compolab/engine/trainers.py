"""Choosing between EGG's trainer and the built-in one."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from operator import length_hint
from typing import TYPE_CHECKING, Any

from torch import nn

from compolab.engine import builtin
from compolab.errors import InputError

try:
    from egg import core
except ImportError as error:
    core, _import_failure = None, str(error)

if TYPE_CHECKING or core is None:
    from compolab.engine.builtin import Callback, Interaction
else:
    from egg.core import Callback, Interaction

__all__ = ["Callback", "Interaction", "choose_engine", "make_trainer"]

# EGG's own requirements would make pip replace the user's torch.
INSTALL_EGG = (
    "pip install wandb editdistance && pip install --no-deps "
    "git+https://github.com/facebookresearch/EGG@54eb11c6b4ba3d3171811378f7ad7a117fa93a97"
)


def require_egg(what: str) -> Any:
    """Return `egg.core`, or say how to install it."""
    if core is None:
        raise InputError(f"{what} needs EGG ({_import_failure}): {INSTALL_EGG}")
    return core


def choose_engine(requested: str, *, fp16: bool = False, update_freq: int = 1) -> str:
    """Resolve `--engine` to "egg" or "builtin", refusing what that engine can't do."""
    refuse_distributed()
    if requested == "egg":
        require_egg("--engine egg")
    if fp16 or update_freq > 1:
        require_egg(flag := "--fp16" if fp16 else "--update_freq")
        if requested == "builtin":
            raise InputError(f"{flag} needs EGG's trainer: use --engine egg")
    return "builtin" if core is None or requested == "builtin" else "egg"


def refuse_distributed() -> None:
    """With these variables EGG would start NCCL, and every process would write the same folder."""
    for variable in ("WORLD_SIZE", "SLURM_STEP_NUM_TASKS"):
        if os.environ.get(variable, "1") != "1":
            raise InputError(
                f"{variable} asks for distributed training, but a run takes one process: "
                "use `compolab sweep` to train many runs in parallel"
            )


def make_trainer(
    engine: str,
    game: nn.Module,
    optimizer: Any,
    train_data: Iterable[Sequence[Any]],
    validation_data: Iterable[Sequence[Any]],
    callbacks: list[Callback],
    *,
    scheduler: Any = None,
    validation_freq: int = 1,
    update_freq: int = 1,
    fp16: bool = False,
) -> Any:
    """A trainer for `game`, on the device where the game is."""
    if engine == "builtin":
        return builtin.Trainer(
            game, optimizer, train_data, validation_data, callbacks, validation_freq, scheduler
        )
    # EGG's trainer reads these global options when it is built. They are set only for that
    # moment, because `core.init` would reseed and reconfigure any other game in this process.
    options = Namespace(
        validation_freq=validation_freq,
        update_freq=update_freq,
        fp16=fp16,
        device=next(game.parameters()).device,
        distributed_context=core.distributed.DistributedContext(False, 0, 0, 1, "none"),
        **dict.fromkeys(["load_from_checkpoint", "checkpoint_dir", "preemptable", "tensorboard"]),
    )
    with replaced(core.util, "common_opts", options), redirect_stdout(sys.stderr):
        return core.Trainer(
            game, optimizer, train_data, scheduler, validation_data, callbacks=callbacks
        )


def batches_per_epoch(trainer: Any) -> int:
    """The length of the training data, or 0 if it has none."""
    try:
        return length_hint(trainer.train_data)
    except AttributeError:  # Loaders in EGG's zoo subclass DataLoader, and never initialise it.
        return getattr(trainer.train_data, "batches_per_epoch", 0)


def steps_done(trainer: Any, callback: object, batches_per_step: int = 1) -> int:
    """How many steps a trainer made before it was resumed."""
    per_epoch = batches_per_epoch(trainer)
    if trainer.start_epoch and not per_epoch:
        raise InputError(f"to resume {type(callback).__name__}, train_data must have a length")
    return int(trainer.start_epoch * (per_epoch // batches_per_step))


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Set an attribute for the time of the block."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
