"""From any reader's table of text to a `Language`."""

import re
from contextlib import suppress

import numpy as np

from compolab import sequences
from compolab.datasets.attribute_columns import (
    read_attributes,
    without_constants,
    without_row_numbers,
)
from compolab.datasets.world import World
from compolab.errors import InputError
from compolab.language import COUNT, UNDERSTOOD, Language
from compolab.measure.corpus import END, Corpus, check_shape
from compolab.measure.options import NO_EOS, Options
from compolab.measure.selection import group_rows, select_rows
from compolab.tables import Table

_ID = re.compile(r"0|[1-9]\d{0,17}", re.ASCII)


def encode(
    table: Table, options: Options, known_eos: int | None = None, of_run: Language | None = None
) -> Corpus:
    """`--eos` overrules `known_eos`. If a run wrote the table, `of_run` is its language."""
    table = select_rows(table, options.where)
    names = _attribute_columns(table, options, of_run)
    counts = [1] * len(table.lines) if COUNT in names else _counts(table, options)
    if not any(counts):
        raise InputError(f"{table.path}: every count is 0")
    if 0 in counts:
        table, counts = table.take(np.flatnonzero(counts).tolist()), list(filter(None, counts))
    messages = _split_messages(table, options)
    if options.lowercase:
        messages = {cell: list(map(str.lower, message)) for cell, message in messages.items()}
    length = max(map(len, messages.values()))
    check_shape(table.path, sum(counts), len(names), length)
    world = _world(table, names, options, of_run)
    check_shape(table.path, sum(counts), len(world.attributes), length)

    named = known_eos if options.eos is None else options.eos
    eos = None if named in (None, NO_EOS) else sequences.plain_number(str(named))
    eos = eos.lower() if eos and options.lowercase else eos
    used = {symbol for message in messages.values() for symbol in message}
    cut = {
        cell: message[: message.index(eos)] if eos in message else message
        for cell, message in messages.items()
    }
    ids = _symbol_ids({symbol for message in cut.values() for symbol in message})
    distinct = np.full((len(cut), max(length, 1)), END)
    for row, message in zip(distinct, cut.values(), strict=True):
        row[: len(message)] = [ids[symbol] for symbol in message]
    row_of = {cell: row for row, cell in enumerate(cut)}
    rows = distinct[[row_of[cell] for cell in table.columns[options.message_column]]]
    return Corpus(
        table=table,
        options=options,
        is_ours=of_run is not None,
        language=Language(world.meanings, rows, np.array(counts), world.attributes, END),
        symbols={index: symbol for symbol, index in ids.items()},
        eos=eos if eos in used else None,
        groups=group_rows(table, options.group_by),
    )


def _attribute_columns(table: Table, options: Options, of_run: Language | None) -> list[str]:
    """In `--attributes`, "meaning" stands for the columns "meaning.0", "meaning.1" and so on."""
    if options.attributes is not None:
        names = []
        for name in options.attributes:
            parts = [column for column in table.columns if column.startswith(f"{name}.")]
            names += parts if parts and name not in table.columns else [name]
        if options.message_column in names:
            raise InputError(f"{options.message_column!r} can't be the message and an attribute")
        return names
    taken = {options.message_column, COUNT, *options.group_by}
    taken |= {test.column for test in options.where if len({*table.columns[test.column]}) == 1}
    names = [name for name in table.columns if name not in taken]
    if of_run is not None:
        return [name for name in names if name != UNDERSTOOD or of_run.understood is None]
    names = without_row_numbers(table, names, "use --attributes")
    return without_constants(table, names, "use --attributes", options.group_by)


def _world(table: Table, names: list[str], options: Options, of_run: Language | None) -> World:
    if not names:
        return World("", {}, np.zeros((len(table.lines), 0), dtype=np.int64))
    if of_run is not None and options.attribute_separator is None:
        # A run's values keep the numbers that its metrics saw.
        known = {name.lower(): tuple(values) for name, values in of_run.attributes.items()}
        if known.keys() >= set(names):
            rows = np.array(table.lines) - 1
            meanings = of_run.meanings[rows][:, [list(known).index(name) for name in names]]
            return World("", {name: known[name] for name in names}, meanings)
    try:
        return read_attributes(table, names, options.attribute_separator)
    except InputError as error:
        if options.attributes is not None:
            raise
        raise InputError(f"{error}; if it is not an attribute, use --attributes") from None


def _split_messages(table: Table, options: Options) -> dict[str, list[str]]:
    """The symbols of each distinct cell. A column of printed lists needs no separator."""
    name, separator = options.message_column, options.separator
    cells = {*table.column(name)}
    parse = sequences.parser_for(cells)

    def symbols(cell: str) -> list[str]:
        return list(filter(None, parse(cell)))  # NumPy pads words with ''.

    if separator is None:
        return table.parsed(name, symbols, "; to read it as it is, give --separator ' '")

    def split(cell: str) -> list[str]:
        return list(filter(None, sequences.split_at(cell, separator)))

    if all(map(sequences.is_printed, cells - {"", *sequences.MISSING})):
        with suppress(InputError):
            lists = table.parsed(name, symbols)
            # R's jsonlite writes the text "kamo" as ["kamo"].
            if all(len(one) < 2 and not "".join(one).isdecimal() for one in lists.values()):
                return {cell: split("".join(one)) for cell, one in lists.items()}
            return lists
    return table.parsed(name, split)


def _counts(table: Table, options: Options) -> list[int]:
    cells = table.columns.get(COUNT, ["1"] * len(table.lines))
    counts = {}
    for cell in dict.fromkeys(cells):
        digits = sequences.plain_number(cell.lower())
        # "1.000" is a thousand in much of the world.
        if not re.fullmatch(r"\d{1,18}", digits) or cell.endswith(".000"):
            other_fix = "rename the column" if options.attributes else "name count in --attributes"
            cause = f"count is {cell!r}; write how often the row occurs in plain digits"
            raise table.error(cells.index(cell), f"{cause}, or {other_fix}")
        counts[cell] = int(digits)
    return [counts[cell] for cell in cells]


def _symbol_ids(symbols: set[str]) -> dict[str, int]:
    """Ids keep their numbers, because some metrics break ties toward the lowest id."""
    if all(map(_ID.fullmatch, symbols)):
        return {symbol: int(symbol) for symbol in sorted(symbols, key=int)}
    ordered = sorted(symbols)
    if all(re.fullmatch(r"-?\d{1,18}", symbol) for symbol in symbols):
        ordered.sort(key=int)
    return {symbol: index for index, symbol in enumerate(ordered)}
