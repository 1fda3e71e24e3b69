"""Worlds of bare attribute vectors: a full grid, or the objects listed in a user's file."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from compolab.datasets.features import combinations
from compolab.datasets.world import World
from compolab.errors import InputError
from compolab.tables import Table, check_rows, encode_attributes, read_table, read_text

MAX_OBJECTS = 1_000_000
MAX_ATTRIBUTES = 32

_INTEGERS = re.compile(r"-?\d+(\s+-?\d+)*")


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
    """The objects of a CSV or TSV file with a header, or of one of EGG's attribute files."""
    is_table = path.suffix.lower() in {".csv", ".tsv"}
    table = _read_with_header(path) if is_table else _read_egg_file(path)
    return encode_attributes(table, list(table.columns))


def _read_with_header(path: Path) -> Table:
    table = read_table(path)
    # Taking a first object for the header would silently lose it.
    recurs = any(name in map(str.lower, cells) for name, cells in table.columns.items())
    if recurs or all(map(_INTEGERS.fullmatch, table.columns)):
        raise InputError(f"{path} seems to have no header: add a first row naming the attributes")
    return table


def _read_egg_file(path: Path) -> Table:
    """An object a line, as integers separated by spaces. EGG's reader allows # comments."""
    lines: list[int] = []
    objects: list[list[str]] = []
    for line, text in enumerate(read_text(path).split("\n"), start=1):
        if not (text := text.partition("#")[0].strip()):
            continue
        if not _INTEGERS.fullmatch(text):
            raise InputError(
                f"{path}, line {line}: expected integers separated by spaces, as in EGG's"
                " reconstruction game; a table with a header must be named .csv or .tsv"
            )
        lines.append(line)
        check_rows(path, len(lines))
        objects.append(text.split())
        if len(objects[-1]) != len(objects[0]):
            raise InputError(
                f"{path}, line {line}: expected {len(objects[0])} values, as on line {lines[0]},"
                f" but found {len(objects[-1])}"
            )
    if not objects:
        raise InputError(f"{path} is empty")
    columns = zip(*objects, strict=True)
    return Table(path, {f"a{index}": list(cells) for index, cells in enumerate(columns)}, lines)
