"""Choosing the combinations that training never shows, for zero-shot accuracy."""

import numpy as np

from compolab.datasets.splits import row_ids
from compolab.datasets.world import World
from compolab.errors import InputError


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
        held |= random_pairs(world.meanings[:, _pair_of_columns(world, attributes)], share, rng)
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
    """Training shows each of these values in one meaning (Auersperger and Pecina 2022)."""
    has_value = np.stack([_rows_with(world, x, "--holdout_value") for x in rare_values.split(",")])
    ids, marked = row_ids(world.meanings), np.array(has_value.any(0))
    for text, rows in zip(rare_values.split(","), has_value, strict=True):
        choices = np.unique(ids[rows & ~held & (has_value.sum(0) == 1)])
        if not len(choices) or len(np.unique(ids[rows])) < 2:
            raise InputError(f"--holdout_value {text}: too few meanings have that value")
        marked &= ids != rng.choice(choices)
    return marked


def _pair_of_columns(world: World, attributes: str | None) -> list[int]:
    if attributes is None:
        return [0, 1][: len(world.attributes)]
    columns = [_column(world, name, "--holdout_attributes") for name in attributes.split(",")]
    if len(columns) != 2 or columns[0] == columns[1]:
        raise InputError(f"--holdout_attributes needs two different attributes, not {attributes}")
    return columns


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
        raise InputError(f"{flag}: {name!r} is no attribute. Choose {', '.join(world.attributes)}")
    return list(world.attributes).index(name.strip())
