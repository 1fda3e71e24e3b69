"""Dividing a world's objects between training, testing and zero-shot testing."""

from typing import NamedTuple

import numpy as np

from compolab.errors import InputError


class Split(NamedTuple):
    """Row numbers, in random order. No object is in two parts."""

    train: np.ndarray
    test: np.ndarray
    zero_shot: np.ndarray


def row_ids(rows: np.ndarray) -> np.ndarray:
    """Number the distinct rows from 0, in sorted order: (N, A) -> (N,)."""
    ids = np.zeros(len(rows), np.int64)
    for column in rows.T:
        ids = np.unique(ids * (column.max() + 1) + column, return_inverse=True)[1]
    return ids


def split_rows(
    objects: np.ndarray,
    meanings: np.ndarray,
    held_out: np.ndarray,
    train_fraction: float,
    rng: np.random.Generator,
) -> Split:
    """Split the rows not `held_out` (N,). Rows with one id in `objects` (N,) stay together."""
    rows = rng.permutation(len(objects))
    seen = rows[~held_out[rows]]
    distinct = rng.permutation(np.flatnonzero(np.bincount(objects[seen])))
    n_train = round(train_fraction * len(distinct))
    if not 0 < n_train < len(distinct):
        raise InputError(
            f"--train_fraction {train_fraction:g} of {len(distinct)} objects leaves none for "
            f"{'testing' if n_train else 'training'}: change it, or use a larger world"
        )
    if held_out.any():
        # Zero-shot accuracy is about new combinations, so every value must reach training.
        firsts = [np.unique(column, return_index=True)[1] for column in meanings[seen].T]
        needed = np.unique(objects[seen[np.concatenate(firsts)]])
        if len(needed) > n_train:
            raise InputError(
                f"--train_fraction {train_fraction:g} is too low to train on every value that "
                "the held-out combinations have: raise it"
            )
        distinct = np.concatenate([needed, distinct[~np.isin(distinct, needed)]])
    trains = np.isin(objects[seen], distinct[:n_train], kind="table")
    return Split(seen[trains], seen[~trains], rows[held_out[rows]])
