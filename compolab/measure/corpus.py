"""What the user says of a file, what the metrics get from it, and the limits on its size."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from compolab.engine.meanings import Field
from compolab.errors import InputError
from compolab.metrics.tally import Tally
from compolab.tables import MAX_ROWS, Table, check_size

MAX_ATTRIBUTES = 100
MAX_MESSAGE_LENGTH = 200
MAX_CELLS = 20_000_000
MAX_ARCHIVE_BYTES = 2_000_000_000

COUNT = "count"
NO_EOS = "none"
END = -1
IF_ROWS = "if it is a row, give the position of its message, from 0, as --message_column"


@dataclass(frozen=True)
class Condition:
    """One test of `--where`."""

    column: str
    operator: str
    values: tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    """What the user says of the file. None leaves a choice to the reader."""

    attributes: Sequence[str] | None = None
    attribute_separator: str | None = None
    message_column: str = "message"
    separator: str | None = None
    eos: str | None = None
    meanings: Field | None = None
    no_header: bool = False
    json_path: str | None = None
    where: Sequence[Condition] = ()
    group_by: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Corpus:
    """The N rows of a table that are scored, as ids."""

    table: Table
    layout: Layout
    of_run: bool
    """Whether one of our games wrote it, so that nothing in it is a guess."""
    attributes: dict[str, tuple[str, ...]]
    """Each attribute's values. There are none in a corpus of messages only."""
    meanings: np.ndarray
    """(N, A) indices into the values."""
    symbols: tuple[str, ...]
    messages: np.ndarray
    """(N, L) indices into `symbols`. A message ends before its first END."""
    counts: np.ndarray
    """(N,): how often each row occurs."""
    eos: str | None
    """The symbol that messages were cut at, if any was."""
    groups: dict[tuple[str, ...], np.ndarray]
    """Each language's row numbers, under its values in the columns of `--group_by`."""

    def language(self, rows: np.ndarray) -> Tally:
        rows = rows.repeat(self.counts[rows])
        if not self.attributes:
            return Tally.of_messages(self.messages[rows], END)
        return Tally.read(self.meanings[rows], self.messages[rows], END)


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
