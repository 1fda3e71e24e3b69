"""Reading users' CSV and TSV files, as spreadsheets save them. docs/measure.md gives the rules."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from compolab.errors import InputError

MAX_TEXT_BYTES = 100_000_000
MAX_ROWS = 1_000_000

_DELIMITERS = ",;\t|"
_HEAD_ROWS = 50
_ESCAPED_QUOTE = re.compile(r'\\"\w')
_SAVETXT_HEADER = re.compile(r"# .*\n[-+.,;\de \t]+$", re.MULTILINE)


@dataclass(frozen=True)
class Table:
    path: Path
    columns: dict[str, list[str]]
    """Each column's cells, stripped, under its name in lower case."""
    lines: list[int]
    """The line of the file on which each row starts, or else its number."""
    unit: str = "line"
    """What `lines` count."""
    notes: list[str] = field(default_factory=list)
    """What was guessed in reading it. The user must be told."""

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, {self.unit} {self.lines[row]}: {cause}")

    def column(self, name: str) -> list[str]:
        if name not in self.columns:
            found = ", ".join(map(repr, self.columns))
            raise InputError(f"{self.path} has no column {name!r}, only {found}")
        return self.columns[name]

    def parsed(
        self, name: str, parse: Callable[[str], list[str]], advice: str = ""
    ) -> dict[str, list[str]]:
        """The items of each distinct cell of a column. A `ValueError` is given its line."""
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


def read_table(path: Path, required: Sequence[str] = (), has_header: bool = True) -> Table:
    """The table under the first row that names every `required` column and is not a title.

    Without a header, the columns are named 0, 1 and so on.
    """
    text = _as_plain_csv(read_text(path))
    if has_header:
        delimiter, header = _find_header(path, text, [name.lower() for name in required])
    else:
        delimiter, header = _numbered_header(path, text)
    names = [cell.lower() for cell in header.cells]
    while not names[-1]:
        names.pop()

    body = (
        row
        for row in _rows(path, text, delimiter, strict=True)
        if row.line > header.line and row.cells != header.cells  # Joined files repeat it.
    )
    rows = list(islice(body, MAX_ROWS + 1))
    check_rows(path, len(rows))
    if not rows:
        raise InputError(f"{path} has no rows under its header on line {header.line}")
    notes = []
    if has_header and names[0] and _has_row_names(text, delimiter, header, rows):
        rows = [_Row(row.line, row.cells[1:]) for row in rows]
        notes.append("each row has one cell more than the header, so its first is R's row name")
    for row in rows:
        if len(row.cells) < len(names) or any(row.cells[len(names) :]):
            model = f"in the header on line {header.line}" if has_header else "in the first row"
            all_longer = has_header and all(len(row.cells) == len(names) + 1 for row in rows)
            raise InputError(
                f"{path}, line {row.line}: expected {len(names)} cells separated by {delimiter!r},"
                f" as {model}, but found {len(row.cells)}"
                + "; quote cells that hold it, or name the first column"
                * all_longer
            )

    columns: dict[str, list[str]] = {}
    for index, name in enumerate(names):
        cells = [row.cells[index] for row in rows]
        if name in columns:
            raise InputError(f"{path}, line {header.line}: two columns are named {name!r}")
        if name:
            columns[name] = cells
        elif any(cells):
            all_differ, are_numbers = len({*cells}) == len(cells), _are_row_numbers(cells)
            if index or not (all_differ or are_numbers):
                raise InputError(f"{path}, line {header.line}: column {index + 1} has no name")
            if not (all_differ and are_numbers):
                notes.append("the first column has no name, so it is left out as row names")
    return Table(path, columns, [row.line for row in rows], notes=notes)


def _as_plain_csv(text: str) -> str:
    """R's `write.table` escapes a quote with a backslash, and `np.savetxt` comments its header."""
    if text.startswith('"') and _ESCAPED_QUOTE.search(text):
        return text.replace('\\"', '""')
    return text.removeprefix("# ") if _SAVETXT_HEADER.match(text) else text


def _find_header(path: Path, text: str, required: Sequence[str]) -> tuple[str, _Row]:
    """Of the headers that each delimiter gives, the one that most rows below it agree with."""
    candidates: list[tuple[tuple[bool, int, int], str, _Row]] = []
    for delimiter in (*_DELIMITERS, " "):
        head = list(islice(_rows(path, text, delimiter, strict=False), _HEAD_ROWS))
        if not head and not candidates:
            raise InputError(f"{path} is empty")
        named = [row for row in head if {cell.lower() for cell in row.cells} >= set(required)]
        # A title fills one cell.
        wide = [row for row in named if sum(map(bool, row.cells)) > 1]
        if delimiter == " ":
            named = wide = [row for row in wide[:1] if _is_spaced_header(path, text, row, required)]
        if named:
            header = (wide or named)[0]
            # R leaves its row names out of the header.
            agreeing = sum(len(row.cells) - len(header.cells) in (0, 1) for row in head)
            candidates.append(((bool(wide), agreeing, len(header.cells)), delimiter, header))
    if not candidates:
        first = text.strip().partition("\n")[0]
        raise NoHeaderError(
            f"{path} has no header naming {' and '.join(map(repr, required))}"
            f" in its first {_HEAD_ROWS} rows, which start {first[:120]!r}"
        )
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _numbered_header(path: Path, text: str) -> tuple[str, _Row]:
    """Commas come late, because a message between tabs or semicolons often holds some."""
    for delimiter in "\t;|, ":
        first = next(_rows(path, text, delimiter, strict=False), None)
        if first and (len(first.cells) > 1 or delimiter == " "):
            return delimiter, _Row(0, list(map(str, range(len(first.cells)))))
    raise InputError(f"{path} is empty")


def _is_spaced_header(path: Path, text: str, row: _Row, required: Sequence[str]) -> bool:
    """R's `write.table` puts spaces between cells. But a title has spaces too."""
    if any(delimiter in cell for cell in row.cells for delimiter in _DELIMITERS):
        return False
    if _is_quoted(text, row):
        return True
    return row.line == 1 and (bool(required) or path.suffix.lower() not in (".csv", ".tsv"))


def _has_row_names(text: str, delimiter: str, header: _Row, rows: Sequence[_Row]) -> bool:
    """Whether R wrote each row's name first. A stray comma in every row must not pass for that."""
    if any(len(row.cells) != len(header.cells) + 1 for row in rows):
        return False
    first = [row.cells[0] for row in rows]
    if len(set(first)) < len(rows) or not any(row.cells[-1] for row in rows):
        return False
    quoted = _is_quoted(text, header) and _is_quoted(text, rows[0])
    return quoted or (delimiter.isspace() and _are_row_numbers(first))


def _is_quoted(text: str, row: _Row) -> bool:
    return next(islice(io.StringIO(text), row.line - 1, None)).startswith('"')


def _rows(path: Path, text: str, delimiter: str, strict: bool) -> Iterator[_Row]:
    """The rows that are not empty. Unless `strict`, they end quietly where parsing fails."""
    lines = io.StringIO(text)
    reader = csv.reader(
        (f"{line.rstrip()}\n" for line in lines) if delimiter == " " else lines,
        delimiter=delimiter,
        skipinitialspace=True,
        strict=strict,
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
