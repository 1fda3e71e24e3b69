"""One run's weights and optimiser state, taken out of a stack and put back into one.

A model is `stacked` if all its weights lead with a run axis. Any other is one run, stored whole.
"""

import io
import pickle
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from compolab.errors import InputError
from compolab.files.damage import check_archive
from compolab.files.migrations import FORMAT_VERSION, migrate
from compolab.files.writing import write_bytes

Checkpoint = dict[str, Any]

_SHARED = ("step", "mu_product")  # Optimiser state that all runs of a stack share.


def take(game: nn.Module, optimizer: Optimizer, slot: int | None, epoch: int) -> Checkpoint:
    """The state of the run at `slot`, without the run axis. None takes the whole model."""

    def one_run(value: Any, weight: Tensor) -> Any:
        if not torch.is_tensor(value):
            return value
        # A copy, because saving a view would save the whole stack.
        own = value[slot] if slot is not None and value.shape == weight.shape else value
        return own.detach().to("cpu", copy=True)

    weights = game.state_dict(keep_vars=True)
    return {
        "format_version": FORMAT_VERSION,
        "epoch": epoch,
        "model": {name: one_run(weight, weight) for name, weight in weights.items()},
        "optimizer_kind": type(optimizer).__name__.lower(),
        "optimizer": {
            name: {key: one_run(value, weight) for key, value in optimizer.state[weight].items()}
            for name, weight in weights.items()
            if weight in optimizer.state
        },
    }


def restore_weights(game: nn.Module, checkpoints: Sequence[Checkpoint], stacked: bool) -> None:
    """Fill each slot of a stack from its checkpoint."""
    expected = {name: values.shape[stacked:] for name, values in game.state_dict().items()}
    for checkpoint in checkpoints:
        found = {name: values.shape for name, values in checkpoint["model"].items()}
        if different := sorted({name for name, _ in expected.items() ^ found.items()}):
            raise InputError(f"the checkpoint is for another network: {different[0]} doesn't fit")
    models = [checkpoint["model"] for checkpoint in checkpoints]
    game.load_state_dict(
        {name: torch.stack([model[name] for model in models]) for name in expected}
        if stacked
        else models[0]
    )


def restore_optimizer(
    game: nn.Module, optimizer: Optimizer, checkpoints: Sequence[Checkpoint], stacked: bool
) -> None:
    """Fill the optimiser's state from the same slots."""
    names = {weight: name for name, weight in game.state_dict(keep_vars=True).items()}
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    state = {}
    for index, weight in enumerate(weights):
        if names.get(weight) in checkpoints[0]["optimizer"]:
            runs = [checkpoint["optimizer"][names[weight]] for checkpoint in checkpoints]
            state[index] = dict(runs[0])
            for key, value in runs[0].items():
                if stacked and key not in _SHARED and torch.is_tensor(value):
                    state[index][key] = torch.stack([run[key] for run in runs])
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def save(path: Path, checkpoint: Checkpoint) -> None:
    # Through memory, because torch reports a full disk as an obscure RuntimeError.
    content = io.BytesIO()
    torch.save(checkpoint, content)
    write_bytes(path, content.getvalue())


def load(path: Path) -> Checkpoint:
    if not path.is_file():
        raise InputError(f"there is no checkpoint at {path}")
    if zipfile.is_zipfile(path):
        check_archive(path)
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, OSError):
        raise InputError(f"{path} is damaged, or is not a checkpoint of compolab's") from None
    return migrate(path, "checkpoint", checkpoint)
