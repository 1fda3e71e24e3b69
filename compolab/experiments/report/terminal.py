"""A report's first table and its warnings, fitted to the terminal."""

from pathlib import Path

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from compolab.errors import printable
from compolab.experiments.report.document import Document, Entry, Table

PIPED_WIDTH = 120
_GAP = 3
_WIDEST_WORDS = 24


def show(document: Document, page: Path) -> None:
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    for table in document.parts(Table)[:1]:
        console.print(printable(document.caption(table)))
        for columns in _split(table, console.width):
            console.print(_rich(table, columns))
    for line in (*(f"warning: {text}" for text in document.warnings), f"Wrote {page}"):
        console.print(printable(line), soft_wrap=True)


def _split(table: Table, width: int) -> list[list[int]]:
    """The columns of each part. Numbers never wrap: those that don't fit go in the next part."""
    words = list(range(table.text_columns))
    room = width + _GAP - 2 - sum(min(_width(table, i), _WIDEST_WORDS) + _GAP for i in words)
    parts: list[list[int]] = [[]]
    for column in range(table.text_columns, len(table.header)):
        if parts[-1] and sum(_width(table, i) + _GAP for i in (*parts[-1], column)) > room:
            parts.append([])
        parts[-1].append(column)
    return [words + part for part in parts]


def _width(table: Table, column: int) -> int:
    lines = (line for row in table.rows for line in (row[column].text, *row[column].details))
    return max(map(cell_len, (*table.header[column].split(), *lines, "")))


def _rich(table: Table, columns: list[int]) -> RichTable:
    shown = RichTable(box=box.SIMPLE_HEAD, pad_edge=False)
    for i in columns:
        heading = Text(printable(table.header[i]))
        if i < table.text_columns:
            shown.add_column(heading, overflow="fold")
        else:
            shown.add_column(heading, justify="right", width=_width(table, i))
    for row in table.rows:
        shown.add_row(*(_text(row[i]) for i in columns))
    return shown


def _text(entry: Entry) -> Text:
    details = ((f"\n{printable(detail)}", "dim") for detail in entry.details)
    return Text.assemble((printable(entry.text), "bold" if entry.emphasis else ""), *details)
