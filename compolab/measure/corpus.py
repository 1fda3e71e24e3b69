"""What the user says about a file, what is read from it, and the limits on its size."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from compolab.engine.meanings import Field
from compolab.errors import InputError
from compolab.language import MESSAGE, Language
from compolab.measure.selection import Condition
from compolab.tables import MAX_ROWS, Table, check_size

MAX_ATTRIBUTES = 100
MAX_MESSAGE_LENGTH = 200
MAX_CELLS = 20_000_000
MAX_ARCHIVE_BYTES = 2_000_000_000

NO_EOS = "none"
END = -1


@dataclass(frozen=True)
class Layout:
    """The flags that say how to read the file. None leaves the choice to the reader."""

    attributes: Sequence[str] | None = None
    attribute_separator: str | None = None
    message_column: str = MESSAGE
    separator: str | None = None
    eos: str | None = None
    lowercase: bool = False
    meanings: Field | None = None
    no_header: bool = False
    json_path: str | None = None
    batches: bool = False
    where: Sequence[Condition] = ()
    group_by: Sequence[str] = ()
    accept: Sequence[str] = ()

    def refuse(self, check: str, problem: str) -> None:
        """Stop at a reading that may be wrong, unless `--accept` names this check."""
        if check not in self.accept:
            raise InputError(f"{problem}; if it is right as it is, add --accept {check}")


@dataclass(frozen=True, eq=False)
class Corpus:
    """A file's table, and the languages in it."""

    table: Table
    layout: Layout
    is_ours: bool
    """Whether one of our runs wrote it. Then its columns and its EOS need no checks."""
    language: Language
    """A row for each of the table's rows. Its EOS is END."""
    symbols: dict[int, str]
    """How the file writes each symbol id."""
    eos: str | None
    """The symbol that messages were cut at, if any was."""
    groups: dict[tuple[str, ...], np.ndarray]
    """Each language's rows, under its values in the columns of `--group_by`."""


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
