"""A table's cells as the values of attributes, or as numbers."""

import math
import re
import unicodedata
from collections.abc import Collection, Sequence
from decimal import Decimal

import numpy as np

from compolab.datasets.world import World
from compolab.errors import InputError
from compolab.tables import Table

_MISSING = re.compile(r"nan|n/?a|null|#.+", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,4})?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def encode_attributes(table: Table, names: Sequence[str]) -> World:
    """The objects that the named columns describe."""
    if not names:
        raise InputError(f"{table.path} has no attribute columns")
    columns = {name: _checked_cells(table, name) for name in dict.fromkeys(map(str.lower, names))}
    return text_world(f"file:{table.path.name}", columns)


def text_world(name: str, columns: dict[str, list[str]]) -> World:
    """Objects from columns of text. A column's values sort as numbers if all are numbers."""
    attributes, indices = {}, []
    for attribute, cells in columns.items():
        values = sorted(set(cells))
        if all(map(_NUMBER.fullmatch, values)):
            values.sort(key=lambda value: as_number(value) or 0)
        index_of = {value: index for index, value in enumerate(values)}
        attributes[attribute] = tuple(values)
        indices.append([index_of[cell] for cell in cells])
    return World(name, attributes, np.stack(indices, axis=1, dtype=np.int64))


def as_number(cell: str) -> Decimal | None:
    """The number in a cell, written with a decimal point or a decimal comma, or else None."""
    return Decimal(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


def numbers_in(table: Table, name: str, values: Collection[str]) -> dict[str, Decimal]:
    """A column's `values` as numbers. A comma that may separate thousands is refused."""
    with_comma = [value for value in values if "," in value]
    has_points = any("." in value for value in values)
    commas_are_unclear = has_points or all(map(_THOUSANDS.fullmatch, with_comma))
    numbers = {}
    for value in values:
        if (number := as_number(value)) is None or not math.isfinite(number):
            cause = "which is not a number"
        elif commas_are_unclear and "," in value:
            cause = "whose comma may mark decimals or thousands: write numbers as 1234.5"
        else:
            numbers[value] = number
            continue
        raise table.error(table.columns[name].index(value), f"{name!r} is {value!r}, {cause}")
    return numbers


def plain_spelling(word: str) -> str:
    """One spelling for "Red", "red." and "red". Single letters keep their case."""
    return unicodedata.normalize("NFKC", word).casefold().rstrip(".") if len(word) > 1 else word


def _checked_cells(table: Table, name: str) -> list[str]:
    """A column's cells. A missing value is refused, and so is one that is spelt in two ways."""
    cells = table.column(name)
    values = dict.fromkeys(cells)
    words = [value for value in values if not _NUMBER.fullmatch(value)]
    if "" in values:
        raise table.error(cells.index(""), f"{name!r} is empty")
    if 0 < len(words) < len(values) and all(map(_MISSING.fullmatch, words)):
        raise table.error(cells.index(words[0]), f"{name!r} is {words[0]!r} among numbers")
    spellings: dict[str | Decimal | None, str] = {}
    for value in values:
        key = plain_spelling(value) if words else as_number(value)
        if (first := spellings.setdefault(key, value)) != value:
            cause = f"{name!r} has both {first!r} and {value!r}; spell each value one way"
            raise table.error(cells.index(value), cause)
    return cells
