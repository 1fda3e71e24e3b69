"""From any reader's table of text to the languages in it."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from compolab import sequences
from compolab.datasets.attribute_columns import (
    read_attributes,
    without_constants,
    without_row_numbers,
)
from compolab.errors import InputError
from compolab.language import COUNT, PAD, Language
from compolab.measure.options import NO_EOS, Options
from compolab.measure.selection import group_rows, select_rows
from compolab.tables import MAX_ROWS, Table, check_limit

MAX_CELLS = 20_000_000

Attributes = Mapping[str, Sequence[str]]


@dataclass(frozen=True, eq=False)
class Corpus:
    table: Table
    """The rows that are scored, as text."""
    language: Language
    """The same rows as numbers. Its messages are padded with PAD."""
    messages: list[list[str]]
    """The symbols of each distinct cell, cut at `eos`."""
    eos: str | None
    """The symbol that messages were cut at, if any was."""
    groups: dict[tuple[str, ...], np.ndarray]
    """Each language's rows, under its values in the columns of `--group_by`."""
    is_ours: bool
    """Whether one of our runs wrote it. Then it needs no checks."""


def encode(
    table: Table, options: Options, default_eos: int | None = None, known: Attributes | None = None
) -> Corpus:
    """If one of our runs wrote the table, `known` are the attributes in its config."""
    table = select_rows(table, options.where)
    names = _attribute_columns(table, options, known)
    counts = np.ones(len(table.lines), dtype=int) if COUNT in names else _counts(table)
    if not counts.all():
        table, counts = table.take(np.flatnonzero(counts).tolist()), counts[counts > 0]
    messages = _split_messages(table, options)
    rows, length = sum(counts.tolist()), max(map(len, messages.values()))
    check_shape(table.path, rows, len(names), length)
    attributes, meanings = _meanings(table, names, options, known)
    check_shape(table.path, rows, len(attributes), length)

    named = default_eos if options.eos is None else options.eos
    eos = None if named in (None, NO_EOS) else sequences.plain_number(str(named))
    if options.lowercase:
        eos = eos and eos.lower()
        messages = {cell: list(map(str.lower, message)) for cell, message in messages.items()}
    cut = {cell: each[: each.index(eos)] for cell, each in messages.items() if eos in each}
    messages |= cut
    ids = _symbol_ids({symbol for message in messages.values() for symbol in message})
    distinct = np.full((len(messages), max(length, 1)), PAD)
    for row, message in zip(distinct, messages.values(), strict=True):
        row[: len(message)] = [ids[symbol] for symbol in message]
    row_of = {cell: row for row, cell in enumerate(messages)}
    said = distinct[[row_of[cell] for cell in table.columns[options.message_column]]]
    spelling = {index: symbol for symbol, index in ids.items()}
    return Corpus(
        table,
        Language(meanings, said, counts, attributes, PAD, spelling=spelling),
        list(messages.values()),
        eos if cut else None,
        group_rows(table, options.group_by),
        is_ours=known is not None,
    )


def check_shape(path: Path, rows: int, attributes: int, length: int) -> None:
    check_limit(path, rows, MAX_ROWS, "rows")
    check_limit(path, attributes, 100, "attributes", "give continuous meanings as --embeddings")
    check_limit(path, length, 200, "symbols in one message")
    check_limit(path, rows * (attributes + length), MAX_CELLS, "values and symbols")


def _attribute_columns(table: Table, options: Options, known: Attributes | None) -> list[str]:
    """In `--attributes`, "meaning" stands for the columns "meaning.0", "meaning.1" and so on."""
    if options.attributes is not None:
        names: list[str] = []
        for name in options.attributes:
            parts = [column for column in table.columns if column.startswith(f"{name}.")]
            names += parts if parts and name not in table.columns else [name]
        if options.message_column in names:
            raise InputError(f"{options.message_column!r} can't be the message and an attribute")
        return names
    taken = {options.message_column, COUNT, *options.group_by}
    taken |= {test.column for test in options.where if len({*table.columns[test.column]}) == 1}
    if known is not None:
        return [name for name in known if name not in taken]
    names = [name for name in table.columns if name not in taken]
    names = without_row_numbers(table, names, "use --attributes")
    return without_constants(table, names, "use --attributes", options.group_by)


def _meanings(
    table: Table, names: list[str], options: Options, known: Attributes | None
) -> tuple[Attributes, np.ndarray]:
    """Each attribute's values, and the (N, A) indices of the rows' values."""
    if not names:
        return {}, np.zeros((len(table.lines), 0), dtype=np.int64)
    if known and known.keys() >= set(names) and options.attribute_separator is None:
        # A run's values keep the numbers that its metrics saw.
        index = {name: {value: i for i, value in enumerate(known[name])} for name in names}
        columns = [[index[name][cell] for cell in table.columns[name]] for name in names]
        return {name: known[name] for name in names}, np.array(columns).T
    try:
        world = read_attributes(table, names, options.attribute_separator)
    except InputError as error:
        advice = "; if it is not an attribute, use --attributes" * (options.attributes is None)
        raise InputError(f"{error}{advice}") from None
    return world.attributes, world.meanings


def _split_messages(table: Table, options: Options) -> dict[str, list[str]]:
    """The symbols of each distinct cell. A column of printed lists needs no separator."""
    name, separator = options.message_column, options.separator
    cells = {*table.column(name)}
    parse = sequences.parser_for(cells)

    def symbols(cell: str) -> list[str]:
        return list(filter(None, parse(cell)))  # NumPy pads words with ''.

    def split(cell: str) -> list[str]:
        return list(filter(None, sequences.split_at(cell, separator)))

    if separator is None:
        return table.parsed(name, symbols, "; to read it as it is, give --separator ' '")
    if all(map(sequences.is_printed, cells - {"", *sequences.MISSING})):
        with suppress(InputError):
            lists = table.parsed(name, symbols)
            # R's jsonlite writes the text "kamo" as ["kamo"].
            if all(len(one) < 2 and not "".join(one).isdecimal() for one in lists.values()):
                return {cell: split("".join(one)) for cell, one in lists.items()}
            return lists
    return table.parsed(name, split)


def _counts(table: Table) -> np.ndarray:
    cells = table.columns.get(COUNT, ["1"] * len(table.lines))
    digits = {cell: sequences.plain_number(cell.lower()) for cell in dict.fromkeys(cells)}
    for cell, number in digits.items():
        # "1.000" is a thousand in much of the world.
        if not re.fullmatch(r"\d{1,18}", number) or cell.endswith(".000"):
            fix = "write how often the row occurs in plain digits, or name count in --attributes"
            raise table.error(cells.index(cell), f"count is {cell!r}; {fix}")
    if not any(map(int, digits.values())):
        raise InputError(f"{table.path}: every count is 0")
    return np.array([int(digits[cell]) for cell in cells])


def _symbol_ids(symbols: set[str]) -> dict[str, int]:
    """Ids keep their numbers, because some metrics break ties toward the lowest id."""
    ordered = sorted(symbols)
    if all(re.fullmatch(r"-?\d{1,18}", symbol) for symbol in symbols):
        ordered.sort(key=int)
        if all(symbol == str(abs(int(symbol))) for symbol in symbols):
            return {symbol: int(symbol) for symbol in ordered}
    return {symbol: index for index, symbol in enumerate(ordered)}
