"""Choosing between EGG's trainer and the built-in one."""

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

from torch import nn

from compolab.engine import builtin
from compolab.errors import InputError, Parser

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
    """`egg.core`, or an error that says how to install it."""
    if core is None:
        raise InputError(f"{what} needs EGG ({_import_failure}): {INSTALL_EGG}")
    return core


def choose_engine(requested: str, *, fp16: bool = False, update_freq: int = 1) -> str:
    """Resolve `--engine` to "egg" or "builtin", refusing what that engine can't do."""
    if requested == "egg":
        require_egg("--engine egg")
    engine = "builtin" if core is None or requested == "builtin" else "egg"
    if engine == "builtin" and (fp16 or update_freq > 1):
        flag = "--fp16" if fp16 else "--update_freq"
        fix = INSTALL_EGG if core is None else "use --engine egg"
        raise InputError(f"{flag} needs EGG's trainer: {fix}")
    refuse_distributed()
    return engine


def refuse_distributed() -> None:
    """With these variables EGG would start NCCL, and every process would write the same folder."""
    for variable in ("WORLD_SIZE", "SLURM_STEP_NUM_TASKS"):
        if os.environ.get(variable, "1") != "1":
            raise InputError(
                f"{variable} asks for distributed training, but a run takes one process: "
                "use `compolab sweep` to spread runs"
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

    # Trainer reads EGG's global options once. They are set only for that moment, because
    # `core.init` would reseed and reconfigure any other game in this process.
    options = core.util._populate_cl_params(Parser()).parse_args([])
    options.validation_freq, options.update_freq, options.fp16 = validation_freq, update_freq, fp16
    options.distributed_context = core.distributed.DistributedContext(False, 0, 0, 1, "none")
    options.device = next(game.parameters()).device
    previous, core.util.common_opts = core.util.common_opts, options
    try:
        with redirect_stdout(sys.stderr):
            return core.Trainer(
                game, optimizer, train_data, scheduler, validation_data, callbacks=callbacks
            )
    finally:
        core.util.common_opts = previous
