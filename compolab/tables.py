"""Reading users' CSV and TSV files, as spreadsheets save them. docs/measure.md gives the rules."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from compolab.datasets.world import World
from compolab.errors import InputError

MAX_TEXT_BYTES = 100_000_000
MAX_ROWS = 1_000_000

_DELIMITERS = ",;\t|"
_HEAD_ROWS = 50
_MISSING = re.compile(r"nan|n/?a|null|#.+", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,4})?")


@dataclass(frozen=True)
class Table:
    path: Path
    columns: dict[str, list[str]]
    """Each column's cells, stripped, under its name in lower case."""
    lines: list[int]
    """The line of the file on which each row starts."""

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {cause}")


class _Row(NamedTuple):
    line: int
    cells: list[str]


def check_size(path: Path, limit: int) -> None:
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    if path.stat().st_size > limit:
        raise InputError(f"{path} is larger than the limit of {limit / 1e6:,.0f} MB")


def check_rows(path: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows")


def read_text(path: Path) -> str:
    """A user's UTF-8 file, with every line ending as a newline."""
    check_size(path, MAX_TEXT_BYTES)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text; save it as UTF-8") from None
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8")
    return unicodedata.normalize("NFC", text)


def read_table(path: Path, required: Sequence[str] = ()) -> Table:
    """The table under the first row that names every `required` column and is not a title."""
    text = read_text(path)
    delimiter, header = _find_header(path, text, [name.lower() for name in required])
    names = [cell.lower() for cell in header.cells]
    while not names[-1]:
        names.pop()

    rows = []
    for row in _rows(path, text, delimiter, strict=True):
        if row.line <= header.line or row.cells == header.cells:  # Joined files repeat it.
            continue
        if len(row.cells) < len(names) or any(row.cells[len(names) :]):
            raise InputError(
                f"{path}, line {row.line}: expected {len(names)} cells separated by {delimiter!r},"
                f" as in the header on line {header.line}, but found {len(row.cells)}"
            )
        rows.append(row)
        check_rows(path, len(rows))
    if not rows:
        raise InputError(f"{path} has no rows under its header on line {header.line}")

    columns: dict[str, list[str]] = {}
    for index, name in enumerate(names):
        cells = [row.cells[index] for row in rows]
        if name in columns:
            raise InputError(f"{path}, line {header.line}: two columns are named {name!r}")
        if name:
            columns[name] = cells
        elif any(cells) and not (index == 0 and _are_row_numbers(cells)):
            raise InputError(f"{path}, line {header.line}: column {index + 1} has no name")
    return Table(path, columns, [row.line for row in rows])


def encode_attributes(table: Table, names: Sequence[str]) -> World:
    """The objects that the named columns describe. Values sort as numbers if all are numbers."""
    if not names:
        raise InputError(f"{table.path} has no attribute columns")
    attributes, indices = {}, []
    for name in map(str.lower, names):
        if name not in table.columns:
            found = ", ".join(map(repr, table.columns))
            raise InputError(f"{table.path} has no column {name!r}, only {found}")
        if name not in attributes:
            attributes[name] = _sorted_values(table, name)
            index_of = {value: index for index, value in enumerate(attributes[name])}
            indices.append([index_of[cell] for cell in table.columns[name]])
    meanings = np.stack(indices, axis=1, dtype=np.int64)
    return World(f"file:{table.path.name}", attributes, meanings)


def plain_spelling(word: str) -> str:
    """What slips of typing leave alone: "Red", "red." and "red" are alike, "A" and "a" are not."""
    return unicodedata.normalize("NFKC", word).casefold().rstrip(".") if len(word) > 1 else word


def _sorted_values(table: Table, name: str) -> tuple[str, ...]:
    cells = table.columns[name]
    values = dict.fromkeys(cells)
    words = [value for value in values if not _NUMBER.fullmatch(value)]
    if "" in values:
        raise table.error(cells.index(""), f"{name!r} is empty")
    if 0 < len(words) < len(values) and all(map(_MISSING.fullmatch, words)):
        raise table.error(cells.index(words[0]), f"{name!r} is {words[0]!r} among numbers")
    spellings: dict[str | Decimal, str] = {}
    for value in values:
        key = plain_spelling(value) if words else Decimal(value.replace(",", "."))
        if (first := spellings.setdefault(key, value)) != value:
            cause = f"{name!r} has both {first!r} and {value!r}; spell each value one way"
            raise table.error(cells.index(value), cause)
    return tuple(sorted(values) if words else map(spellings.__getitem__, sorted(spellings)))


def _find_header(path: Path, text: str, required: Sequence[str]) -> tuple[str, _Row]:
    """Of the headers that each delimiter gives, the one that most rows below it agree with."""
    candidates: list[tuple[tuple[bool, int, int], str, _Row]] = []
    for delimiter in _DELIMITERS:
        head = list(islice(_rows(path, text, delimiter, strict=False), _HEAD_ROWS))
        if not head and not candidates:
            raise InputError(f"{path} is empty")
        named = [row for row in head if {cell.lower() for cell in row.cells} >= set(required)]
        # A title fills one cell.
        wide = [row for row in named if sum(map(bool, row.cells)) > 1]
        if named:
            header = (wide or named)[0]
            agreeing = sum(len(row.cells) == len(header.cells) for row in head)
            candidates.append(((bool(wide), agreeing, len(header.cells)), delimiter, header))
    if not candidates:
        raise InputError(
            f"{path} has no header naming {' and '.join(map(repr, required))}"
            f" in its first {_HEAD_ROWS} rows"
        )
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _rows(path: Path, text: str, delimiter: str, strict: bool) -> Iterator[_Row]:
    """The rows that are not empty. Unless `strict`, they end quietly where parsing fails."""
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield _Row(line, stripped)
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"{path}, line {line}: {error}; check its quotes") from None


def _are_row_numbers(cells: Sequence[str]) -> bool:
    """pandas and R save row numbers as a first column with no name."""
    return all(map(str.isdecimal, cells))
