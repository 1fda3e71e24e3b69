"""`--where` and `--group_by`: which rows are scored, and which belong to one language."""

import operator
import re
import shlex
from argparse import ArgumentTypeError
from collections.abc import Sequence
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

import numpy as np

from compolab.datasets.attribute_values import as_number, encode_attributes, numbers_in
from compolab.errors import InputError
from compolab.metrics.counting import distinct_rows
from compolab.tables import Table, check_limit

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(r"([^=<>!]+)(!=|[<>]=?|==?)(.*)", re.DOTALL)
_BETWEEN_CONDITIONS = re.compile(r",(?=[^,=<>!]+(?:!=|[=<>]))")


class Condition(NamedTuple):
    """One test of `--where`."""

    column: str
    operator: str
    values: tuple[str, ...]


def read_conditions(text: str) -> list[Condition]:
    """The tests in one `--where`.

    >>> [tuple(test) for test in read_conditions("Phase=say,test,round>2")]
    [('phase', '=', ('say', 'test')), ('round', '>', ('2',))]
    """
    conditions = []
    for part in _BETWEEN_CONDITIONS.split(text):
        if not (match := _CONDITION.fullmatch(part)):
            raise ArgumentTypeError(f"{part!r} is not a test such as phase=say, word!= or round>=2")
        column, sign, values = match[1].strip().lower(), match[2].replace("==", "="), match[3]
        if sign in _ORDERS and ("," in values or as_number(values.strip()) is None):
            raise ArgumentTypeError(f"in {part!r}, {sign} needs one number, such as 2.5")
        conditions.append(Condition(column, sign, tuple(map(str.strip, values.split(",")))))
    return conditions


def where_not(name: str, values: Sequence[str]) -> str:
    """The flag that leaves out the rows with these values."""
    return f"--where {shlex.quote(name + '!=' + ','.join(values))}"


def select_rows(table: Table, conditions: Sequence[Condition]) -> Table:
    for condition in conditions:
        cells = table.column(condition.column)
        passing = _passing(table, condition)
        rows = [row for row, cell in enumerate(cells) if cell in passing]
        if not rows:
            test = f"{condition.column}{condition.operator}{','.join(condition.values)}"
            found = ", ".join(repr(cell[:20]) for cell in islice(dict.fromkeys(cells), 8))
            raise InputError(f"{table.path}: no row is left with {test!r}; its values: {found}")
        table = table.take(rows)
    return table


def group_rows(table: Table, names: Sequence[str]) -> dict[tuple[str, ...], np.ndarray]:
    """Each group's row numbers, in the order of the groups' values."""
    if not names:
        return {(): np.arange(len(table.lines))}
    keys, index = distinct_rows(encode_attributes(table, names).meanings)
    check_limit(table.path, len(keys), 100_000, "groups")
    members = np.split(index.argsort(kind="stable"), np.bincount(index).cumsum()[:-1])
    return {tuple(table.columns[name][rows[0]] for name in names): rows for rows in members}


def _passing(table: Table, condition: Condition) -> set[str]:
    """The distinct cells that pass. Numbers are compared as numbers, so 1 matches 1.0."""
    name, cells = condition.column, table.columns[condition.column]
    if compare := _ORDERS.get(condition.operator):
        bound = Decimal(condition.values[0])
        present = numbers_in(table, name, dict.fromkeys(filter(None, cells)))
        return {cell for cell, number in present.items() if compare(number, bound)}
    numbers = {cell: as_number(cell) for cell in dict.fromkeys(cells)}
    equal: set[str] = set()
    for value in condition.values:
        wanted = None if value in numbers and value[:1] == "0" else as_number(value)
        found = {c for c, n in numbers.items() if c == value or (n is not None and n == wanted)}
        if not found and (alike := [cell for cell in numbers if cell.lower() == value.lower()]):
            raise InputError(f"--where names {value!r}, but {name!r} spells it {alike[0]!r}")
        if not found:
            table.notes.append(f"{name!r} has no value {value!r}, which --where names")
        equal |= found
    return equal if condition.operator == "=" else numbers.keys() - equal
