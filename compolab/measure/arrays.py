"""Languages in npz files, and arrays of any source as a table."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from compolab.errors import InputError
from compolab.language import COUNT, MESSAGE
from compolab.measure.corpus import check_shape
from compolab.measure.options import Options
from compolab.metrics.inputs import read_meanings, read_messages
from compolab.tables import Table

MAX_ARCHIVE_BYTES = 2_000_000_000


def read_npz(path: Path, options: Options) -> Table:
    """Load only the arrays that are needed, so a file may also hold images or pickled objects."""
    check_archive(path, "an npz file")
    message, arrays = options.message_column, {}
    with np.load(path, allow_pickle=False) as file:
        keys = {key.lower(): key for key in file.files if key != vars(options).get("embeddings")}
        if message == MESSAGE and "messages" in keys:
            keys[MESSAGE] = keys.pop("messages")
        if message not in keys:
            fix = "name the messages with --message_column"
            raise InputError(f"{path} has no array {message!r}, only {file.files}: {fix}")
        attributes = options.attributes or (["meanings"] if "meanings" in keys else keys)
        wanted = {*attributes, *options.group_by, *(test.column for test in options.where)}
        wanted |= {name.partition(".")[0] for name in wanted} | {message, COUNT}
        for name in (name for name in keys if name in wanted):
            try:
                arrays[name] = _without_one_hots(np.asarray(file[keys[name]]), name == message)
            except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
                raise InputError(f"{path}, array {keys[name]!r}: {error}") from None
    return as_table(path, arrays, message)


def as_table(path: Path, arrays: dict[str, np.ndarray], message: str) -> Table:
    """(N,) and (N, K) arrays as text, so that they follow the rules of every other file."""
    rows = len(arrays[message])
    table = Table(path, {}, list(range(rows)), unit="index")
    width = sum(array[0].size for name, array in arrays.items() if name not in (message, COUNT))
    check_shape(path, rows, width, arrays[message][0].size)
    for name, array in arrays.items():
        if len(array) != rows:
            raise InputError(f"{path} has {rows} messages, but {len(array)} of {name!r}")
        parts = [array] if name == message else array.reshape(rows, -1).T
        for index, part in enumerate(parts):
            cells = [str(value).strip() for value in part.tolist()]
            table.columns[name if len(parts) == 1 else f"{name}.{index}"] = cells
    return table


def check_archive(path: Path, kind: str) -> None:
    """npz and torch files are both zip archives, which may unpack to far more than their size."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile:
        raise InputError(f"{path} is cut short, or is not {kind}") from None
    if size > MAX_ARCHIVE_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_ARCHIVE_BYTES / 1e9:g} GB")


def _without_one_hots(array: np.ndarray, is_message: bool) -> np.ndarray:
    """(N,) or (N, K) numbers or words. One-hots and relaxed symbols become ids."""
    kind = array.dtype.kind
    if not array.size or not 1 <= array.ndim <= (2 if kind in "US" else 3):
        raise InputError(f"expected a row per message, but its shape is {array.shape}")
    if kind in "US":
        return np.char.decode(array, "utf-8", "backslashreplace") if kind == "S" else array
    if kind not in "biuf" or np.isnan(array).any():
        raise InputError("expected words or numbers, with no NaN")
    if is_message:
        return read_messages(array, eos=None)[0]
    if array.ndim == 3 or (array.ndim == 2 and np.isin(array, (0, 1)).all()):
        return read_meanings(array.astype(np.float32))
    return array
