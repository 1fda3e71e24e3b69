"""Reading a language and its scores out of EGG interactions. Needs no torch."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from compolab.errors import InputError
from compolab.metrics.inputs import as_array, read_meanings, read_messages

SENT_MESSAGE = "sent_message"
"""Key in `aux_input` of the message before noise. `message` is the one received."""

RUN = "run"
"""Key in `aux_input` of each row's run in a stack of R. Entries of `aux` are then (rows, R)."""

UNDEFINED = "undefined"
"""Attribute of an interaction that names the scores left out of `aux` for want of a value."""

_COUNTS = ("updates", "updates_to_target")

Meanings = Literal["labels", "sender_input"] | Callable[[Any], Any] | None
Eos = int | Literal["auto"] | None


def read_language(
    logs: Any, meanings: Meanings = None, eos: Eos = "auto"
) -> tuple[np.ndarray, np.ndarray, int | None]:
    """The meanings (N, A), the messages sent (N, L) and the EOS symbol, if any, of `logs`."""
    message = (logs.aux_input or {}).get(SENT_MESSAGE, logs.message)
    if message is None:
        raise InputError("the interaction holds no message: log it (store_message=True)")
    messages = _symbol_ids(message)
    attributes = _read_meanings(logs, meanings)
    if len(attributes) != len(messages):
        raise InputError(f"there are {len(attributes)} meanings for {len(messages)} messages")
    return attributes, messages, _find_eos(logs, messages) if eos == "auto" else eos


def rows_by_run(logs: Any) -> list[np.ndarray] | None:
    """Each run's row numbers, or None if the interaction is not a stack's."""
    if RUN not in (logs.aux_input or {}):
        return None
    runs = np.asarray(logs.aux_input[RUN])
    return np.split(np.argsort(runs, kind="stable"), np.cumsum(np.bincount(runs))[:-1])


def summarise(loss: float, logs: Any, epoch: int, run: int | None = None) -> dict[str, Any]:
    """A validation's log line: EGG's fields and each `aux` entry's mean, over one run or all."""
    record: dict[str, Any] = {"mode": "test", "epoch": epoch, "loss": loss}
    for key, values in logs.aux.items():
        mean = (values if run is None else values[:, run]).double().mean().item()
        record[key] = int(mean) if key in _COUNTS and mean.is_integer() else mean
    return record | dict.fromkeys(getattr(logs, UNDEFINED, ()), np.nan)


def _symbol_ids(message: Any) -> np.ndarray:
    symbols = as_array(message)
    if symbols is not None and symbols.dtype.kind == "f" and symbols.ndim > 1:
        # A run that has diverged must not stop the others in its stack. Argmax reads NaN as 0.
        diverged = np.isnan(symbols).any(-1, keepdims=True)
        message = np.where(diverged, np.arange(symbols.shape[-1]) == 0, symbols)
    return read_messages(message, eos=None)[0]


def _find_eos(logs: Any, messages: np.ndarray) -> int | None:
    """0 in EGG's recurrent games, or if the lengths logged vary and each reaches the first 0."""
    if "length" in getattr(logs, "aux", ()) and not messages[:, -1].any():
        return 0
    if logs.message_length is None:
        return None
    to_first_zero = 1 + np.logical_and.accumulate(messages[:, :-1] != 0, axis=1).sum(1)
    agree = np.array_equal(np.asarray(logs.message_length), to_first_zero)
    return 0 if agree and np.ptp(to_first_zero) else None


def _read_meanings(logs: Any, source: Meanings) -> np.ndarray:
    if callable(source):
        return read_meanings(source(logs))
    if source is None:
        found = _find_meanings(logs)
    elif source == "labels":
        found = _attributes(logs.labels)
    elif source == "sender_input":
        found = _one_hot_attributes(logs.sender_input)
        found = _attributes(logs.sender_input) if found is None else found
    else:
        raise InputError(f'meanings must be "labels", "sender_input" or a function, not {source!r}')
    if found is None:
        raise InputError(
            "can't tell the meanings, which must be integer attributes or their one-hots: pass "
            'meanings="labels", "sender_input" or a function from the logs to (N, A) integers'
        )
    return found


def _find_meanings(logs: Any) -> np.ndarray | None:
    labels = _one_hot_attributes(logs.labels)
    labels = _attributes(logs.labels) if labels is None else labels
    if labels is not None and labels.shape[1] > 1:
        return labels
    if (inputs := _one_hot_attributes(logs.sender_input)) is not None:
        return inputs
    # Floats and bytes may be pixels or features, even if they are whole.
    given = as_array(logs.sender_input)
    if given is not None and given.dtype.kind == "i" and (inputs := _attributes(given)) is not None:
        return inputs
    # A lone label may be a placeholder or, if the receiver has candidates, the target's position.
    is_class = labels is not None and np.ptp(labels) > 0 and logs.receiver_input is None
    return labels if is_class else None


def _attributes(values: Any) -> np.ndarray | None:
    try:
        return read_meanings(values)
    except InputError:
        return None


def _one_hot_attributes(values: Any) -> np.ndarray | None:
    """(N, A) values, only from one-hots. Unlike the metrics, this takes integer ones too."""
    array = as_array(values)
    if array is None or array.ndim not in (2, 3):
        return None
    decoded = _attributes(array.astype(np.float32))
    return decoded if decoded is not None and decoded.size < array.size else None
