"""Languages in npz files."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from compolab.errors import InputError
from compolab.measure.corpus import (
    COUNT,
    Corpus,
    Layout,
    check_archive,
    check_shape,
    encode,
    split_message,
)
from compolab.metrics.inputs import read_meanings, read_messages
from compolab.tables import Table


class _Arrays(Table):
    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, index {row}: {cause}")


def read_npz(path: Path, layout: Layout) -> Corpus:
    """`messages` (N, L), with `meanings` (N, A) or an array per attribute, and perhaps `count`."""
    arrays = _load(path, layout)
    messages = arrays.pop(layout.message_column)
    for name, array in arrays.items():
        if len(array) != len(messages):
            raise InputError(f"{path} has {len(messages)} messages, but {len(array)} of {name!r}")
    n_attributes = sum(array[0].size for name, array in arrays.items() if name != COUNT)
    check_shape(path, len(messages), n_attributes, messages[0].size)

    columns = {}
    for name, array in arrays.items():
        if array[0].size == 1:
            columns[name] = _as_text(array.reshape(-1))
        else:
            columns |= {f"{name}.{index}": _as_text(column) for index, column in enumerate(array.T)}
    if messages.ndim == 1:
        symbols = [split_message(text, layout.separator) for text in _as_text(messages)]
    else:
        symbols = [list(filter(None, _as_text(row))) for row in messages]
    return encode(_Arrays(path, columns, list(range(len(messages)))), symbols, layout)


def _load(path: Path, layout: Layout) -> dict[str, np.ndarray]:
    """Only the arrays that are needed, so that a file may also hold images or pickled objects."""
    check_archive(path, "an npz file")
    with np.load(path, allow_pickle=False) as file:
        keys = {key.lower(): key for key in file.files}
        if layout.message_column == "message" and "messages" in keys:
            keys["message"] = keys.pop("messages")
        if layout.message_column not in keys:
            raise InputError(
                f"{path} has no array {layout.message_column!r}, only {file.files}:"
                " name the messages with --message_column"
            )
        if layout.attributes:
            wanted = {name.partition(".")[0] for name in layout.attributes} | {*layout.attributes}
        else:
            wanted = {"meanings"} if "meanings" in keys else set(keys)
        wanted |= {layout.message_column, COUNT}
        arrays = {}
        for name in filter(wanted.__contains__, keys):
            try:
                arrays[name] = _resolve(np.asarray(file[keys[name]]), name == layout.message_column)
            except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
                raise InputError(f"{path}, array {keys[name]!r}: {error}") from None
    return arrays


def _resolve(array: np.ndarray, is_message: bool) -> np.ndarray:
    """(N,) or (N, K) numbers or words. One-hots and relaxed symbols become ids."""
    is_text = array.dtype.kind in "US"
    if not array.size or not 1 <= array.ndim <= (2 if is_text else 3):
        raise InputError(f"expected a row per message, but its shape is {array.shape}")
    if is_text:
        return array
    if array.dtype.kind not in "biuf" or np.isnan(array).any():
        raise InputError("expected words or numbers, with no NaN")
    if is_message:
        return read_messages(array, eos=None)[0]
    if array.ndim == 3 or (array.ndim == 2 and ((array == 0) | (array == 1)).all()):
        return read_meanings(array.astype(np.float32))
    return array


def _as_text(values: np.ndarray) -> list[str]:
    return [
        (
            value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
        ).strip()
        for value in values.tolist()
    ]
