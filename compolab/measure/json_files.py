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
from compolab.tables import Table, check_rows, read_text

_PLURAL = f"{MESSAGE}s"


def read_json(path: Path, options: Options) -> Table:
    """A list or an object under any key but the message's gives a column per item."""
    name, notes = options.message_column, list[str]()
    unit, records = _records(path, options, notes)
    if not records:
        raise InputError(f"{path} is empty")
    if name == MESSAGE and not options.batches:
        _check_lists(path, list(records.values()), options)
    places, rows = [], []
    for place, record in records.items():
        try:
            batch = _unbatched(record, name) if options.batches else [record]
            rows += [_flatten(_as_record(each, name), name) for each in batch]
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, {unit} {place}: {error}") from None
        places += [place] * len(batch)
    names = dict.fromkeys(key for row in rows for key in row)
    if name not in names:
        keys = list(dict.fromkeys(key.split(".")[0] for key in names))[:12]
        raise InputError(
            f"{path}, {unit} {next(iter(records))}: there is no {name!r} among the keys {keys};"
            " name the key with --message_column, or reach nested records with --json_path"
        )
    if len(rows) * len(names) > MAX_CELLS:
        raise InputError(f"{path} has more than the limit of {MAX_CELLS:,} rows × keys")
    columns = {key: [row.get(key, "") for row in rows] for key in names}
    return Table(path, columns, places, unit, notes)


def _records(path: Path, options: Options, notes: list[str]) -> tuple[str, dict[int, Any]]:
    """Whether records are numbered by "line" or by "record", and each under its number."""
    text = read_text(path)
    first_line = text.lstrip().partition("\n")[0]
    if not first_line or (first_line != text.strip() and _is_json(first_line)):
        if options.json_path is not None:
            raise InputError(f"{path} has one record per line, so --json_path doesn't apply")
        texts = text.split("\n")
        check_rows(path, len(texts) - texts.count(""))
        lines = enumerate(texts, start=1)
        return "line", {line: _parse(path, text, line) for line, text in lines if text.strip()}

    steps = [] if options.json_path is None else options.json_path.strip("/").split("/")
    branches = list(_follow(_parse(path, text, 1), steps, {}))
    if not (found := list(filter(None, branches))):
        raise InputError(f"{path} has nothing at {options.json_path!r}")
    if len(found) < len(branches):
        notes.append(f"{len(branches) - len(found):,} branches end before --json_path does")
    is_one_node = not any(step == "*" or step.startswith("{") for step in steps)
    records: list[Any] = []
    for cells, node in found:
        if is_one_node and isinstance(node, dict):
            records += _transposed(node, options.message_column, notes) or [node]
        elif isinstance(node, list) and (is_one_node or _holds_rows(path, node, options)):
            records += [
                cells | _as_record(row, options.message_column) if cells else row for row in node
            ]
        else:
            records.append(cells | _as_record(node, options.message_column))
    check_rows(path, len(records))
    return "record", dict(enumerate(records, start=1))


def _holds_rows(path: Path, node: list[Any], options: Options) -> bool:
    """Whether a list holds rows. Otherwise it is one row, or one message."""
    if not options.message_column.isdecimal() or not all(isinstance(row, list) for row in node):
        return bool(node) and isinstance(node[0], dict)
    if any(
        isinstance(cell, list) or type(cell) is not type(row[0]) for row in node for cell in row
    ):
        return True
    if not str(options.json_path).endswith("*"):
        problem = "a list of lists is read as one row: if it holds rows, end --json_path with /*"
        options.refuse("rows", f"{path}: {problem}")
    return False


def _check_lists(path: Path, records: list[Any], options: Options) -> None:
    """Refuse a list that is about to be read as one message, but may be a row or a batch."""
    are_lists = all(isinstance(record, list) for record in records)
    if are_lists and len({*map(len, records)}) == 1 and {str, list} & {*map(type, records[0])}:
        options.refuse(
            "rows",
            f"{path}: each list is read as one message; if it is a row, give the position of its"
            " message, counted from 0, as --message_column",
        )
    if not are_lists and _may_be_batches(records):
        problem = "each record is read as one message: if its lists are a batch of rows, use"
        options.refuse("rows", f"{path}: {problem} --batches")


def _may_be_batches(records: list[Any]) -> bool:
    """Whether each record has "messages" or a batch number, and another list of that length."""
    numbers = set()
    for record in records:
        keys = {key.lower(): value for key, value in _children(record).items()}
        messages = keys.get(_PLURAL, keys.get(MESSAGE))
        sizes = [len(value) for value in keys.values() if isinstance(value, list)]
        if not isinstance(messages, list) or sizes.count(len(messages)) < min(2, len(sizes)):
            return False
        numbers.add(str([keys[key] for key in keys if key.startswith(("batch", "epoch", "step"))]))
    return _PLURAL in keys or len(numbers) == len(records) > 1


def _unbatched(record: Any, name: str) -> list[Any]:
    """The rows of a record whose lists have an item for each message. Other values are repeated."""
    if isinstance(record, list):
        return record
    keys = {key.lower(): value for key, value in _children(record).items()}
    if not isinstance(messages := keys.get(name, keys.get(f"{name}s")), list):
        raise ValueError(f"--batches needs a list of messages under {name!r}")
    lists = {key: value for key, value in keys.items() if isinstance(value, list)}
    for key, items in lists.items():
        if len(items) != len(messages):
            raise ValueError(f"{key!r} has {len(items)} items for {len(messages)} messages")
    return [
        keys | {key: items[row] for key, items in lists.items()} for row in range(len(messages))
    ]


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


def _children(node: Any) -> dict[str, Any]:
    if isinstance(node, list):
        return {str(index): item for index, item in enumerate(node)}
    return node if isinstance(node, dict) else {}


def _transposed(document: Any, message: str, notes: list[str]) -> list[dict[str, Any]]:
    """The rows of an object of columns, as `DataFrame.to_json` writes. Empty for any other."""
    match document:
        case {"columns": [*names], "data": [*lists]}:
            if all(isinstance(row, list) and len(row) == len(names) for row in lists):
                return [dict(zip(map(str, names), row, strict=True)) for row in lists]
    columns = {name: _children(column) for name, column in _children(document).items()}
    rows = (columns.get(_PLURAL) or next(iter(columns.values()), {})).keys()
    if others := [name for name, column in columns.items() if column.keys() != rows]:
        # Without the key "messages", this is a single record and not columns beside settings.
        if not columns.get(_PLURAL):
            return []
        notes.extend(f"{name!r} is left out: it has no item for each message" for name in others)
        columns = {name: column for name, column in columns.items() if name not in others}
    if message == MESSAGE and _PLURAL in columns:
        columns[MESSAGE] = columns.pop(_PLURAL)
    return [{name: column[row] for name, column in columns.items()} for row in rows]


def _follow(node: Any, steps: list[str], cells: dict[str, str]) -> Iterator[Any]:
    """Each end of the path, with the cells that its {names} give. None for a branch without one."""
    if not steps:
        yield cells, node
        return
    step, children = steps[0], _children(node)
    is_column = step.startswith("{") and step.endswith("}")
    keys = [key for key in children if is_column or step in ("*", key)]
    if not keys:
        yield None
    for key in keys:
        named = {step[1:-1]: key} if is_column else {}
        yield from _follow(children[key], steps[1:], cells | named)


def _as_record(node: Any, message: str) -> dict[str, Any]:
    """A list is a message, unless the message's name is a position in it."""
    return _children(node) if isinstance(node, dict) or message.isdecimal() else {message: node}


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
