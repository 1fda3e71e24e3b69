"""Worlds of bare attribute vectors: a full grid, or the objects listed in a user's file."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from compolab.datasets.attribute_columns import notes_on, read_attributes, without_row_numbers
from compolab.datasets.attribute_values import as_number
from compolab.datasets.features import combinations
from compolab.datasets.world import World
from compolab.errors import InputError, print_notes
from compolab.sequences import plain_number
from compolab.tables import Table, check_rows, read_table, read_text

MAX_OBJECTS = 1_000_000
MAX_ATTRIBUTES = 32

_LAST_COMMENT = re.compile(r"(?:#(.*)\n)+")


def grid_world(n_values: Sequence[int]) -> World:
    """Every combination of values, the first attribute changing slowest.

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
    if len(set(n_values)) == 1:
        name = f"X({n_values[0]},{len(n_values)})"
    else:
        name = f"X({'x'.join(map(str, n_values))})"
    attributes = {f"a{index}": tuple(map(str, range(n))) for index, n in enumerate(n_values)}
    return World(name, attributes, combinations(n_values))


def read_world(path: Path) -> World:
    """The objects of a table with a header, or of bare numbers as EGG and `np.savetxt` write."""
    text = read_text(path)
    table = _read_with_header(path) if _has_header(path, text) else _read_numbers(path, text)
    world = read_attributes(table, without_row_numbers(table, list(table.columns), "rename it"))
    notes = table.notes + notes_on(world, "delete the column")
    print_notes(f"{path}: {note}" for note in notes)
    return world


def _has_header(path: Path, text: str) -> bool:
    first = next((cells for _, cells in _lines_of_cells(text)), [])
    if path.suffix.lower() not in (".csv", ".tsv"):
        return any(char.isalpha() for cell in first if as_number(cell) is None for char in cell)
    return any(as_number(cell) is None for cell in first)


def _read_with_header(path: Path) -> Table:
    table = read_table(path)
    names = list(table.columns)
    if names == _pandas_names(len(names)):
        return table
    # Taking a first object for the header would silently lose it.
    values = {name: Counter(map(str.lower, cells)) for name, cells in table.columns.items()}
    recurring = [name for name in names if name in values[name]]
    named = any(_is_a_name(name, values[name]) for name in names)
    if (recurring and not named) or all(as_number(name) is not None for name in names):
        raise InputError(f"{path} seems to have no header: add a first row naming the attributes")
    if recurring:
        table.notes.append(f"the first row is the header, though {recurring[0]!r} is also a value")
    return table


def _is_a_name(first: str, below: Counter[str]) -> bool:
    """Whether a column's first cell stands out: a word over numbers, or alone in not recurring."""
    if all(as_number(value) is not None for value in below):
        return as_number(first) is None
    return first not in below and len(below) > 1 and min(below.values()) > 1


def _read_numbers(path: Path, text: str) -> Table:
    lines: list[int] = []
    objects: list[list[str]] = []
    for line, cells in _lines_of_cells(text):
        if not all(as_number(cell) is not None for cell in cells):
            raise InputError(
                f"{path}, line {line}: expected integers or other numbers, as in EGG's"
                " reconstruction game, or else a first row that names the attributes"
            )
        lines.append(line)
        check_rows(path, len(lines))
        objects.append(cells)
        if len(cells) != len(objects[0]):
            raise InputError(
                f"{path}, line {line}: expected {len(objects[0])} values, as on line {lines[0]},"
                f" but found {len(cells)}"
            )
    if not objects:
        raise InputError(f"{path} is empty")
    notes, names = [], [f"a{index}" for index in range(len(objects[0]))]
    if path.suffix.lower() in (".csv", ".tsv"):
        if len(header := _commented_header(text)) == len(names):
            names = header
        elif objects[0] == _pandas_names(len(names)):
            raise InputError(
                f"{path} has no header, or else pandas' column numbers as one: name the attributes"
                " in a first row"
            )
        else:
            notes.append("the first row is numbers, so it is read as an object and not as a header")
    columns = {
        name: list(map(plain_number, cells))
        for name, cells in zip(names, zip(*objects, strict=True), strict=True)
    }
    return Table(path, columns, lines, notes=notes)


def _commented_header(text: str) -> list[str]:
    """The distinct names in the comment above the first row, where `np.savetxt` puts them."""
    comment = match[1] if (match := _LAST_COMMENT.match(text)) else ""
    names = [name.strip().lower() for name in re.split("[,;\t]", comment)]
    return list(dict.fromkeys(filter(None, names)))


def _lines_of_cells(text: str) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and cells. EGG's reader and NumPy's both allow # comments."""
    for line, row in enumerate(io.StringIO(text), start=1):
        if row := row.partition("#")[0].strip().rstrip(",;"):
            # Beside semicolons or tabs, a comma is a decimal one.
            yield line, re.split(r"\s*;\s*|\s+" if {";", "\t"} & {*row} else r"\s*,\s*|\s+", row)


def _pandas_names(count: int) -> list[str]:
    return list(map(str, range(count)))
