"""The one reader of users' text tables. docs/measure.md lists the forms that it accepts."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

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
    if text.startswith('"') and re.search(r'\\"\w', text):  # R's write.table escapes quotes.
        text = text.replace('\\"', '""')
    elif _SAVETXT_HEADER.match(text):
        text = text.removeprefix("# ")
    delimiter, line = _find_header(path, text, {name.lower() for name in required})
    text = text.split("\n", line - 1)[-1]
    cells, lines = _read_cells(path, text, delimiter, line)
    names = [cell.lower() for cell in cells[0] if cell is not None]
    is_data = (cells != cells[0]).any(axis=1)  # Files that were joined repeat the header.
    cells, lines = cells[is_data], lines[is_data]
    if not len(cells):
        raise InputError(f"{path} has no rows under its header on line {line}")
    if names[0] and _has_r_row_names(text, delimiter, cells, len(names)):
        names.insert(0, "")
    return _as_table(path, names, cells, lines, line)


def read_headerless(path: Path, comments: bool = False) -> Table:
    """A table whose columns are named 0, 1 and so on. With `comments`, # starts a comment."""
    text = COMMENT.sub("", read_text(path)) if comments else read_text(path)
    if not re.search(r"[^-+.\deE\s]", text):  # Between bare numbers, any white space will do.
        text = text.replace("\t", " ")
    # Commas come late, because cells between tabs or semicolons often hold some.
    for delimiter in "\t;|, ":
        head = list(_head(text, delimiter).items())
        if head and (len(head[0][1]) > 1 or delimiter == " "):
            cells, lines = _read_cells(path, text, delimiter, 1)
            names = [str(index) if any(cells[:, index]) else "" for index in range(len(head[0][1]))]
            return _as_table(path, names, cells, lines, head[0][0])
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


def _head(text: str, delimiter: str) -> dict[int, list[str]]:
    """The first rows that are not empty, by line. Titles may break CSV's rules, so it is lax."""
    lines = (line.rstrip(" \n") + "\n" for line in io.StringIO(text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, line = {}, 1
    with suppress(csv.Error):
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                rows[line] = stripped
            if len(rows) == _HEAD_ROWS:
                break
            line = reader.line_num + 1
    return rows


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


def _read_cells(path: Path, text: str, delimiter: str, line: int) -> tuple[np.ndarray, np.ndarray]:
    """The (N, K) stripped cells of the rows that are not empty, and their (N,) lines.

    `text` starts at `line`. Past the end of a short row, cells are None.
    """
    import pandas as pd  # Slow to import, and --help doesn't need it.

    check_rows(path, len(re.findall(r"\n[^\n]", text)))
    if delimiter == " ":
        text = re.sub(" +$", "", text, flags=re.MULTILINE)
    width = max(map(len, _head(text, delimiter).values())) + 1
    try:
        frame = pd.read_csv(
            io.StringIO("\n" * (line - 1) + text),  # So that pandas' errors give the right line.
            sep=delimiter,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            engine="python",  # The C engine can't tell a short row from one with empty cells.
        )
    except (pd.errors.ParserError, csv.Error) as error:
        odd = (n for n, row in enumerate(text.split("\n"), line) if row.count('"') % 2)
        where = next((f", line {n}" for n in odd), "")
        raise InputError(f"{path}{where}: {error}; check the quotes and separators") from None
    cells = frame.to_numpy(copy=True)
    present = frame.notna().to_numpy()
    breaks = np.zeros(cells.shape, dtype=int)
    breaks[present] = [cell.count("\n") for cell in cells[present]]
    lines = np.r_[1, 1 + np.cumsum(1 + breaks.sum(axis=1))[:-1]]
    cells[present], cells[~present] = [cell.strip() for cell in cells[present]], None
    filled = cells.astype(bool).any(axis=1)
    return cells[filled], lines[filled]


def _has_r_row_names(text: str, delimiter: str, cells: np.ndarray, width: int) -> bool:
    """R starts each row with a name that the header lacks. A stray comma must not pass for that."""
    first, last = cells[:, 0], cells[:, width]
    if None in last or not any(last) or len(set(first)) < len(first):
        return False
    is_quoted = bool(re.match(r'".*\n+"', text))
    return is_quoted or (delimiter.isspace() and all(map(str.isdecimal, first)))


def _as_table(
    path: Path, names: list[str], cells: np.ndarray, lines: np.ndarray, header_line: int
) -> Table:
    while not names[-1]:
        names.pop()
    sizes = np.not_equal(cells, np.array(None)).sum(axis=1)
    misfits = np.flatnonzero((sizes < len(names)) | cells[:, len(names) :].astype(bool).any(axis=1))
    if len(misfits):
        row = misfits[0]
        raise InputError(
            f"{path}, line {lines[row]}: expected {len(names)} cells, as on line {header_line}, but"
            f" found {sizes[row]}; fill in what is missing, or quote cells that hold the separator"
        )
    table = Table(path, {}, lines.tolist())
    for index, (name, column) in enumerate(zip(names, cells.T.tolist(), strict=False)):
        if name in table.columns:
            raise InputError(f"{path}, line {header_line}: two columns are named {name!r}")
        if name:
            table.columns[name] = column
        elif any(column) and (index or not _are_row_names(column)):
            raise InputError(f"{path}, line {header_line}: column {index + 1} has no name")
    return table


def _are_row_names(cells: list[str]) -> bool:
    """pandas and R save the rows' numbers or names as a first column with no name."""
    return all(map(str.isdecimal, cells)) or len(set(cells)) == len(cells)
