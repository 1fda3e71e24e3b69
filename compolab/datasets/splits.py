"""Dividing a world's objects between training, testing and zero-shot testing."""

from typing import NamedTuple

import numpy as np

from compolab.datasets.world import World
from compolab.errors import InputError
from compolab.metrics.counting import distinct_rows


class Split(NamedTuple):
    """Row numbers, in random order. No object is in two of the sets."""

    train: np.ndarray
    test: np.ndarray
    zero_shot: np.ndarray


def row_ids(rows: np.ndarray) -> np.ndarray:
    """Number the distinct rows from 0, in sorted order: (N, A) -> (N,)."""
    return distinct_rows(rows)[1]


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
            f"{'testing' if n_train else 'training'}: change it, or use more objects"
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


def without_trained_copies(split: Split, first_copies: np.ndarray) -> Split:
    """Drop the test images that training shows too. Equal images have equal `first_copies` (N,).

    The training rows are left alone, so that a stored run resumes with the ones that it began with.
    """
    is_new = ~np.isin(first_copies[split.test], first_copies[split.train], kind="table")
    if not is_new.any():
        raise InputError(
            "every test image is a copy of a training image: add different images, or test on the "
            "training images with --test_images training"
        )
    return split._replace(test=split.test[is_new])


def hold_out(
    world: World,
    rng: np.random.Generator,
    share: float = 0.0,
    attributes: str | None = None,
    combinations: str | None = None,
    rare_values: str | None = None,
) -> np.ndarray:
    """Mark the rows (N,) that any of the `--holdout` flags hold out."""
    held = np.zeros(len(world), bool)
    if share:
        names = list(world.attributes)[:2] if attributes is None else attributes.split(",")
        columns = [_column(world, name, "--holdout_attributes") for name in names]
        if attributes is not None and not len(columns) == len(set(columns)) == 2:
            raise InputError(f"--holdout_attributes needs two different names, not {attributes}")
        held |= random_pairs(world.meanings[:, columns], share, rng)
    for combination in combinations.split(",") if combinations else ():
        held |= _rows_with(world, combination, "--holdout_combinations")
    if rare_values:
        held |= _all_but_one(world, rare_values, held, rng)
    if combinations or rare_values:
        for (name, values), column in zip(world.attributes.items(), world.meanings.T, strict=True):
            if len(hidden := np.setdiff1d(column, column[~held])):
                flag = "--holdout_combinations" if combinations else "--holdout_value"
                raise InputError(
                    f"{flag} would hide {name}={values[hidden[0]]} from training altogether: "
                    "hold out less"
                )
    return held


def random_pairs(meanings: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Mark the rows (N,) of a share of the combinations of the first two columns of `meanings`.

    Every value of both still occurs outside them, so only the combination is new.
    """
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


def _all_but_one(
    world: World, rare_values: str, held: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Mark all meanings with each value but one, as Auersperger and Pecina 2022 do."""
    has_value = np.stack([_rows_with(world, x, "--holdout_value") for x in rare_values.split(",")])
    ids, marked = row_ids(world.meanings), np.array(has_value.any(0))
    for text, rows in zip(rare_values.split(","), has_value, strict=True):
        choices = np.unique(ids[rows & ~held & (has_value.sum(0) == 1)])
        if not len(choices) or len(np.unique(ids[rows])) < 2:
            raise InputError(f"--holdout_value {text}: too few meanings have that value")
        marked &= ids != rng.choice(choices)
    return marked


def _rows_with(world: World, combination: str, flag: str) -> np.ndarray:
    """Mark the rows that have all values of a text such as colour=red+shape=cube."""
    rows = np.ones(len(world), bool)
    for part in combination.split("+"):
        name, _, value = (text.strip() for text in part.partition("="))
        column, values = _column(world, name, flag), world.attributes.get(name, ())
        if value not in values:
            raise InputError(f"{flag}: write {name}=VALUE, with one of {', '.join(values[:20])}")
        rows &= world.meanings[:, column] == values.index(value)
    if not rows.any():
        raise InputError(f"{flag}: no object has {combination}")
    return rows


def _column(world: World, name: str, flag: str) -> int:
    if name.strip() not in world.attributes:
        known = ", ".join(world.attributes)
        raise InputError(f"{flag}: {name!r} is no attribute; choose from {known}")
    return list(world.attributes).index(name.strip())
