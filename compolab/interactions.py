"""Reading a language and its scores out of EGG interactions. Needs no torch."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from compolab.errors import InputError

SENT_MESSAGE = "sent_message"
"""Key in `aux_input` of the message before noise. `message` is the one received."""

RUN = "run"
"""Key in `aux_input` of each row's run in a stack of R. Entries of `aux` are then (rows, R)."""

MAX_ATTRIBUTES = 64  # An input wider than this is taken for pixels or features.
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
    messages = _symbol_ids(_array(message))
    attributes = _read_meanings(logs, meanings)
    if len(attributes) != len(messages):
        raise InputError(f"there are {len(attributes)} meanings for {len(messages)} messages")
    return attributes, messages, _find_eos(logs, messages) if eos == "auto" else eos


def rows_by_run(logs: Any) -> list[np.ndarray] | None:
    """Each run's row numbers, or None if the interaction is not a stack's."""
    if RUN not in (logs.aux_input or {}):
        return None
    runs = _array(logs.aux_input[RUN])
    return np.split(np.argsort(runs, kind="stable"), np.cumsum(np.bincount(runs))[:-1])


def summarise(loss: float, logs: Any, epoch: int, run: int | None = None) -> dict[str, Any]:
    """A validation's log line: EGG's fields and each `aux` entry's mean, over one run or all."""
    record: dict[str, Any] = {"mode": "test", "epoch": epoch, "loss": loss}
    for key, values in logs.aux.items():
        mean = (values if run is None else values[:, run]).double().mean().item()
        record[key] = int(mean) if key in _COUNTS and mean.is_integer() else mean
    return record


def _array(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    return np.asarray(values)


def _is_whole(values: np.ndarray) -> bool:
    return values.dtype.kind in "biu" or bool((values == np.round(values)).all())


def _symbol_ids(message: np.ndarray) -> np.ndarray:
    if message.dtype.kind == "f" and message.ndim > 1:
        # A run that has diverged sends NaN, which must not stop the others in its stack.
        totals = message.sum(-1)
        if message.ndim > 2 or np.allclose(totals[np.isfinite(totals)], 1, atol=1e-2):
            message = message.argmax(-1)
    if not _is_whole(message):
        raise InputError("the messages are neither symbol ids nor one-hot or relaxed symbols")
    return message.reshape(len(message), -1).astype(np.int64)


def _find_eos(logs: Any, messages: np.ndarray) -> int | None:
    """EGG's recurrent games end each message with 0 and log its length. The others log 1."""
    if logs.message_length is None or messages.shape[1] < 2 or messages[:, -1].any():
        return None
    return 0 if (_array(logs.message_length) != 1).any() or not messages[:, 0].any() else None


def _read_meanings(logs: Any, source: Meanings) -> np.ndarray:
    if source is None:
        found = _find_meanings(logs)
    elif callable(source):
        found = _attributes(source(logs))
    elif source in ("labels", "sender_input"):
        found = _attributes(getattr(logs, source))
    else:
        raise InputError(f'meanings must be "labels", "sender_input" or a function, not {source!r}')
    if found is None:
        raise InputError(
            "can't tell the meanings, which must be integer attributes or their one-hots: pass "
            'meanings="labels", "sender_input" or a function from the logs to (N, A) integers'
        )
    return found


def _find_meanings(logs: Any) -> np.ndarray | None:
    labels = _attributes(logs.labels)
    if labels is not None and labels.shape[1] > 1:
        return labels
    if (inputs := _attributes(logs.sender_input, strict=True)) is not None:
        return inputs
    # A lone label may be a placeholder or, if the receiver has candidates, the target's position.
    is_class = labels is not None and np.ptp(labels) > 0 and logs.receiver_input is None
    return labels if is_class else None


def _attributes(values: Any, strict: bool = False) -> np.ndarray | None:
    """(N, A) integers from one-hots or whole numbers. `strict` takes no whole floats or grids."""
    if values is None or (strict and values.ndim > 3):
        return None
    values = _array(values)
    rows = values.reshape(len(values), -1)
    if (decoded := _decode_one_hots(rows)) is not None:
        return decoded
    if strict and (values.dtype.kind != "i" or values.ndim > 2):
        return None
    return rows.astype(np.int64) if rows.shape[1] <= MAX_ATTRIBUTES and _is_whole(rows) else None


def _decode_one_hots(rows: np.ndarray) -> np.ndarray | None:
    """Each row's hot columns, if the rows are one-hots side by side."""
    hot = rows == 1
    counts = hot.sum(1)
    if not (hot | (rows == 0)).all() or np.ptp(counts) or not 0 < counts[0] < rows.shape[1]:
        return None
    columns = hot.nonzero()[1].reshape(len(rows), -1)
    return columns if (columns.max(0)[:-1] < columns.min(0)[1:]).all() else None
