"""A language: what was said of each meaning, and how often. Also its file, `language.csv`."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from compolab.errors import InputError

MESSAGE, COUNT, UNDERSTOOD = "message", "count", "understood"
"""The file's columns after those of the attributes."""
PAD = -1
"""The `eos` of a language that was read from a user's file."""

# Apostrophes count too, so that removing one always gives the original text back.
_FORMULA = re.compile(r"'*(?!-(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\Z)(\s*[-=+@]|[\t\r])")


@dataclass(frozen=True, eq=False)
class Language:
    """N rows, each a meaning and a message, with the number of times that the pair occurred."""

    meanings: np.ndarray
    """(N, A) indices into the values of `attributes`. A is 0 if the meanings are unknown."""
    messages: np.ndarray
    """(N, L) symbol ids. A message ends before its first `eos`."""
    counts: np.ndarray
    """(N,) integers."""
    attributes: Mapping[str, Sequence[str]]
    """Each attribute's name, and the names of its values."""
    eos: int | None = None
    understood: np.ndarray | None = None
    """(N,) integers: how many of each row's trials the receiver got right, if that is known."""
    spelling: Mapping[int, str] = field(default_factory=dict)
    """How a user's file writes each symbol id."""

    @classmethod
    def from_trials(
        cls,
        meanings: np.ndarray,
        messages: np.ndarray,
        attributes: Mapping[str, Sequence[str]] | None = None,
        eos: int | None = None,
        understood: np.ndarray | None = None,
    ) -> Self:
        """Count the distinct pairs among (T, A) meanings and (T, L) messages, and sort them.

        Without `attributes`, the meanings may be any integers, which become the values' names.
        `understood` (T,) is 1 where the receiver was right.

        >>> language = Language.from_trials(np.array([[7], [7]]), np.array([[3, 0, 1], [3, 0, 2]]),
        ...                                 eos=0)
        >>> language.to_csv()
        b'attribute_1,message,count\\n7,3 0 0,2\\n'
        """
        if attributes is None:
            attributes, meanings = {}, meanings.astype(np.int64)
            for index, column in enumerate(meanings.T):
                values, column[:] = np.unique(column, return_inverse=True)
                attributes[f"attribute_{index + 1}"] = [str(value) for value in values]
        if eos is not None:
            messages = np.where(np.logical_or.accumulate(messages == eos, axis=1), eos, messages)
        trials = np.hstack([meanings, messages]).astype(np.int64)
        order = np.lexsort(trials.T[::-1])  # np.unique(axis=0) takes far longer.
        is_new = np.diff(trials[order], axis=0, prepend=trials[order[:1]] - 1).any(axis=1)
        row = is_new.cumsum() - 1
        if understood is not None:
            understood = np.bincount(row, understood[order]).round().astype(np.int64)
        meanings, messages = np.hsplit(trials[order[is_new]], [len(attributes)])
        return cls(meanings, messages, np.bincount(row), attributes, eos, understood)

    @classmethod
    def read(cls, path: Path, attributes: Mapping[str, Sequence[str]], eos: int | None) -> Self:
        """A run's `language.csv` or `held_out.csv`. Its config has the `attributes` and `eos`."""
        try:
            with path.open(encoding="utf-8-sig", newline="") as file:
                columns = [cells for _, *cells in zip(*filter(None, csv.reader(file)), strict=True)]
            texts, counts, *understood = columns[len(attributes) :]
            indices = list(map(_value_indices, columns, attributes.values()))
            return cls(
                meanings=np.array(indices, dtype=np.int64).reshape(len(indices), len(texts)).T,
                messages=np.array([unescape(text).split() for text in texts], dtype=np.int64),
                counts=np.array(counts, dtype=np.int64),
                attributes=attributes,
                eos=eos,
                understood=np.array(understood[0], dtype=np.int64) if understood else None,
            )
        except (ValueError, KeyError, OverflowError, csv.Error):
            raise InputError(
                f"{path} is damaged: each row needs the run's attribute values, a message of"
                " symbol ids and a count"
            ) from None

    def to_csv(self) -> bytes:
        columns = self.columns()
        return spreadsheet_csv([columns, *zip(*columns.values(), strict=True)]).encode()

    def columns(self) -> dict[str, list[str]]:
        """The file's cells, before they are escaped."""
        columns = {name: self.values(name) for name in self.attributes}
        columns[MESSAGE] = [" ".join(map(str, message)) for message in self.messages.tolist()]
        columns[COUNT] = [str(count) for count in self.counts.tolist()]
        if self.understood is not None:
            columns[UNDERSTOOD] = [str(count) for count in self.understood.tolist()]
        return columns

    def __len__(self) -> int:
        return len(self.counts)

    def values(self, attribute: str) -> list[str]:
        """Each row's value of one attribute."""
        names, column = self.attributes[attribute], list(self.attributes).index(attribute)
        return [names[index] for index in self.meanings[:, column].tolist()]

    def meaning(self, row: int) -> dict[str, str]:
        values = zip(self.attributes.items(), self.meanings[row], strict=True)
        return {name: names[index] for (name, names), index in values}

    def spell(self, symbols: Iterable[int]) -> list[str]:
        return [self.spelling.get(symbol, str(symbol)) for symbol in symbols]

    def symbols(self, row: int) -> list[int]:
        """A row's message, cut before its EOS."""
        message = self.messages[row].tolist()
        return message[: message.index(self.eos)] if self.eos in message else message

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            meanings=self.meanings[rows],
            messages=self.messages[rows],
            counts=self.counts[rows],
            understood=None if self.understood is None else self.understood[rows],
        )

    def commonest(self) -> Self:
        """One row for each meaning, with its most frequent message. The earlier row wins a tie."""
        by_count = np.argsort(-self.counts, kind="stable")
        return self.take(by_count[np.unique(self.meanings[by_count], axis=0, return_index=True)[1]])

    def excerpt(self, size: int) -> Self:
        """At most `size` rows: evenly spaced ones of `commonest`, or the commonest messages."""
        if not self.attributes:
            return self.take(np.argsort(-self.counts, kind="stable")[:size])
        last = len(commonest := self.commonest()) - 1
        return commonest.take(np.linspace(0, last, min(size, last + 1)).round().astype(int))

    def trials(self) -> tuple[np.ndarray, np.ndarray]:
        """The meanings and messages that metrics take: each row as often as it occurred."""
        return self.meanings.repeat(self.counts, axis=0), self.messages.repeat(self.counts, axis=0)


def spreadsheet_csv(rows: Iterable[Iterable[Any]]) -> str:
    """CSV in which no text runs as a formula."""
    text = io.StringIO()
    escaped = ([escape(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(escaped)
    return text.getvalue()


def escape(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula.

    >>> [escape(cell) for cell in ("=1+1", "-x", "-1.5", "red")]
    ["'=1+1", "'-x", '-1.5', 'red']
    """
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _value_indices(cells: Sequence[str], values: Sequence[str]) -> list[int]:
    index_of = {escape(value): index for index, value in enumerate(values)}
    if not index_of.keys() >= set(cells):  # Formats 1 and 2 did not escape.
        index_of = {value: index for index, value in enumerate(values)}
    return [index_of[cell] for cell in cells]
