"""Which columns of a user's table are attributes. `measure` and `--dataset` both decide here."""

import re
import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from compolab import sequences
from compolab.datasets.attribute_values import as_number, encode_attributes
from compolab.datasets.world import World
from compolab.errors import InputError
from compolab.metrics.counting import distinct_rows
from compolab.metrics.inputs import decode_joined_one_hots
from compolab.tables import Table

JOINERS = ("_", "-", ",", ";", "|", "/", ":", "+", " ", ".")

# pandas and readr give these names to row numbers that were saved without one.
_UNNAMED = re.compile(r"unnamed: \d+(\.\d+)*|\.\.\.\d+")
_INDEX_NAMES = ("index", "level_0")
_HALF_OPEN = re.compile(r"\([^,()]*,[^,()]*\]|\[[^,\[\]]*,[^,\[\]]*\)")
_NUMBER = r"-?\d+(\.\d*(e[+-]\d+)?)?"
# "0,1" is left out, because it may be one number with a decimal comma.
_BARE_NUMBERS = re.compile(rf"{_NUMBER}((,? +|; *){_NUMBER})+|-?\d+(,\d\d?){{2,}}")


def without_row_numbers(table: Table, names: Sequence[str], fix: str) -> list[str]:
    """`names`, without the columns that a program added to number the rows.

    `fix` tells the user how to keep such a column.
    """
    digits = [name for name in names if all(map(str.isdecimal, filter(None, table.columns[name])))]
    kept = [name for name in names if not (_UNNAMED.fullmatch(name) and name in digits)]
    others = [table.columns[name] for name in kept if name not in _INDEX_NAMES]
    for index in set(_INDEX_NAMES) & set(digits) if others else ():
        # A row number determines the rest of its row. An attribute called "index" doesn't.
        numbers = table.columns[index]
        if len(set(zip(numbers, *others, strict=True))) == len(set(numbers)):
            kept.remove(index)
    return _noting_left_out(table, names, kept, f"it holds row numbers; to keep it, {fix}")


def without_constants(
    table: Table, names: list[str], fix: str, group_by: Sequence[str] = ()
) -> list[str]:
    """`names`, without the columns that have one value in each group of rows."""
    keys = [table.column(name) for name in group_by]
    groups = len({*zip(*keys, strict=True)}) or 1
    kept = [name for name in names if len({*zip(table.columns[name], *keys, strict=True)}) > groups]
    return _noting_left_out(table, names, kept or names, f"it never varies; to keep it, {fix}")


def _noting_left_out(table: Table, names: Sequence[str], kept: list[str], why: str) -> list[str]:
    table.notes.extend(f"{name!r} is left out: {why}" for name in names if name not in kept)
    return kept


def read_attributes(table: Table, names: Sequence[str], separator: str | None = None) -> World:
    """The objects that the named columns describe.

    A column "x" of sequences gives the attributes "x.0", "x.1" and so on. `names` may have either.
    """
    columns: dict[str, list[str]] = {}
    sources = [name if name in table.columns else re.sub(r"\.\d+$", "", name) for name in names]
    for name in dict.fromkeys(sources):
        columns |= _split_column(table, name, separator)
    for name in dict.fromkeys(name[:-2] for name in list(columns) if name.endswith(".0")):
        columns = _decode_one_hots(columns, name)
    kept = [name for name in columns if name in names or name.rpartition(".")[0] in names]
    absent = [name for name in names if name not in table.columns and name not in columns]
    return encode_attributes(replace(table, columns=columns), kept + absent)


def check_attributes(world: World, path: object, flag: str) -> None:
    """Refuse a column that looks like an id, a score or several attributes. Suggest `flag`."""
    if problem := non_attributes(world, flag):
        raise InputError(f"{path}: {problem}")
    for name, values in world.attributes.items():
        if joiner_of(values, alone=len(world.attributes) == 1) is not None:
            raise InputError(
                f"{path}: values of {name!r}, such as {values[0]!r}, look like several attributes:"
                f" give each a column, or keep it whole with {flag} {_listed(world.attributes)}"
            )


def non_attributes(
    world: World, flag: str, by_name: Collection[str] = (), trusted: Collection[str] = ()
) -> str | None:
    """Why some columns may not be attributes, and what to give `flag`. None if all look fine.

    `by_name` are suspect because of their names. `trusted` are known to be attributes.
    """
    signs = dict.fromkeys(by_name, "is named like a record of the experiment")
    if len(world.attributes) > 1 and len(world) > 3:
        objects = distinct_rows(world.meanings)[0]
        for index, name in enumerate(world.attributes):
            if sign := _why_no_attribute(world, objects, index):
                signs[name] = sign
    if not (signs := {name: sign for name, sign in signs.items() if name not in trusted}):
        return None
    found = ", and ".join(f"{name!r} {sign}" for name, sign in list(signs.items())[:4])
    others = [name for name in world.attributes if name not in signs] or world.attributes
    return f"{found}, so name the columns that are attributes, as in {flag} {_listed(others)}"


