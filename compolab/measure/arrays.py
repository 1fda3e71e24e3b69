"""Languages in npz files, and arrays of any source as a table."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from compolab.errors import InputError
from compolab.language import COUNT, MESSAGE
from compolab.measure.corpus import check_archive, check_shape
from compolab.measure.options import Options
from compolab.metrics.inputs import read_meanings, read_messages
from compolab.tables import Table


def read_npz(path: Path, options: Options) -> Table:
    """`messages` (N, L), with `meanings` (N, A) or an array per attribute, and perhaps `count`."""
    return as_table(path, _load(path, options), options.message_column)


def as_table(path: Path, arrays: dict[str, np.ndarray], message: str) -> Table:
    """(N,) and (N, K) arrays as text, so that they follow the rules of every other file."""
    rows = len(arrays[message])
    for name, array in arrays.items():
        if len(array) != rows:
            raise InputError(f"{path} has {rows} messages, but {len(array)} of {name!r}")
    width = sum(array[0].size for name, array in arrays.items() if name not in (message, COUNT))
    check_shape(path, rows, width, arrays[message][0].size)

    columns = {}
    for name, array in arrays.items():
        if name == message and array.ndim == 2:
            columns[name] = list(map(str, array.tolist()))
        elif array[0].size == 1:
            columns[name] = _as_text(array.reshape(-1))
        else:
            columns |= {f"{name}.{index}": _as_text(column) for index, column in enumerate(array.T)}
    return Table(path, columns, list(range(rows)), unit="index")


def _load(path: Path, options: Options) -> dict[str, np.ndarray]:
    """Load only the arrays that are needed, so a file may also hold images or pickled objects."""
    check_archive(path, "an npz file")
    with np.load(path, allow_pickle=False) as file:
        keys = {key.lower(): key for key in file.files if key != options.embeddings}
        is_default = options.message_column == MESSAGE
        if is_default and "messages" in keys:
            keys["message"] = keys.pop("messages")
        if options.message_column not in keys:
            fix = ": name the messages with --message_column" if is_default else ""
            raise InputError(
                f"{path} has no array {options.message_column!r}, only {file.files}{fix}"
            )
        attributes = options.attributes or (["meanings"] if "meanings" in keys else keys)
        wanted = {*attributes, *options.group_by, *(test.column for test in options.where)}
        wanted |= {name.partition(".")[0] for name in wanted} | {options.message_column, COUNT}
        arrays = {}
        for name in filter(wanted.__contains__, keys):
            try:
                arrays[name] = _resolve(
                    np.asarray(file[keys[name]]), name == options.message_column
                )
            except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
                raise InputError(f"{path}, array {keys[name]!r}: {error}") from None
    return arrays


def _resolve(array: np.ndarray, is_message: bool) -> np.ndarray:
    """(N,) or (N, K) numbers or words. One-hots and relaxed symbols become ids."""
    is_text = array.dtype.kind in "US"
    if not array.size or not 1 <= array.ndim <= (2 if is_text else 3):
        raise InputError(f"expected a row per message, but its shape is {array.shape}")
    if is_text:
        is_bytes = array.dtype.kind == "S"
        return np.char.decode(array, "utf-8", "backslashreplace") if is_bytes else array
    if array.dtype.kind not in "biuf" or np.isnan(array).any():
        raise InputError("expected words or numbers, with no NaN")
    if is_message:
        return read_messages(array, eos=None)[0]
    if array.ndim == 3 or (array.ndim == 2 and ((array == 0) | (array == 1)).all()):
        return read_meanings(array.astype(np.float32))
    return array


def _as_text(values: np.ndarray) -> list[str]:
    return [str(value).strip() for value in values.tolist()]
