"""Sending one run's scores to TensorBoard and to Weights & Biases."""

import hashlib
import sys
from contextlib import ExitStack, redirect_stdout
from typing import Any

from games.runner.run import Run


class Dashboards:
    """Those that the flags ask for. Each run of a stack gets its own. `cleanup` closes them."""

    def __init__(self, run: Run, cleanup: ExitStack) -> None:
        self._board = self._wandb = None
        if run.options.tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            self._board = cleanup.enter_context(SummaryWriter(run.options.tensorboard_dir))
        if run.options.wandb:
            self._wandb = cleanup.enter_context(_start_wandb(run))

    def write(self, mode: str, line: dict[str, Any]) -> None:
        """`mode` is "train" or "test"."""
        scores = {f"{mode}/{name}": x for name, x in line.items() if isinstance(x, float)}
        if self._board is not None:
            for name, value in scores.items():
                self._board.add_scalar(name, value, line["epoch"])
            self._board.flush()
        if self._wandb is not None:
            self._wandb.log(scores | {"epoch": line["epoch"]})


def _start_wandb(run: Run) -> Any:
    import wandb

    folder = run.folder.path.resolve()
    # The same id for the same run, so that a resumed run continues its curves.
    identity = hashlib.sha256(f"{folder} {run.options.random_seed}".encode()).hexdigest()[:16]
    with redirect_stdout(sys.stderr):
        started = wandb.init(
            id=identity,
            name="/".join(folder.parts[-2:]),
            dir=folder,
            config=run.stored_options() | {"game": run.spec.name},
            resume="allow",
            reinit="create_new",
            settings=wandb.Settings(console="off"),
        )
    started.define_metric("*", step_metric="epoch")
    return started
