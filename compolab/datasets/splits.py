"""Dividing a world's objects between training, testing and zero-shot testing."""

from dataclasses import dataclass

import numpy as np

from compolab.errors import InputError


@dataclass(frozen=True)
class Split:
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
                "--holdout combines: raise it"
            )
        distinct = np.concatenate([needed, distinct[~np.isin(distinct, needed)]])
    trains = np.isin(objects[seen], distinct[:n_train], kind="table")
    return Split(seen[trains], seen[~trains], rows[held_out[rows]])


def hold_out(meanings: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Mark the rows (N,) of a share of the combinations of the first two attributes.

    Every value of both still occurs outside them, so only the combination is new.
    """
    if share == 0:
        return np.zeros(len(meanings), bool)
    if meanings.shape[1] < 2:
        raise InputError("--holdout needs at least two attributes to combine")
    ids = row_ids(meanings[:, :2])
    first, second = meanings[np.unique(ids, return_index=True)[1], :2].T
    first_left, second_left = np.bincount(first), np.bincount(second)
    # Going along the diagonals of a shuffled grid takes about equally from every value.
    first_rank, second_rank = rng.permutation(len(first_left)), rng.permutation(len(second_left))
    diagonal = (first_rank[first] - second_rank[second]) % max(len(first_left), len(second_left))
    wanted, chosen = max(1, round(share * len(first))), []
    for pair in np.lexsort((rng.permutation(len(first)), diagonal)):
        if first_left[first[pair]] > 1 and second_left[second[pair]] > 1:
            first_left[first[pair]] -= 1
            second_left[second[pair]] -= 1
            chosen.append(pair)
            if len(chosen) == wanted:
                return np.isin(ids, chosen)
    raise InputError(
        f"--holdout {share:g} would hide some value from training altogether: hold out at most "
        f"{len(chosen)} of the {len(first)} combinations"
    )
