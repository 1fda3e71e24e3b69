"""From any reader's table of text to the ids that the metrics take."""

import re
from contextlib import suppress
from functools import partial

import numpy as np

from compolab import sequences
from compolab.datasets.attribute_columns import read_attributes, without_row_numbers
from compolab.datasets.attribute_values import encode_attributes
from compolab.datasets.world import World
from compolab.errors import InputError
from compolab.measure.corpus import COUNT, END, NO_EOS, Corpus, Layout, check_shape
from compolab.measure.selection import group_rows, select_rows
from compolab.tables import Table

_WHOLE_NUMBER = re.compile(r"(-?\d{1,18})(\.0*)?")


def encode(
    table: Table, layout: Layout, known_eos: int | None = None, of_run: bool = False
) -> Corpus:
    """`known_eos` is what the source says ends a message. `--eos` overrules it."""
    table = select_rows(table, layout.where)
    names = _attribute_columns(table, layout, of_run)
    counts = [1] * len(table.lines) if COUNT in names else _counts(table, layout)
    cells = table.column(layout.message_column)
    messages = _split_messages(table, layout)
    check_size = partial(check_shape, table.path, max(sum(counts), len(counts)))
    length = max(map(len, messages.values()))
    check_size(len(names), length)
    if not any(counts):
        raise InputError(f"{table.path}: every count is 0")
    if not of_run and not cells[-1] and _ends_in_total(table, counts):
        raise table.error(-1, "this last row looks like a total: delete it, or else move it up")

    attributes, meanings = {}, np.zeros((len(cells), 0), dtype=np.int64)
    if names:
        world = _world(table, names, layout, of_run)
        attributes, meanings = world.attributes, world.meanings
    check_size(len(attributes), length)

    symbols = _in_order({symbol for message in messages.values() for symbol in message})
    named = known_eos if layout.eos is None else layout.eos
    eos = None if named in (None, NO_EOS) else sequences.plain_number(str(named))
    ids = {symbol: END if symbol == eos else index for index, symbol in enumerate(symbols)}
    distinct = np.full((len(messages), max(length, 1)), END)
    for row, message in zip(distinct, messages.values(), strict=True):
        row[: len(message)] = [ids[symbol] for symbol in message]
    distinct[np.logical_or.accumulate(distinct == END, axis=1)] = END
    row_of = {cell: row for row, cell in enumerate(messages)}
    return Corpus(
        table=table,
        layout=layout,
        of_run=of_run,
        attributes=attributes,
        meanings=meanings,
        symbols=symbols,
        messages=distinct[[row_of[cell] for cell in cells]],
        counts=np.array(counts),
        eos=eos if eos in ids else None,
        groups=group_rows(table, layout.group_by, np.flatnonzero(counts)),
    )


def _attribute_columns(table: Table, layout: Layout, of_run: bool) -> list[str]:
    """In `--attributes`, "meaning" stands for "meaning.0", "meaning.1" and so on."""
    if layout.attributes is None:
        fixed = [test.column for test in layout.where if len({*table.columns[test.column]}) == 1]
        taken = {layout.message_column, COUNT, *layout.group_by, *fixed}
        names = [name for name in table.columns if name not in taken]
        return names if of_run else without_row_numbers(table, names, "use --attributes")
    names = []
    for name in layout.attributes:
        parts = [column for column in table.columns if column.startswith(f"{name}.")]
        names += parts if parts and name not in table.columns else [name]
    if layout.message_column in names:
        raise InputError(f"{layout.message_column!r} can't be both the message and an attribute")
    return names


def _world(table: Table, names: list[str], layout: Layout, of_run: bool) -> World:
    if of_run and layout.attribute_separator is None:
        return encode_attributes(table, names)
    try:
        return read_attributes(table, names, layout.attribute_separator)
    except InputError as error:
        if layout.attributes is not None:
            raise
        raise InputError(f"{error}; if it is no attribute, use --attributes") from None


def _split_messages(table: Table, layout: Layout) -> dict[str, list[str]]:
    """The symbols of each distinct cell. A column of printed lists needs no separator."""
    name, separator = layout.message_column, layout.separator
    cells = {*table.columns[name]}
    parse = sequences.parser_for(cells)

    def symbols(cell: str) -> list[str]:
        return list(filter(None, parse(cell)))  # NumPy pads words with ''.

    if separator is None:
        return table.parsed(name, symbols, "; if that is meant, give a --separator, such as ' '")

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


def _counts(table: Table, layout: Layout) -> list[int]:
    if COUNT not in table.columns:
        return [1] * len(table.lines)
    counts = []
    for row, cell in enumerate(table.columns[COUNT]):
        plain = sequences.plain_number(cell.lower()) if "e" in cell.lower() else cell
        number = _WHOLE_NUMBER.fullmatch(plain)
        # "1.000" is a thousand in much of the world.
        if not number or cell.startswith("-") or number[2] == ".000":
            other_fix = "rename the column" if layout.attributes else "name count in --attributes"
            raise table.error(
                row,
                f"count is {cell!r}; write how often the row occurs in plain digits,"
                f" or {other_fix}",
            )
        counts.append(int(number[1]))
    return counts


def _ends_in_total(table: Table, counts: list[int]) -> bool:
    """A spreadsheet's row of sums would pass for a meaning with an empty message."""
    *others, last = counts
    labelled = any(cells[-1].lower() in ("total", "sum") for cells in table.columns.values())
    return labelled or (len(others) > 1 and last == sum(others))


def _in_order(symbols: set[str]) -> tuple[str, ...]:
    """Numbers sort as numbers, because some metrics break ties toward the lowest id."""
    ordered = sorted(symbols)
    if all(map(_WHOLE_NUMBER.fullmatch, symbols)):
        ordered.sort(key=int)
    return tuple(ordered)
