"""Reading a language and its scores out of EGG interactions. Needs no torch."""

from typing import Any, Literal

import numpy as np

from compolab.engine.meanings import MeaningFinder, Meanings
from compolab.errors import InputError
from compolab.metrics.inputs import as_array, read_messages

SENT_MESSAGE = "sent_message"
"""Key in `aux_input` of the message before noise. `message` is the one received."""

RUN = "run"
"""Key in `aux_input` of each row's run in a stack of R. Entries of `aux` are then (rows, R)."""

SENT_BY_EACH = "sent_by_each"
"""Key in `aux_input` of the ids (N, S, L) that the S senders of a population give each object."""

RHO = "topo_pearson"
"""Key in `aux` of the pressure's ρ. In a stack, a batch without one has NaN."""

_COUNTS = ("updates", "updates_to_target")

Eos = int | Literal["auto"] | None


def read_language(
    logs: Any, meanings: Meanings = None, eos: Eos = "auto"
) -> tuple[np.ndarray, np.ndarray, int | None]:
    """The meanings (N, A), the messages sent (N, L) and the EOS symbol, if any, of `logs`."""
    message = (logs.aux_input or {}).get(SENT_MESSAGE, logs.message)
    if message is None:
        raise InputError("the interaction holds no message: log it (store_message=True)")
    messages = _symbol_ids(message)
    attributes = MeaningFinder(meanings)(logs)
    if len(attributes) != len(messages):
        raise InputError(f"there are {len(attributes)} meanings for {len(messages)} messages")
    return attributes, messages, _find_eos(logs, messages) if eos == "auto" else eos


def eos_to_the_end(ids: np.ndarray, eos: int | None) -> np.ndarray:
    """Ids (N, L) with EOS in place of all that follows the first, so equal messages are equal."""
    return ids if eos is None else np.where((ids == eos).cumsum(1) > 0, eos, ids)


def rows_by_run(logs: Any) -> list[np.ndarray] | None:
    """Each run's row numbers, or None if the interaction is not a stack's."""
    if RUN not in (logs.aux_input or {}):
        return None
    runs = np.asarray(logs.aux_input[RUN])
    return np.split(np.argsort(runs, kind="stable"), np.cumsum(np.bincount(runs))[:-1])


def summarise(loss: float, logs: Any, epoch: int, run: int | None = None) -> dict[str, Any]:
    """A validation's log line: EGG's fields, and each `aux` entry's mean over `run` or all."""
    record: dict[str, Any] = {"mode": "test", "epoch": epoch, "loss": loss}
    for key, values in logs.aux.items():
        own = (values if run is None else values[:, run]).double()
        mean = (own.nanmean() if key == RHO else own.mean()).item()
        record[key] = int(mean) if key in _COUNTS and mean.is_integer() else mean
    return record


def _symbol_ids(message: Any) -> np.ndarray:
    symbols = as_array(message)
    if symbols is not None and symbols.dtype.kind == "f" and symbols.ndim > 1:
        # A run that has diverged must not stop the others in its stack. Argmax reads NaN as 0.
        diverged = np.isnan(symbols).any(-1, keepdims=True)
        message = np.where(diverged, np.arange(symbols.shape[-1]) == 0, symbols)
    return read_messages(message, eos=None)[0]


def _find_eos(logs: Any, messages: np.ndarray) -> int | None:
    """Return 0 for EGG's recurrent games, or if the logged lengths vary and end at the first 0."""
    if "length" in getattr(logs, "aux", ()) and not messages[:, -1].any():
        return 0
    if logs.message_length is None:
        return None
    to_first_zero = 1 + np.logical_and.accumulate(messages[:, :-1] != 0, axis=1).sum(1)
    agree = np.array_equal(np.asarray(logs.message_length), to_first_zero)
    return 0 if agree and np.ptp(to_first_zero) else None
