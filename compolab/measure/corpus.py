"""What is read from a file, and the limits on its size."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from compolab.errors import InputError
from compolab.language import Language
from compolab.measure.options import Options
from compolab.tables import MAX_ROWS, Table, check_size

MAX_ATTRIBUTES = 100
MAX_MESSAGE_LENGTH = 200
MAX_CELLS = 20_000_000
MAX_ARCHIVE_BYTES = 2_000_000_000

END = -1


@dataclass(frozen=True, eq=False)
class Corpus:
    """A file's table, and the languages in it."""

    table: Table
    options: Options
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
    embeddings: np.ndarray | None = None
    """(N, D): the sender's inputs, with `--embeddings sender_input`."""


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
            fix = ": give continuous meanings as --embeddings" * (what == "attributes")
            raise InputError(f"{path} has {size:,} {what}, and the limit is {limit:,}{fix}")