def joiner_of(values: Sequence[str], alone: bool) -> str | None:
    """The separator, if values look like several attributes joined: "_" for "red_cube".

    Every value must have equally many parts, and two or more parts must vary and recur.
    If the attribute is `alone` in its table, "12" and "1.2" may be two values too.
    """
    if not alone and all(as_number(value) is not None and "," not in value for value in values):
        return None
    for joiner in (*JOINERS, "") if alone else JOINERS:
        parts = [value.split(joiner) if joiner else list(value) for value in values]
        if len({*map(len, parts)}) == 1:
            sizes = [len({*column}) for column in zip(*parts, strict=True)]
            if sum(size > 1 for size in sizes) > 1 and max(sizes) < len(values):
                return joiner
    return None


def _listed(names: Collection[str]) -> str:
    return shlex.quote(",".join(names))


def _why_no_attribute(world: World, objects: np.ndarray, index: int) -> str | None:
    """What makes column `index` look like an id or a score. `objects` are the distinct meanings."""
    name, values = list(world.attributes.items())[index]
    others = [size for other, size in enumerate(world.n_values) if other != index and size > 1]
    if len(values) < 2:
        return None
    if len(values) == len(world) or (len(others) > 1 and len(values) > max(4, 0.9 * len(objects))):
        return "differs for nearly every object, as an id does"
    # In a sorted grid, the other attributes stand still while one counts up.
    steps = np.diff(world.meanings, axis=0)
    counts_up = np.mean((steps[:, index] == 1) & ((steps != 0).sum(axis=1) > 1))
    if name in _INDEX_NAMES or (len(values) > 5 and counts_up > 0.7):
        return "looks like row numbers"
    if not _are_words(values) and _is_given_per_object(world, objects, index):
        return "adds a number to each combination of the other columns, as a score does"
    return None


def _is_given_per_object(world: World, objects: np.ndarray, index: int) -> bool:
    """Whether the other columns already list each combination once, so this one only annotates it.

    For columns of words, half of the combinations are enough. A column that follows from one other
    column, as "legs" does from "animal", is an attribute.
    """
    sizes, values = np.array(world.n_values), list(world.attributes.values())
    others = [other for other in np.flatnonzero(sizes > 1).tolist() if other != index]
    words = [other for other in others if _are_words(values[other])]
    grid, share = (words, 0.5) if len(words) > 1 else (others, 1)
    if len(grid) < 2 or len(objects) / share < prod(sizes[grid].tolist()):
        return False
    follows = (
        len(distinct_rows(objects[:, [other, index]])[0]) == sizes[other] for other in others
    )
    return len(distinct_rows(objects[:, grid])[0]) == len(objects) and not any(follows)


def _are_words(values: Sequence[str]) -> bool:
    flags = ("true", "false", "yes", "no")
    return any(as_number(value) is None and value.lower() not in flags for value in values)


def _split_column(table: Table, name: str, separator: str | None) -> dict[str, list[str]]:
    cells = table.column(name)
    distinct = dict.fromkeys(cells)
    split: Callable[[str], list[str]]
    if "" in distinct:
        raise table.error(cells.index(""), f"{name!r} is empty")
    if _holds_sequences(list(distinct)):
        split = sequences.parser_for(distinct)
    elif separator is not None:
        split = partial(sequences.split_at, separator=separator)
    else:
        return {name: cells}
    items = table.parsed(name, split)
    size = len(items[cells[0]])
    for cell, parts in items.items():
        if len(parts) != size or not parts:
            cause = f"{name!r} has {len(parts)} items, but each row needs {size or 'at least 1'}"
            raise table.error(cells.index(cell), cause)
    parts = [name] if size == 1 else [f"{name}.{index}" for index in range(size)]
    return {part: [items[cell][index] for cell in cells] for index, part in enumerate(parts)}


def _holds_sequences(values: list[str]) -> bool:
    """Whether cells are lists. A label such as "(none)", or a bin such as "(0, 5]", is not one."""
    if any(map(_HALF_OPEN.fullmatch, values)):
        return False
    if all(map(_BARE_NUMBERS.fullmatch, values)):
        return len({len(re.split("[,; ]+", value)) for value in values}) == 1
    printed = [value for value in values if sequences.is_printed(value)]
    return 2 * len(printed) > len(values) or any(value.startswith("c(") for value in printed)


def _decode_one_hots(columns: dict[str, list[str]], name: str) -> dict[str, list[str]]:
    """EGG's games save a meaning as its attributes' one-hots, side by side."""
    parts = [part for part in columns if part.startswith(f"{name}.")]
    if not all({*columns[part]} <= {"0", "1"} for part in parts):
        return columns
    ones = np.stack([np.array(columns[part]) == "1" for part in parts], axis=1)
    decoded = decode_joined_one_hots(ones.astype(np.float32))
    if decoded.shape == ones.shape:
        return columns
    others = {other: cells for other, cells in columns.items() if other not in parts}
    return others | {f"{name}.{i}": list(map(str, ids)) for i, ids in enumerate(decoded.T.tolist())}
