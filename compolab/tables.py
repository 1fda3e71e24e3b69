"""The one reader of users' text tables. docs/measure.md lists the forms that it accepts."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Self

from compolab.errors import InputError

MAX_TEXT_BYTES = 100_000_000
MAX_ROWS = 1_000_000
COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A).*")  # A spreadsheet's #DIV/0! is not a comment.

_HEAD_ROWS = 50
_SAVETXT_HEADER = re.compile(r"# .*\n[-+.,;\de \t]+$", re.MULTILINE)


@dataclass(frozen=True)
class Table:
    path: Path
    columns: dict[str, list[str]]
    """Each column's cells, stripped, under its name in lower case."""
    lines: list[int]
    """Where each row is in the file."""
    unit: str = "line"
    """What `lines` count: lines, records or array indices."""
    notes: list[str] = field(default_factory=list)
    """What was left out, for the user's information."""

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, {self.unit} {self.lines[row]}: {cause}")

    def column(self, name: str) -> list[str]:
        if name not in self.columns:
            found = ", ".join(map(repr, self.columns))
            raise InputError(f"{self.path} has no column {name!r}, only {found}")
        return self.columns[name]

    def take(self, rows: Sequence[int]) -> Self:
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        return replace(self, columns=columns, lines=[self.lines[row] for row in rows])

    def parsed(
        self, name: str, parse: Callable[[str], list[str]], advice: str = ""
    ) -> dict[str, list[str]]:
        """Parse each distinct cell of a column. A `ValueError` is reported with its line."""
        cells, items = self.column(name), {}
        for cell in dict.fromkeys(cells):
            try:
                items[cell] = parse(cell)
            except ValueError as error:
                cause = f"can't read {cell[:60]!r} in {name!r}, because {error}{advice}"
                raise self.error(cells.index(cell), cause) from None
        return items


class NoHeaderError(InputError):
    """No row near the top names the columns that are needed."""


def check_size(path: Path, limit: int) -> None:
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    if path.stat().st_size > limit:
        raise InputError(f"{path} is larger than the limit of {limit / 1e6:,.0f} MB")


def check_limit(path: Path, size: int, limit: int, what: str, fix: str = "") -> None:
    if size > limit:
        fix = f": {fix}" if fix else ""
        raise InputError(f"{path} is past the limit of {limit:,} {what}, with {size:,}{fix}")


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
    if text.startswith('"') and re.search(r'\\"\w', text):  # R's write.table escapes quotes.
        text = text.replace('\\"', '""')
    elif _SAVETXT_HEADER.match(text):
        text = text.removeprefix("# ")
    delimiter, line = _find_header(path, text, {name.lower() for name in required})
    text = text.split("\n", line - 1)[-1]
    rows = _rows(path, text, delimiter, line)
    header = rows[line]
    rows = {at: row for at, row in rows.items() if row != header}  # Joined files repeat it.
    if not rows:
        raise InputError(f"{path} has no rows under its header on line {line}")
    names = [name.lower() for name in header]
    if names[0] and _has_r_row_names(text, delimiter, list(rows.values()), len(names)):
        names.insert(0, "")
    return _as_table(path, names, rows, line)


def read_headerless(path: Path, comments: bool = False) -> Table:
    """A table whose columns are named 0, 1 and so on. With `comments`, # starts a comment."""
    text = COMMENT.sub("", read_text(path)) if comments else read_text(path)
    if not re.search(r"[^-+.\deE\s]", text):  # Between bare numbers, any white space will do.
        text = text.replace("\t", " ")
    # Commas come late, because cells between tabs or semicolons often hold some.
    for delimiter in "\t;|, ":
        line, first = next(iter(_head(text, delimiter).items()), (0, []))
        if len(first) > 1 or (first and delimiter == " "):
            rows = _rows(path, text, delimiter)
            used = {index for row in rows.values() for index, cell in enumerate(row) if cell}
            names = [str(index) if index in used else "" for index in range(len(first))]
            return _as_table(path, names, rows, line)
    raise InputError(f"{path} is empty")


def read_matrix(path: Path) -> list[list[float]]:
    """The rows of a table of bare numbers. A comma within a cell is a decimal comma."""
    table = read_headerless(path, comments=True)
    rows = []
    for row, cells in enumerate(zip(*table.columns.values(), strict=True)):
        try:
            rows.append([float(cell.replace(",", ".")) for cell in cells])
        except ValueError:
            raise table.error(row, "expected only numbers") from None
    return rows


