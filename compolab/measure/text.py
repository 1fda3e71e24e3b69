"""Languages in delimited text, and corpora with a message on each line."""

import re
from pathlib import Path

from compolab import sequences
from compolab.errors import InputError
from compolab.measure.corpus import IF_ROWS, Layout
from compolab.tables import NoHeaderError, Table, check_rows, read_table, read_text

_NUMBERS = re.compile(r"-?\d[-+.,\de ]*")


def read_delimited(path: Path, layout: Layout) -> Table:
    table = _read(path, layout)
    if len(table.columns) == 1:
        [cells] = table.columns.values()
        filled = sum(cell.count("\n") for cell in cells[:-1]) + len(cells)
        if blank := table.lines[-1] - table.lines[0] + 1 - filled:
            table.notes.append(f"empty lines are skipped ({blank:,}); write an empty message as []")
    return table


def _read(path: Path, layout: Layout) -> Table:
    if layout.no_header and layout.message_column.isdecimal():
        return read_table(path, has_header=False)
    if layout.no_header:
        return _read_lines(path, layout)
    try:
        return read_table(path, required=[layout.message_column])
    except NoHeaderError as error:
        if layout.message_column.isdecimal():
            raise InputError(f"{error}: to count columns from 0, give --no_header") from None
        if layout.message_column != Layout.message_column:
            raise
        if path.suffix.lower() == ".txt" and layout.attributes is None:
            table = _read_lines(path, layout)
            cells = {*table.columns[layout.message_column]}
            if all(_NUMBERS.fullmatch(cell) or sequences.is_printed(cell) for cell in cells):
                table.notes.append("there is no header, so each line is read as one message")
                return table
        raise InputError(
            f"{error}: name the column with --message_column, or give --no_header"
        ) from None


def _read_lines(path: Path, layout: Layout) -> Table:
    texts = [text.strip() for text in read_text(path).split("\n")]
    lines = [line for line, text in enumerate(texts, start=1) if text]
    check_rows(path, len(lines))
    if not lines:
        raise InputError(f"{path} is empty")
    table = Table(path, {layout.message_column: list(filter(None, texts))}, lines)
    if "\t" in texts[lines[0] - 1]:
        table.notes.append(f"each line is read as one message; {IF_ROWS}")
    return table
