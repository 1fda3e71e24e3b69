"""Languages in JSON: a record a line, an array of records, columns, or a nested document."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any
from unicodedata import normalize

from compolab import sequences
from compolab.errors import InputError
from compolab.measure.corpus import IF_ROWS, MAX_CELLS, Layout
from compolab.tables import Table, check_rows, read_text


def read_json(path: Path, layout: Layout) -> Table:
    """A list or an object under any key but the message's gives a column per item."""
    text, name = read_text(path), layout.message_column
    notes: list[str] = []
    unit, records = _records(path, text, layout, notes)
    if name == Layout.message_column and _are_rows(records.values()):
        place, first = next(iter(records.items()))
        try:
            sequences.parse(json.dumps(first))
        except ValueError as error:
            raise InputError(
                f"{path}, {unit} {place}: it is no message, as {error}; {IF_ROWS}"
            ) from None
        notes.append(f"each list is read as one message; {IF_ROWS}")
    rows = []
    for place, record in records.items():
        try:
            rows.append(_flatten(_as_record(record, name), name))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, {unit} {place}: {error}") from None
    if not rows:
        raise InputError(f"{path} is empty")
    names = dict.fromkeys(name for row in rows for name in row)
    if name not in names:
        keys = ", ".join(map(repr, list(dict.fromkeys(key.split(".")[0] for key in names))[:12]))
        fixes = ["name the key with --message_column"] * (name == Layout.message_column)
        fixes += ["reach nested records with --json_path"] * (layout.json_path is None)
        raise InputError(
            f"{path}, {unit} {next(iter(records))}: there is no {name!r}, only {keys or 'braces'}"
            + (f"; {', or '.join(fixes)}" if fixes else "")
        )
    if len(rows) * len(names) > MAX_CELLS:
        raise InputError(f"{path} has more than the limit of {MAX_CELLS:,} rows × keys")
    columns = {name: [row.get(name, "") for row in rows] for name in names}
    return Table(path, columns, list(records), unit, notes)


def _records(path: Path, text: str, layout: Layout, notes: list[str]) -> tuple[str, dict[int, Any]]:
    """What errors count in, and each record under its number."""
    if not text.strip():
        return "line", {}
    first_line = text.lstrip().partition("\n")[0]
    if first_line != text.strip() and _is_json(first_line):
        if layout.json_path is not None:
            raise InputError(
                f"{path} has a record a line, and no nested document to find a path in"
            )
        texts = text.split("\n")
        check_rows(path, len(texts) - texts.count(""))
        lines = enumerate(texts, start=1)
        return "line", {line: _parse(path, text, line) for line, text in lines if text.strip()}

    document = _parse(path, text, 1)
    if layout.json_path is not None:
        steps = layout.json_path.strip("/").split("/")
        found = list(_follow(document, steps, {}, layout.message_column))
        records = [record for record in found if record is not None]
        if not records:
            raise InputError(f"{path} has nothing at {layout.json_path!r}")
        if len(records) < len(found):
            notes.append(f"{len(found) - len(records):,} branches end before --json_path does")
    elif isinstance(document, list):
        records = document
    elif not (records := _transposed(document, notes)):
        return "line", {1: document}
    check_rows(path, len(records))
    return "record", dict(enumerate(records, start=1))


def _are_rows(records: Collection[Any]) -> bool:
    """Whether records are lists of one length, and of more than symbol ids."""
    if not all(isinstance(record, list) for record in records) or len({*map(len, records)}) != 1:
        return False
    return any(isinstance(item, str | list) for item in next(iter(records)))


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _parse(path: Path, text: str, line: int) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_distinct_keys)
    except json.JSONDecodeError as error:
        line += error.lineno - 1
        cause = f"expected one JSON object a line, or an array of them ({error.msg})"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise InputError(f"{path}, line {line}: {cause}")


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return record


def _children(node: Any) -> dict[str, Any]:
    if isinstance(node, list):
        return {str(index): item for index, item in enumerate(node)}
    return node if isinstance(node, dict) else {}


def _transposed(document: Any, notes: list[str]) -> list[dict[str, Any]]:
    """The rows of an object of columns, as `DataFrame.to_json` writes. Else none."""
    match document:
        case {"columns": [*names], "data": [*lists]}:
            if all(isinstance(row, list) and len(row) == len(names) for row in lists):
                return [dict(zip(map(str, names), row, strict=True)) for row in lists]
    columns = {name: _children(column) for name, column in _children(document).items()}
    rows = (columns.get("messages") or next(iter(columns.values()), {})).keys()
    if others := [name for name, column in columns.items() if column.keys() != rows]:
        # Only the plural tells a corpus with its settings from a single record.
        if not columns.get("messages"):
            return []
        notes.extend(f"{name!r} is left out: it has no item for each message" for name in others)
        columns = {name: column for name, column in columns.items() if name not in others}
    return [{name: column[row] for name, column in columns.items()} for row in rows]


def _follow(node: Any, steps: list[str], cells: dict[str, str], message: str) -> Iterator[Any]:
    """A record for each end of the path, or None where a branch has no such end."""
    if not steps:
        is_table = isinstance(node, list) and node and isinstance(node[0], dict)
        yield from (cells | _as_record(each, message) for each in (node if is_table else [node]))
        return
    step, children = steps[0], _children(node)
    is_column = step.startswith("{") and step.endswith("}")
    keys = [key for key in children if is_column or step in ("*", key)]
    if not keys:
        yield None
    for key in keys:
        named = {step[1:-1]: key} if is_column else {}
        yield from _follow(children[key], steps[1:], cells | named, message)


def _as_record(node: Any, message: str) -> dict[str, Any]:
    """A list is a message, unless the message's name is a position in it."""
    return _children(node) if isinstance(node, dict) or message.isdecimal() else {message: node}


def _flatten(record: dict[str, Any], message: str, prefix: str = "") -> dict[str, str]:
    cells: dict[str, str] = {}
    for key, value in record.items():
        name = prefix + _cell(key).lower()
        name = message if f"{message}s" == name == "messages" else name
        if name in cells:
            raise ValueError("a key is repeated")
        if not isinstance(value, list | dict):
            cells[name] = _cell(value)
        elif name == message:
            cells[name] = _cell(json.dumps(value, ensure_ascii=False))
        else:
            cells |= _flatten(_children(value), message, f"{name}.")
    return cells


def _cell(value: str | float | None) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    # JSON's escapes hide accents from `read_text`.
    return "" if value is None or value != value else normalize("NFC", str(value).strip())
