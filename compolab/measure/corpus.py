"""What every reader gives the metrics, its limits, and how columns of text become it."""

import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from compolab.errors import InputError
from compolab.tables import MAX_ROWS, Table, check_size, encode_attributes

MAX_ATTRIBUTES = 100
MAX_MESSAGE_LENGTH = 200
MAX_CELLS = 20_000_000
MAX_ARCHIVE_BYTES = 2_000_000_000

COUNT = "count"
NO_EOS = "none"

_END = -1
_LIST = re.compile(r"(?:tensor\(|array\()?[\[(](.*?)[\])]\)?", re.DOTALL)
_INTEGERS = re.compile(r"-?\d+(\s*,\s*-?\d+)+")
_WHOLE_NUMBER = re.compile(r"(-?\d{1,18})(\.0*)?")


@dataclass(frozen=True)
class Layout:
    """What the user says of the file. None leaves a choice to the reader."""

    attributes: Sequence[str] | None = None
    message_column: str = "message"
    separator: str | None = None
    eos: str | None = None
    meanings: Literal["labels", "sender_input"] | None = None


@dataclass(frozen=True, eq=False)
class Corpus:
    """N uses of a language."""

    attributes: tuple[str, ...]
    meanings: np.ndarray
    """(N, A) value ids."""
    messages: np.ndarray
    """(N, L) symbol ids. A message ends before its first `end`."""
    end: int | None
    eos: str | None
    """The end-of-sequence symbol, as the file spells it."""
    symbols: tuple[str, ...] = ()
    """Every symbol's spelling, if the file has them as text."""


def check_archive(path: Path, kind: str) -> None:
    """npz and torch files are both zip archives, which may unpack to far more than their size."""
    check_size(path, MAX_ARCHIVE_BYTES)
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile:
        raise InputError(f"{path} is cut short, or is not {kind}") from None
    if size > MAX_ARCHIVE_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_ARCHIVE_BYTES / 1e9:g} GB")


def check_shape(path: Path, rows: int, attributes: int, length: int) -> None:
    for size, limit, what in (
        (rows, MAX_ROWS, "rows"),
        (attributes, MAX_ATTRIBUTES, "attributes"),
        (length, MAX_MESSAGE_LENGTH, "symbols in one message"),
        (rows * (attributes + length), MAX_CELLS, "values and symbols"),
    ):
        if size > limit:
            raise InputError(f"{path} has {size:,} {what}, and the limit is {limit:,}")


def split_message(text: str, separator: str | None) -> list[str]:
    """A message's symbols. By default spaces part them, or the commas of a printed list.

    >>> [split_message(text, None) for text in ("ka mo", "[1, 2]", "1,2", "['ka' 'mo']", "[]")]
    [['ka', 'mo'], ['1', '2'], ['1', '2'], ['ka', 'mo'], []]
    """
    if separator is not None:
        symbols = text.split(separator) if separator else text
        return [symbol.strip() for symbol in symbols if symbol.strip()]
    if printed_list := _LIST.fullmatch(text):
        return [item.strip("'\"") for item in printed_list[1].replace(",", " ").split()]
    return (text.replace(",", " ") if _INTEGERS.fullmatch(text) else text).split()


def encode(table: Table, messages: list[list[str]], layout: Layout) -> Corpus:
    """A table's rows and their messages as ids, each row repeated by its count."""
    names = _attribute_columns(table, layout)
    counts = [1] * len(messages) if COUNT in names else _counts(table)
    length = max(map(len, messages))
    check_shape(table.path, max(sum(counts), len(counts)), len(names), length)
    if not any(counts):
        raise InputError(f"{table.path}: every count is 0")
    if not messages[-1] and _ends_in_total(table, counts):
        raise table.error(-1, "this last row looks like a total: delete it, or else move it up")
    world = encode_attributes(table, names)

    eos = None if layout.eos == NO_EOS else layout.eos
    ids = _symbol_ids({symbol for message in messages for symbol in message}, eos)
    padded = np.full((len(messages), max(length, 1)), _END)
    for row, message in zip(padded, messages, strict=True):
        row[: len(message)] = [ids[symbol] for symbol in message]

    rows = np.repeat(np.arange(len(counts)), counts)
    symbols = tuple(sorted(ids))
    return Corpus(tuple(world.attributes), world.meanings[rows], padded[rows], _END, eos, symbols)


def _attribute_columns(table: Table, layout: Layout) -> list[str]:
    """In `--attributes`, "meaning" stands for "meaning.0", "meaning.1" and so on."""
    if layout.attributes is None:
        return [name for name in table.columns if name not in (layout.message_column, COUNT)]
    names = []
    for name in layout.attributes:
        parts = [column for column in table.columns if column.startswith(f"{name}.")]
        names += parts if parts and name not in table.columns else [name]
    return names


def _counts(table: Table) -> list[int]:
    counts = []
    for row, cell in enumerate(table.columns.get(COUNT, ["1"] * len(table.lines))):
        number = _WHOLE_NUMBER.fullmatch(cell)
        # "1.000" is a thousand in much of the world.
        if not number or cell.startswith("-") or number[2] == ".000":
            raise table.error(
                row,
                f"count is {cell!r}; write how often the row occurs in plain digits,"
                " or name count in --attributes",
            )
        counts.append(int(number[1]))
    return counts


def _ends_in_total(table: Table, counts: list[int]) -> bool:
    """A spreadsheet's row of sums would pass for a meaning with an empty message."""
    *others, last = counts
    labelled = any(cells[-1].lower() in ("total", "sum") for cells in table.columns.values())
    return labelled or (len(others) > 1 and last == sum(others))


def _symbol_ids(symbols: set[str], eos: str | None) -> dict[str, int]:
    """Ids in the symbols' own order, because some metrics break ties toward the lowest."""
    numbers = {symbol: _WHOLE_NUMBER.fullmatch(symbol) for symbol in symbols}
    # A spreadsheet turns a lone 1 into 1.0. But 01 and 1 are different strings of bits.
    spelling = {symbol: number[1] if number else symbol for symbol, number in numbers.items()}
    order = sorted(set(spelling.values()))
    if all(numbers.values()):
        order.sort(key=int)
    rank = {symbol: _END if symbol == eos else index for index, symbol in enumerate(order)}
    return {symbol: rank[spelling[symbol]] for symbol in symbols}
