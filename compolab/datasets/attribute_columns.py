"""Which columns of a user's table are attributes. `measure` and `--dataset` both decide here."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from compolab import sequences
from compolab.datasets.attribute_values import as_number, encode_attributes
from compolab.datasets.world import World
from compolab.metrics.counting import distinct_rows
from compolab.metrics.inputs import decode_joined_one_hots
from compolab.tables import Table

# pandas and readr give these names to row numbers that were saved without one.
_UNNAMED = re.compile(r"unnamed: \d+(\.\d+)*|\.\.\.\d+")
_INDEX_NAMES = ("index", "level_0")
JOINERS = ("_", "-", ",", ";", "|", "/", ":", "+", " ", ".")
_HALF_OPEN = re.compile(r"\([^,()]*,[^,()]*\]|\[[^,\[\]]*,[^,\[\]]*\)")
_NUMBER = r"-?\d+(\.\d*(e[+-]\d+)?)?"
# "0,1" is left out, because it may be one number with a decimal comma.
_BARE_NUMBERS = re.compile(rf"{_NUMBER}((,? +|; *){_NUMBER})+|-?\d+(,\d\d?){{2,}}")


def without_row_numbers(table: Table, names: Sequence[str], fix: str) -> list[str]:
    """`names`, less the columns that a program added to number the rows. `fix` keeps one."""
    kept = [name for name in names if not (_UNNAMED.fullmatch(name) and _is_digits(table, name))]
    for index in _INDEX_NAMES:
        others = [table.columns[name] for name in kept if name not in _INDEX_NAMES]
        # An attribute that happens to have such a name doesn't settle all the others.
        if index in kept and others and _is_digits(table, index):
            numbers = table.columns[index]
            if len(set(zip(numbers, *others, strict=True))) == len(set(numbers)):
                kept.remove(index)
    table.notes.extend(
        f"{name!r} is left out as row numbers; if it is an attribute, {fix}"
        for name in names
        if name not in kept
    )
    return kept


def read_attributes(table: Table, names: Sequence[str], separator: str | None = None) -> World:
    """The objects that the named columns describe. A sequence gives an attribute per item."""
    columns: dict[str, list[str]] = {}
    for name in names:
        columns |= _split_column(table, name, separator)
    for name in dict.fromkeys(name[:-2] for name in list(columns) if name.endswith(".0")):
        columns = _decode_one_hots(table, columns, name)
    return encode_attributes(replace(table, columns=columns), list(columns))


def notes_on(world: World, fix: str) -> list[str]:
    """For a data set: each attribute that may be several, or none. `fix` leaves one out."""
    signs = doubtful_attributes(world)
    notes = [f"{name!r} {sign}; if it is no attribute, {fix}" for name, sign in signs.items()]
    return notes + [
        f"{name!r} is one attribute, but {values[0]!r} looks like several; give each a column"
        for name, values in world.attributes.items()
        if name not in signs and joiner_of(values, len(world.attributes) == 1) is not None
    ]


def joiner_of(values: Sequence[str], alone: bool) -> str | None:
    """What joins each value from as many parts, of which at least two vary and recur.

    Only an attribute that is `alone` is suspected of being joined by nothing, or by a point.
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


def doubtful_attributes(world: World) -> dict[str, str]:
    """The attributes that look like some other kind of column, each with the sign of it."""
    if len(world.attributes) < 2 or len(world) < 4:
        return {}
    signs = {}
    objects = len(distinct_rows(world.meanings)[0])
    varying = sum(size > 1 for size in world.n_values)
    for index, (name, values) in enumerate(world.attributes.items()):
        if len(values) == 1:
            signs[name] = "never varies"
        elif len(values) == len(world):
            signs[name] = "differs in every row"
        elif varying > 2 and len(values) > max(4, 0.9 * objects):
            signs[name] = "tells the objects apart alone, as an id does"
        elif name in _INDEX_NAMES or _counts_rows(world, index):
            signs[name] = "may be row numbers"
    return signs


def _counts_rows(world: World, index: int) -> bool:
    """Whether an attribute counts up while the others change. In a grid they would stand still."""
    steps = np.diff(world.meanings, axis=0) != 0
    counts_up = np.diff(world.meanings[:, index]) == 1
    return world.n_values[index] > 5 and np.mean(counts_up & (steps.sum(axis=1) > 1)) > 0.7


def _is_digits(table: Table, name: str) -> bool:
    return all(cell.isdecimal() or not cell for cell in table.columns[name])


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
            cause = f"{name!r} has {len(parts)} items, where each row needs {size or 'some'}"
            raise table.error(cells.index(cell), cause)
    parts = [name] if size == 1 else [f"{name}.{index}" for index in range(size)]
    return {part: [items[cell][index] for cell in cells] for index, part in enumerate(parts)}


def _holds_sequences(values: list[str]) -> bool:
    """A label such as "(none)", or a bin such as "(0, 5]", is one value."""
    if any(map(_HALF_OPEN.fullmatch, values)):
        return False
    if all(map(_BARE_NUMBERS.fullmatch, values)):
        return len({len(re.split("[,; ]+", value)) for value in values}) == 1
    printed = [value for value in values if sequences.is_printed(value)]
    return 2 * len(printed) > len(values) or any(value.startswith("c(") for value in printed)


def _decode_one_hots(
    table: Table, columns: dict[str, list[str]], name: str
) -> dict[str, list[str]]:
    """EGG's games save a meaning as its attributes' one-hots, side by side."""
    parts = [part for part in columns if part.startswith(f"{name}.")]
    if not all({*columns[part]} <= {"0", "1"} for part in parts):
        return columns
    ones = np.stack([np.array(columns[part]) == "1" for part in parts], axis=1)
    decoded = decode_joined_one_hots(ones.astype(np.float32))
    if decoded.shape == ones.shape:
        return columns
    table.notes.append(f"{name!r} is read as one-hots side by side, each an attribute")
    others = {other: cells for other, cells in columns.items() if other not in parts}
    return others | {f"{name}.{i}": list(map(str, ids)) for i, ids in enumerate(decoded.T.tolist())}
