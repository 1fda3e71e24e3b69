"""Worlds of bare attribute vectors: a full grid, or the objects listed in a user's file."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from compolab.datasets import attribute_columns
from compolab.datasets.attribute_values import as_number, numbers_in
from compolab.datasets.world import World, numbered
from compolab.errors import InputError, print_notes
from compolab.sequences import plain_number
from compolab.tables import COMMENT, Table, read_headerless, read_table, read_text

MAX_OBJECTS = 1_000_000
MAX_ATTRIBUTES = 32

_FREQUENCY = re.compile(
    r"(.*[ _.])?(freq|frequency|frequencies|prob|probability)([ _.].*)?|counts?|occurrences"
)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_PERHAPS_FREQUENCY = re.compile(r"weights?|n|p|share|proportion|.*[ _.]counts?")


def grid_world(n_values: Sequence[int]) -> World:
    """Every combination of values, with `n_values[i]` values for attribute i.

    >>> world = grid_world([2, 3])
    >>> world.name, world.meanings[:4].tolist()
    ('X(2x3)', [[0, 0], [0, 1], [0, 2], [1, 0]])
    """
    if len(n_values) > MAX_ATTRIBUTES or np.prod(n_values, dtype=object) > MAX_OBJECTS:
        raise InputError(
            f"a world may have {MAX_OBJECTS:,} objects and {MAX_ATTRIBUTES} attributes at most:"
            " lower --n_values or --n_attributes"
        )
    if min(n_values, default=0) < 1:
        raise InputError("--n_values and --n_attributes must be at least 1")
    sizes = "x".join(map(str, n_values)) if np.ptp(n_values) else f"{n_values[0]},{len(n_values)}"
    return World.grid(f"X({sizes})", {f"a{i}": numbered(n) for i, n in enumerate(n_values)})


def read_world(
    path: Path, features: Sequence[str] | None = None, frequency_column: str | None = None
) -> World:
    """The objects of a table with a header, or of bare numbers as EGG and `np.savetxt` write.

    `features` are the attribute columns, and `frequency_column` gives the weights, or is "none".
    Both are found from the table where that is unambiguous.
    """
    text = read_text(path)
    table = _read_with_header(path) if _has_header(path, text) else _read_numbers(path, text)
    names = [name.lower() for name in features or ()]
    if not features:
        names = attribute_columns.without_row_numbers(table, [*table.columns], "use --features")
        names = attribute_columns.without_constants(table, names, "use --features")
    if frequency_column is None:
        frequency_column = _find_frequencies(table, names, chosen=bool(features))
    weights = None
    if (column := frequency_column.lower()) != "none":
        weights = _weights(table, column)
        names = [name for name in names if name != column]
        table.notes.append(f"{column!r} says how often training shows each object")
    world = attribute_columns.read_attributes(table, names)
    if not features:
        attribute_columns.check_attributes(world, path, "--features")
    print_notes(f"{path}: {note}" for note in table.notes)
    return replace(world, weights=weights)


def _find_frequencies(table: Table, names: list[str], chosen: bool) -> str:
    """The frequency column's name, or "none". `chosen` means that --features gave the `names`."""
    found = []
    for name, cells in table.columns.items():
        is_named = _FREQUENCY.fullmatch(name) or (_PERHAPS_FREQUENCY.fullmatch(name) and not chosen)
        if not is_named or (chosen and name in names) or not any(c[:1].isdigit() for c in cells):
            continue
        others = [table.columns[other] for other in names if other != name]
        objects = len({*zip(*others, strict=True)})
        # The number of things in a scene is an attribute: it occurs with all the other values.
        is_crossed = len({*zip(cells, *others, strict=True)}) == objects * len({*cells}) > objects
        if others and (chosen or not is_crossed):
            found.append(name)
            is_clear = chosen or objects == len(cells)
            if len(found) > 1 or not (is_clear and _FREQUENCY.fullmatch(name)):
                raise InputError(
                    f"{table.path}: {name!r} may be an attribute, or how often each object occurs:"
                    f" give --frequency_column {name}, or list the attributes with --features"
                )
    return found[0] if found else "none"


def _weights(table: Table, name: str) -> np.ndarray:
    cells = table.column(name)
    numbers = numbers_in(table, name, dict.fromkeys(cells))
    pointed = [cell for cell in numbers if "." in cell]
    if 0 < len(pointed) < len(numbers) and all(map(_THOUSANDS.fullmatch, pointed)):
        cause = f"the point in {pointed[0]!r} may mark decimals or thousands: write it as 1234.5"
        raise table.error(cells.index(pointed[0]), cause)
    weights = np.array([numbers[cell] for cell in cells], dtype=float)
    if weights.min() <= 0:
        row = int(weights.argmin())
        raise table.error(row, f"{name!r} is {cells[row]}, but a frequency must be above 0")
    return weights


def _has_header(path: Path, text: str) -> bool:
    """Whether the first row holds anything but numbers."""
    first = COMMENT.sub("", text).strip(" \t\n,;").partition("\n")[0]
    words = [cell for cell in re.findall(r"[^\s,;]+", first) if as_number(cell) is None]
    is_csv = path.suffix.lower() in (".csv", ".tsv")
    return any(is_csv or char.isalpha() for word in words for char in word)


def _read_with_header(path: Path) -> Table:
    table = read_table(path)
    names = list(table.columns)
    if names == list(map(str, range(len(names)))):  # pandas numbers columns that have no name.
        return table
    # Taking a first object for the header would silently lose it.
    values = {name: Counter(map(str.lower, cells)) for name, cells in table.columns.items()}
    recurs = any(name in values[name] for name in names)
    stands_out = any(_is_a_name(name, values[name]) for name in names)
    if (recurs and not stands_out) or all(as_number(name) is not None for name in names):
        raise InputError(f"{path} seems to have no header: add a first row naming the attributes")
    return table


def _is_a_name(first: str, below: Counter[str]) -> bool:
    """Whether a column's first cell is a word above numbers, or the only one that never recurs."""
    if all(as_number(value) is not None for value in below):
        return as_number(first) is None
    return first not in below and len(below) > 1 and min(below.values()) > 1


def _read_numbers(path: Path, text: str) -> Table:
    table = read_headerless(path, comments=True)
    for cells in table.columns.values():
        if words := [cell for cell in dict.fromkeys(cells) if as_number(cell) is None]:
            cause = "expected only numbers, or else a first row that names the attributes"
            raise table.error(cells.index(words[0]), cause)
    names = [f"a{index}" for index in range(len(table.columns))]
    if path.suffix.lower() in (".csv", ".tsv"):
        comment = re.match(r"(?:#(.*)\n)+", text)  # np.savetxt writes its header as a comment.
        header = re.split(r"\s*[,;\t]\s*", comment[1].strip().lower()) if comment else []
        if len({*header} - {""}) == len(header) == len(names):
            names = header
        elif all(cells[0] == name for name, cells in table.columns.items()):
            raise InputError(
                f"{path} has no header, or only pandas' column numbers: name the attributes in"
                " the first row"
            )
    columns = (list(map(plain_number, cells)) for cells in table.columns.values())
    return replace(table, columns=dict(zip(names, columns, strict=True)))
