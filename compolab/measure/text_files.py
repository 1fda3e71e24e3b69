"""Languages in tables of text, and corpora with a message on each line."""

import re
from dataclasses import replace
from pathlib import Path

from compolab import sequences
from compolab.errors import InputError
from compolab.language import MESSAGE, unescape
from compolab.measure.options import Options
from compolab.tables import (
    MAX_ROWS,
    NoHeaderError,
    Table,
    check_limit,
    read_headerless,
    read_table,
    read_text,
)

_NUMBERS = re.compile(r"(-?\d[-+.,\de ]*)?")


def read_text_file(path: Path, options: Options) -> Table:
    table = _read(path, options)
    columns = {unescape(name): list(map(unescape, cells)) for name, cells in table.columns.items()}
    if len(columns) > 1:
        return replace(table, columns=columns)
    # In a single column, an empty line can't be told from an empty message.
    [cells], lines = columns.values(), table.lines
    for cell, line, next_line in list(zip(cells, lines, lines[1:], strict=False)):
        empty = range(line + cell.count("\n") + 1, next_line)
        lines += empty
        cells += [""] * len(empty)
    return replace(table, columns=columns, lines=lines)


def _read(path: Path, options: Options) -> Table:
    name = options.message_column
    if options.no_header:
        return read_headerless(path) if name.isdecimal() else _read_lines(path, options)
    try:
        return read_table(path, required=[name])
    except NoHeaderError as error:
        if name == MESSAGE and path.suffix.lower() == ".txt" and options.attributes is None:
            lines = {line.strip() for line in read_text(path).split("\n")}
            if all(_NUMBERS.fullmatch(line) or sequences.is_printed(line) for line in lines):
                return _read_lines(path, options)
        raise InputError(
            f"{error}: name the messages' column with --message_column, or give --no_header"
        ) from None


def _read_lines(path: Path, options: Options) -> Table:
    texts = [text.strip() for text in read_text(path).split("\n")]
    lines = [line for line, text in enumerate(texts, start=1) if text]
    check_limit(path, len(lines), MAX_ROWS, "rows")
    if not lines:
        raise InputError(f"{path} is empty")
    if "\t" in texts[lines[0] - 1] and options.separator != "\t":
        options.refuse(
            "rows",
            f"{path} has tabs, but each whole line is read as one message: if it is a table, give"
            " the messages' column, counted from 0, as --message_column",
        )
    return Table(path, {options.message_column: list(filter(None, texts))}, lines)
