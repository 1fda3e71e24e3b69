"""Counting a trainer's batches."""

from operator import length_hint
from typing import Any

from compolab.errors import InputError


def batches_per_epoch(trainer: Any) -> int:
    """0 if the training data doesn't tell."""
    try:
        return length_hint(trainer.train_data)
    except AttributeError:  # Loaders in EGG's zoo subclass DataLoader, and never initialise it.
        return getattr(trainer.train_data, "batches_per_epoch", 0)


def steps_done(trainer: Any, callback: object, batches_per_step: int = 1) -> int:
    """How many batches, or groups of them, a resumed trainer has behind it."""
    per_epoch = batches_per_epoch(trainer)
    if trainer.start_epoch and not per_epoch:
        raise InputError(f"to resume {type(callback).__name__}, train_data must have a length")
    return int(trainer.start_epoch * (per_epoch // batches_per_step))
