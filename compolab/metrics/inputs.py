"""Meanings and messages, in the forms that users hold them, as integer arrays."""

from numbers import Integral
from typing import Any

import numpy as np

from compolab.errors import InputError

MAX_ATTRIBUTES = 256
# Wide enough for the rounding of half precision.
_SUM_TOLERANCE = 0.02
_PASS_ATTRIBUTES = "pass a row of integer attribute values per object, such as its labels"


class Messages(list[np.ndarray]):
    """What a user's metric gets: N arrays of symbol ids, each cut before its EOS.

    NumPy reads it as one (N, L) array, with -1 after the end of the shorter messages.

    >>> np.asarray(Messages([np.array([4, 2]), np.array([3])])).tolist()
    [[4, 2], [3, -1]]
    """

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        ids, spoken = _pad(self)
        return np.where(spoken, ids, -1).astype(dtype or np.int64)


def read_meanings(meanings: Any) -> np.ndarray:
    """(N, A) int64, from (N,) or (N, A) values, (N, A, V) one-hots or joined float one-hots."""
    array = _numbers(meanings, "meanings")
    if array is None:
        raise InputError("meanings differ in length: give every row one value per attribute")
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim == 3 and _is_binary(array) and (array.sum(axis=2) == 1).all():
        array = array.argmax(axis=2)
    elif array.ndim == 2 and array.dtype.kind == "f" and _is_binary(array):
        array = decode_joined_one_hots(array)
    if array.ndim > 2 or array.shape[1] > MAX_ATTRIBUTES:
        raise InputError(
            f"meanings of shape {array.shape} look like images, not like at most "
            f"{MAX_ATTRIBUTES} attributes: {_PASS_ATTRIBUTES}"
        )
    if not array.shape[1]:
        raise InputError(f"meanings have no attributes: {_PASS_ATTRIBUTES}")
    if not _is_whole(array):
        raise InputError(f"meanings hold continuous or missing values: {_PASS_ATTRIBUTES}")
    return array.astype(np.int64, copy=False)


def read_messages(messages: Any, eos: int | None) -> tuple[np.ndarray, np.ndarray]:
    """(N, L) int64 ids, and the (N, L) mask of those that come before the message's end."""
    if eos is not None and not isinstance(eos, Integral):
        raise InputError(f"eos must be a symbol id or None, not {eos!r}")
    array = _numbers(messages, "messages")
    if array is None:
        ids, spoken = _pad([_ragged_row(row) for row in messages])
    else:
        ids = _symbol_ids(array)
        spoken = np.ones(ids.shape, dtype=bool)
    if eos is not None:
        spoken &= np.logical_and.accumulate(ids != eos, axis=1)
    return ids, spoken


def _symbol_ids(array: np.ndarray) -> np.ndarray:
    """(N, L) ids. Float rows that all sum to 1 are single symbols; integer rows never are."""
    if array.ndim > 3:
        raise InputError(f"messages must be (N,), (N, L) or (N, L, V), not {array.shape}")
    if array.ndim == 1:
        array = array[:, None]
    elif array.ndim == 2 and array.dtype.kind == "f" and _are_distributions(array):
        array = array[:, None, :]
    if array.ndim == 3:
        if not array.shape[2] or np.isnan(array).any():
            raise InputError("messages hold symbols that are NaN or empty: did training diverge?")
        return array.argmax(axis=2)
    if not _is_whole(array):
        raise InputError(
            "messages are neither whole symbol ids nor rows that sum to 1: "
            "pass ids, or scores of shape (N, L, V)"
        )
    return array.astype(np.int64, copy=False)


def _ragged_row(message: Any) -> np.ndarray:
    row = as_array(message)
    if row is None or row.dtype.kind not in "biuf":
        raise InputError("messages must hold integer symbol ids")
    if row.ndim == 1 and not _is_whole(row):
        raise InputError("messages of unequal length must hold whole ids, or (L, V) symbols")
    return _symbol_ids(row[None])[0] if row.ndim > 1 else row.astype(np.int64).reshape(-1)


def _pad(rows: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.array([len(row) for row in rows])
    spoken = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(spoken.shape, dtype=np.int64)
    ids[spoken] = np.concatenate(rows)
    return ids, spoken


def _numbers(data: Any, name: str) -> np.ndarray | None:
    array = as_array(data)
    if array is not None and (array.ndim == 0 or array.dtype.kind not in "biuf"):
        raise InputError(
            f"{name} must be a list, array or tensor with a row of numbers per object; "
            "give words integer ids first"
        )
    return array


def as_array(data: Any) -> np.ndarray | None:
    """An array of a list, array or tensor, or None if its rows differ in length."""
    if hasattr(data, "detach"):
        data = data.detach().cpu()
        # NumPy has no bfloat16.
        return (data.float() if "bfloat" in str(data.dtype) else data).numpy()
    if isinstance(data, Messages):  # Its padding is no symbol.
        data = list(data)
    if isinstance(data, list | tuple) and data and hasattr(data[0], "detach"):
        data = [as_array(row) for row in data]
    try:
        array = np.asarray(data)
        return np.asarray(array.tolist()) if array.dtype == object else array
    except ValueError:
        return None


def decode_joined_one_hots(array: np.ndarray) -> np.ndarray:
    """(N, A) values, if the (N, ΣV) columns fall into A one-hot groups; else `array` itself."""
    ones = array.sum(axis=1)
    if not array.any() or (ones != ones[0]).any():
        return array
    columns = array.nonzero()[1].reshape(len(array), -1)
    first, last = columns.min(axis=0), columns.max(axis=0)
    return columns - first if (last[:-1] < first[1:]).all() else array


def _are_distributions(rows: np.ndarray) -> bool:
    sums_to_one = abs(rows.sum(axis=1) - 1) < _SUM_TOLERANCE
    return rows.shape[1] > 1 and bool(sums_to_one.all() and (rows > -_SUM_TOLERANCE).all())


def _is_binary(array: np.ndarray) -> bool:
    return bool(((array == 0) | (array == 1)).all())


def _is_whole(array: np.ndarray) -> bool:
    if array.dtype.kind != "f":
        return True
    return bool(((abs(array) < np.float64(2**63)) & (array == array.round())).all())


def check_count(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)
