"""Languages in JSON: one record per line, an array of records, columns, or a nested document."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unicodedata import normalize

from compolab.errors import InputError
from compolab.language import MESSAGE
from compolab.measure.corpus import MAX_CELLS
from compolab.measure.options import Options
from compolab.tables import MAX_ROWS, Table, check_limit, read_text

_PLURAL = f"{MESSAGE}s"


def read_json(path: Path, options: Options) -> Table:
    """A list or an object under any key but the message's gives a column per item."""
    text, name, rows = read_text(path), options.message_column, []
    first_line = text.lstrip().partition("\n")[0]
    if not first_line or (first_line != text.strip() and _is_json(first_line)):
        if options.json_path is not None:
            raise InputError(f"{path} has one record per line, so --json_path doesn't apply")
        table, texts = Table(path, {}, []), text.split("\n")
        check_limit(path, len(texts) - texts.count(""), MAX_ROWS, "rows")
        records = {line: _parse(path, x, line) for line, x in enumerate(texts, 1) if x.strip()}
    else:
        table = Table(path, {}, [], "record")
        records = dict(enumerate(_find_records(_parse(path, text, 1), options, table.notes), 1))
        check_limit(path, len(records), MAX_ROWS, "rows")
    if not records:
        raise InputError(f"{path} is empty")
    if name == MESSAGE and not options.batches:
        _check_lists(list(records.values()), options)
    for place, record in records.items():
        try:
            for row in _unbatched(record, name) if options.batches else [record]:
                rows.append(_flatten(_as_record(row, name), name))
                table.lines.append(place)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, {table.unit} {place}: {error}") from None
    names = dict.fromkeys(key for row in rows for key in row)
    if name not in names:
        keys = list(dict.fromkeys(key.split(".")[0] for key in names))[:12]
        raise InputError(
            f"{path}, {table.unit} {min(records)}: there is no {name!r} among the keys {keys};"
            " name the key with --message_column, or reach nested records with --json_path"
        )
    check_limit(table.path, len(rows) * len(names), MAX_CELLS, "cells")
    table.columns.update({key: [row.get(key, "") for row in rows] for key in names})
    return table


def _find_records(document: Any, options: Options, notes: list[str]) -> Iterator[Any]:
    """Follow `--json_path`. Each of its {names} adds a key to the records below it."""
    steps = [] if options.json_path is None else options.json_path.strip("/").split("/")
    name, has_branches, dead_ends = options.message_column, False, 0
    nodes: list[tuple[dict[str, str], Any]] = [({}, document)]
    for step in steps:
        is_column, parents, nodes = step.startswith("{") and step.endswith("}"), nodes, []
        has_branches |= is_column or step == "*"
        for cells, parent in parents:
            children = _children(parent)
            keys = [key for key in children if is_column or step in ("*", key)]
            nodes += [(cells | {step[1:-1]: k} if is_column else cells, children[k]) for k in keys]
            dead_ends += not keys
    if not nodes:
        raise InputError(f"{options.file} has nothing at {options.json_path!r}")
    if dead_ends:
        notes.append(f"{dead_ends:,} branches are left out: they end before --json_path does")
    for cells, node in nodes:
        if isinstance(node, dict) and not has_branches:
            yield from _transposed(node, name, notes) or [node]
        elif isinstance(node, list) and (not has_branches or _holds_rows(node, options)):
            yield from (cells | _as_record(row, name) if cells else row for row in node)
        else:
            yield cells | _as_record(node, name)


def _holds_rows(node: list[Any], options: Options) -> bool:
    """Whether a list holds rows. Otherwise it is one row, or one message."""
    if not options.message_column.isdecimal() or not all(isinstance(row, list) for row in node):
        return bool(node) and isinstance(node[0], dict)
    if any(list in (kinds := {*map(type, row)}) or len(kinds) > 1 for row in node):
        return True
    if not options.json_path.endswith("*"):
        problem = "a list of lists is read as one row: if it holds rows, end --json_path with /*"
        options.refuse("rows", f"{options.file}: {problem}")
    return False


