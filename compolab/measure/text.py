"""Languages in CSV, TSV and JSON Lines files."""

import json
from pathlib import Path
from typing import Any

from compolab.errors import InputError
from compolab.measure.corpus import Corpus, Layout, encode, split_message
from compolab.tables import Table, check_rows, read_table, read_text


def read_csv(path: Path, layout: Layout) -> Corpus:
    table = read_table(path, required=[layout.message_column])
    cells = table.columns[layout.message_column]
    return encode(table, [split_message(cell, layout.separator) for cell in cells], layout)


def read_json_lines(path: Path, layout: Layout) -> Corpus:
    """An object a line. A list or an object under any key but the message holds attributes."""
    lines, rows, messages = [], [], []
    texts = read_text(path).split("\n")
    check_rows(path, len(texts) - texts.count(""))
    for line, text in enumerate(texts, start=1):
        if not text.strip():
            continue
        try:
            record = _parse(text)
            messages.append(_symbols(record, layout))
            rows.append(_flatten(record))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, line {line}: {error}") from None
        lines.append(line)
    if not rows:
        raise InputError(f"{path} is empty")
    names = dict.fromkeys(name for row in rows for name in row)
    table = Table(path, {name: [row.get(name, "") for row in rows] for name in names}, lines)
    return encode(table, messages, layout)


def _parse(text: str) -> dict[str, Any]:
    try:
        record = json.loads(text, object_pairs_hook=_lower_keys)
    except json.JSONDecodeError as error:
        raise ValueError(f"expected one JSON object a line ({error.msg})") from None
    if not isinstance(record, dict):
        raise ValueError("expected one JSON object a line")
    return record


def _lower_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = {key.strip().lower(): value for key, value in pairs}
    if len(record) < len(pairs):
        raise ValueError("a key is repeated")
    return record


def _symbols(record: dict[str, Any], layout: Layout) -> list[str]:
    """Take the message out of `record`."""
    message = record.pop(layout.message_column, None)
    if message is None:
        raise ValueError(f"there is no {layout.message_column!r}")
    if isinstance(message, str):
        return split_message(message.strip(), layout.separator)
    symbols = message if isinstance(message, list) else [message]
    if not all(isinstance(symbol, str | int | float) and _cell(symbol) for symbol in symbols):
        raise ValueError("a message must be text, or a flat list of symbols")
    return [_cell(symbol) for symbol in symbols]


def _flatten(record: dict[str, Any], prefix: str = "") -> dict[str, str]:
    cells: dict[str, str] = {}
    for key, value in record.items():
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        if isinstance(value, dict):
            cells |= _flatten(value, f"{prefix}{key}.")
        else:
            cells[prefix + key] = _cell(value)
    return cells


def _cell(value: str | float | None) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None or value != value else str(value).strip()
