"""One run's weights and optimiser state, taken out of a stack and put back into one."""

import io
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from compolab.errors import InputError
from compolab.files import write_bytes
from compolab.runs import FORMAT_VERSION, check_version

Checkpoint = dict[str, Any]


def take(game: nn.Module, optimizer: Any, slot: int, epoch: int) -> Checkpoint:
    """The state of the run at `slot`, without the run axis. Optimiser state follows the weights."""

    def one_run(values: Tensor) -> Tensor:
        # Only step counts are scalars. A copy, because saving a view would save the whole stack.
        return (values[slot] if values.dim() else values).detach().to("cpu", copy=True)

    weights = game.state_dict(keep_vars=True)
    return {
        "format_version": FORMAT_VERSION,
        "epoch": epoch,
        "model": {name: one_run(values) for name, values in weights.items()},
        "optimizer_kind": type(optimizer).__name__.lower(),
        "optimizer": {
            name: {key: one_run(value) for key, value in optimizer.state[values].items()}
            for name, values in weights.items()
            if values in optimizer.state
        },
    }


def restore_weights(game: nn.Module, checkpoints: Sequence[Checkpoint]) -> None:
    """Fill each slot of a stack from its checkpoint."""
    expected = {name: values.shape[1:] for name, values in game.state_dict().items()}
    for checkpoint in checkpoints:
        found = {name: values.shape for name, values in checkpoint["model"].items()}
        if different := sorted({name for name, _ in expected.items() ^ found.items()}):
            raise InputError(f"the checkpoint is of another network: {different[0]} doesn't fit")
    game.load_state_dict(_stack([checkpoint["model"] for checkpoint in checkpoints]))


def restore_optimizer(game: nn.Module, optimizer: Any, checkpoints: Sequence[Checkpoint]) -> None:
    """Fill the optimiser's state, which it must have made on creation, from the same slots."""
    for name, weight in game.state_dict(keep_vars=True).items():
        if weight in optimizer.state:
            saved = _stack([checkpoint["optimizer"][name] for checkpoint in checkpoints])
            for key, values in optimizer.state[weight].items():
                values.copy_(saved[key])


def save(path: Path, checkpoint: Checkpoint) -> None:
    # Through memory, because torch reports a full disk as an obscure RuntimeError.
    content = io.BytesIO()
    torch.save(checkpoint, content)
    write_bytes(path, content.getvalue())


def load(path: Path) -> Checkpoint:
    if not path.is_file():
        raise InputError(f"there is no checkpoint at {path}")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, OSError):
        raise InputError(f"{path} is damaged, or is not a checkpoint of compolab's") from None
    check_version(path, checkpoint.get("format_version") if isinstance(checkpoint, dict) else None)
    return checkpoint


def _stack(runs: Sequence[dict[str, Tensor]]) -> dict[str, Tensor]:
    return {
        key: torch.stack([run[key] for run in runs]) if first.dim() else first
        for key, first in runs[0].items()
    }