def _check_lists(records: list[Any], options: Options) -> None:
    """Refuse a list that is about to be read as one message, but may be a row or a batch."""
    if all(isinstance(record, list) for record in records):
        if len({*map(len, records)}) == 1 and {str, list} & {*map(type, records[0])}:
            fix = "if it is a row, give its message's position, from 0, as --message_column"
            options.refuse("rows", f"{options.file}: each list is read as one message: {fix}")
        return
    # A batch has the key "messages" or its own number, and another list as long as its messages.
    numbers = set()
    for keys in map(_lower_keys, records):
        messages = keys.get(_PLURAL, keys.get(MESSAGE))
        sizes = [len(value) for value in keys.values() if isinstance(value, list)]
        if not isinstance(messages, list) or sizes.count(len(messages)) < min(2, len(sizes)):
            return
        numbers.add(str([keys[key] for key in keys if key.startswith(("batch", "epoch", "step"))]))
    if _PLURAL in keys or len(numbers) == len(records) > 1:
        fix = "if its lists are a batch of rows, use --batches"
        options.refuse("rows", f"{options.file}: each record is read as one message: {fix}")


def _unbatched(record: Any, name: str) -> list[Any]:
    """The rows of a record whose lists have an item for each message. Other values are repeated."""
    if isinstance(record, list):
        return record
    keys = _lower_keys(record)
    if not isinstance(keys.get(name, keys.get(f"{name}s")), list):
        raise ValueError(f"--batches needs a list of messages under {name!r}")
    lists = {key: value for key, value in keys.items() if isinstance(value, list)}
    if len({*map(len, lists.values())}) > 1:
        raise ValueError(f"--batches needs lists of one length, but {[*lists]} differ")
    return [keys | dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def _transposed(document: dict[str, Any], message: str, notes: list[str]) -> list[dict[str, Any]]:
    """The rows of an object of columns, as `DataFrame.to_json` writes. Empty for any other."""
    match document:
        case {"columns": [*names], "data": [*lists]}:
            if all(isinstance(row, list) and len(row) == len(names) for row in lists):
                return [dict(zip(map(str, names), row, strict=True)) for row in lists]
    columns = {name: _children(column) for name, column in document.items()}
    rows = (columns.get(_PLURAL) or next(iter(columns.values()), {})).keys()
    if others := [name for name, column in columns.items() if column.keys() != rows]:
        if not columns.get(_PLURAL):  # Then this is one record, and not columns beside settings.
            return []
        notes.extend(f"{name!r} is left out: it has no item for each message" for name in others)
    if message == MESSAGE and _PLURAL in columns:
        columns[MESSAGE] = columns.pop(_PLURAL)
    return [{name: columns[name][row] for name in columns if name not in others} for row in rows]


def _flatten(record: dict[str, Any], message: str, prefix: str = "") -> dict[str, str]:
    cells: dict[str, str] = {}
    for key, value in record.items():
        name = prefix + _cell(key).lower()
        name = MESSAGE if (name, message) == (_PLURAL, MESSAGE) else name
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


def _children(node: Any) -> dict[str, Any]:
    if isinstance(node, list):
        return {str(index): item for index, item in enumerate(node)}
    return node if isinstance(node, dict) else {}


def _lower_keys(record: Any) -> dict[str, Any]:
    return {key.lower(): value for key, value in _children(record).items()}


def _as_record(node: Any, message: str) -> dict[str, Any]:
    """A list is a message, unless the message's name is a position in it."""
    return _children(node) if isinstance(node, dict) or message.isdecimal() else {message: node}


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
        cause = f"expected one JSON object per line, or an array of them ({error.msg})"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise InputError(f"{path}, line {line}: {cause}")


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return record