def _split(text: str, delimiter: str, line: int, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """The line and the stripped cells of each row that is not empty. `text` starts at `line`."""
    lines = (each.rstrip(" \n") + "\n" for each in io.StringIO(text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    start = line
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield line, cells
            line = start + reader.line_num
    except csv.Error as error:
        if strict:
            raise ValueError(f"line {line}: {error}; check the quotes and separators") from None


def _rows(path: Path, text: str, delimiter: str, line: int = 1) -> dict[int, list[str]]:
    check_limit(path, len(re.findall(r"\n[^\n]", text)), MAX_ROWS, "rows")
    try:
        return dict(_split(text, delimiter, line, strict=True))
    except ValueError as error:
        raise InputError(f"{path}, {error}") from None


def _head(text: str, delimiter: str) -> dict[int, list[str]]:
    """The first rows, by line. A title may break CSV's rules, so they are not enforced."""
    return dict(islice(_split(text, delimiter, 1, strict=False), _HEAD_ROWS))


def _find_header(path: Path, text: str, required: set[str]) -> tuple[str, int]:
    """The delimiter and the header's line: the choice under which most rows fit the header."""
    if not text.strip(" \n\t,;"):
        raise InputError(f"{path} is empty")
    choices = {}
    for delimiter in ",;\t| ":
        head = _head(text, delimiter)
        named = [line for line, row in head.items() if {cell.lower() for cell in row} >= required]
        wide = [line for line in named if sum(map(bool, head[line])) > 1]  # A title fills one cell.
        if delimiter == " ":
            named = wide = [line for line in wide[:1] if _is_spaced(path, text, line, required)]
        if named:
            line = (wide or named)[0]
            # R's rows start with a row name, which the header lacks.
            fitting = sum(len(row) - len(head[line]) in (0, 1) for row in head.values())
            choices[delimiter, line] = (bool(wide), fitting, len(head[line]))
    if not choices:
        first = text.strip().partition("\n")[0][:120]
        raise NoHeaderError(
            f"{path} has no header naming {' and '.join(map(repr, sorted(required)))}"
            f" in its first {_HEAD_ROWS} rows, which start {first!r}"
        )
    return max(choices, key=choices.__getitem__)


def _is_spaced(path: Path, text: str, line: int, required: set[str]) -> bool:
    """Whether a line is a header with spaces between its cells, as R writes, and not a title."""
    header = text.split("\n", line)[line - 1]
    expected = bool(required) or path.suffix.lower() not in (".csv", ".tsv")
    return not re.search("[,;\t|]", header) and (header.startswith('"') or (line == 1 and expected))


def _has_r_row_names(text: str, delimiter: str, rows: list[list[str]], width: int) -> bool:
    """R starts each row with a name that the header lacks. A stray comma must not pass for that."""
    if any(len(row) <= width for row in rows) or not any(row[width] for row in rows):
        return False
    names = {row[0] for row in rows}
    are_numbers = delimiter.isspace() and all(map(str.isdecimal, names))
    return len(names) == len(rows) and (are_numbers or bool(re.match(r'".*\n+"', text)))


def _as_table(path: Path, names: list[str], rows: dict[int, list[str]], header: int) -> Table:
    while not names[-1]:
        names.pop()
    for line, row in rows.items():
        if len(row) < len(names) or any(row[len(names) :]):
            raise InputError(
                f"{path}, line {line}: expected {len(names)} cells, as on line {header}, but found"
                f" {len(row)}; fill in what is missing, or quote cells that hold the separator"
            )
    table = Table(path, {}, list(rows))
    for index, name in enumerate(names):
        column = [row[index] for row in rows.values()]
        if name in table.columns:
            raise InputError(f"{path}, line {header}: two columns are named {name!r}")
        if name:
            table.columns[name] = column
        elif any(column) and (index or not _are_row_names(column)):
            raise InputError(f"{path}, line {header}: column {index + 1} has no name")
    return table


def _are_row_names(cells: list[str]) -> bool:
    """pandas and R save the rows' numbers or names as a first column with no name."""
    return all(map(str.isdecimal, cells)) or len(set(cells)) == len(cells)
