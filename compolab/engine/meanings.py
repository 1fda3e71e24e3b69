"""Finding what the messages of a batch or an interaction are about. Needs no torch."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from compolab.errors import InputError, print_notes
from compolab.metrics.inputs import as_array, read_meanings

MEANINGS = "meanings"
"""Key in `aux_input` under which a game gives its meanings: (..., B, A) integers."""

_ROWS_TO_JUDGE = 8
_ADVICE = (
    "can't tell the meanings, which must be integer attributes or their one-hots, and not the "
    'position of a target: pass meanings="labels", "sender_input" or a function from the logs to '
    '(N, A) integers. For continuous meanings, the logger takes embeddings="sender_input"'
)

Field = Literal["labels", "sender_input", "targets"]
Meanings = Field | Callable[[Any], Any] | None


class NoMeaningsError(InputError):
    """Nothing in the batch is known to be a meaning."""


class MeaningFinder:
    """`find_meanings` for a running game, with one note that says which field was guessed.

    Args:
        user: Who needs the meanings, for that note.
        single_batch: Whether it gets one batch at a time. The first then decides for all.
        whole_numbers: Whether floats in `sender_input` are taken if all else fails.
    """

    def __init__(
        self, source: Meanings, user: str, single_batch: bool = False, whole_numbers: bool = False
    ) -> None:
        self.source, self.user = source, user
        self.single_batch, self.whole_numbers = single_batch, whole_numbers
        self._has_told = False

    def __call__(self, logs: Any) -> np.ndarray:
        if self.source is not None or given_meanings(logs.aux_input) is not None:
            return find_meanings(logs, self.source)
        field, found = guess_meanings(logs, may_be_constant=self.single_batch)
        if found is None and self.whole_numbers:
            field, found = "sender_input", _decoded(logs.sender_input)
        if found is None:
            raise NoMeaningsError(_ADVICE)
        if not self._has_told:
            print_notes([f"{self.user} take the meanings from `{field}`"])
        self.source, self._has_told = field if self.single_batch else None, True
        return found


def find_meanings(logs: Any, source: Meanings = None) -> np.ndarray:
    """(N, A) integers from `source`, else from `aux_input["meanings"]`, else by a guess."""
    if callable(source):
        return read_meanings(source(logs))
    if source is None and (given := given_meanings(logs.aux_input)) is not None:
        return read_meanings(given.reshape(-1, given.shape[-1]) if given.ndim > 2 else given)
    if source is None:
        found = guess_meanings(logs)[1]
    elif source == "labels":
        found = _attributes(logs.labels)
    elif source == "sender_input":
        found = _decoded(logs.sender_input)
    elif source == "targets":
        found = _shared_by_targets(logs, _decoded)
    else:
        raise InputError(
            f'meanings must be "labels", "sender_input", "targets" or a function, not {source!r}'
        )
    if found is None:
        raise NoMeaningsError(_ADVICE)
    return found


def given_meanings(aux_input: Any) -> Any:
    return aux_input.get(MEANINGS) if isinstance(aux_input, dict) else None


def guess_meanings(logs: Any, *, may_be_constant: bool = False) -> tuple[Field, np.ndarray | None]:
    """Return the name of the field that holds the meanings, and its values or None.

    A target's position, or a mask of positions, is never a meaning. A constant label is a
    placeholder in a whole data set, but may be a class in one batch.
    """
    labels = _decoded(logs.labels)
    if labels is not None and _point_at_candidates(labels, logs.receiver_input):
        labels = None
    if labels is not None and not may_be_constant and _are_positions(labels, logs.sender_input):
        labels = None
    if labels is not None and labels.shape[1] > 1:
        return "labels", labels
    if (inputs := _sure_attributes(logs.sender_input)) is not None:
        return "sender_input", inputs
    if labels is None and (shared := _shared_by_targets(logs, _sure_attributes)) is not None:
        return "targets", shared
    is_class = labels is not None and (may_be_constant or np.ptp(labels) > 0)
    return "labels", labels if is_class else None


def _point_at_candidates(labels: np.ndarray, receiver_input: Any) -> bool:
    """Whether labels (N, A) may be positions in the receiver's input, or a mask over it."""
    if receiver_input is None:
        return False
    width, shape = labels.shape[1], getattr(receiver_input, "shape", None)
    if width == 1 or (len(labels) > 1 and not np.ptp(labels, axis=0).any()):
        return True
    if np.isin(labels, (0, 1)).all():
        return shape is None or (shape[1] == width if len(shape) > 2 else shape[-1] % width == 0)
    all_differ = np.diff(np.sort(labels), axis=1).all()
    return bool(all_differ and shape is not None and len(shape) > 2 and labels.max() < shape[1])


def _are_positions(labels: np.ndarray, sender_input: Any) -> bool:
    """Whether a whole data set's labels look like positions, though no candidates are logged."""
    rows, width = labels.shape
    if rows < _ROWS_TO_JUDGE or width < 2:
        return False
    if not np.ptp(labels, axis=0).any():
        return _sure_attributes(sender_input) is not None
    if np.isin(labels, (0, 1)).all():
        return width > 2 and not np.ptp(labels.sum(axis=1))
    inputs = _sure_attributes(sender_input) if np.diff(np.sort(labels), axis=1).all() else None
    if inputs is None or len(inputs) != rows:
        return False
    # An object's attributes are the same each time, but its position is not.
    return len(np.unique(np.c_[inputs, labels], axis=0)) > len(np.unique(inputs, axis=0)) > 1


def _shared_by_targets(logs: Any, decode: Callable[[Any], np.ndarray | None]) -> np.ndarray | None:
    """The attributes of the (N, K, D) candidates that the labels pick, by position or by mask.

    Where the targets of one row differ in an attribute, it gets the extra value, for "any".
    """
    if getattr(logs.receiver_input, "ndim", 0) != 3 or logs.labels is None:
        return None
    rows, count, _ = logs.receiver_input.shape
    picks = as_array(logs.labels)
    if picks is None or picks.shape[:1] != (rows,):
        return None
    picks = picks.reshape(rows, -1)
    if picks.shape[1] == count and np.isin(picks, (0, 1)).all():
        is_target = picks == 1
    elif np.isin(picks, np.arange(count)).all():
        is_target = (picks[:, :, None] == np.arange(count)).any(axis=1)
    else:
        return None
    if not is_target.any(axis=1).all():
        return None
    targets = decode(np.asarray(as_array(logs.receiver_input))[is_target])
    if targets is None:
        return None
    starts = np.searchsorted(is_target.nonzero()[0], np.arange(rows))
    lowest, highest = np.minimum.reduceat(targets, starts), np.maximum.reduceat(targets, starts)
    return np.where(lowest == highest, lowest, min(0, targets.min()) - 1)


def _sure_attributes(values: Any) -> np.ndarray | None:
    """Attributes from one-hots or integers only. Whole floats may be pixels or features."""
    if (decoded := _one_hot_attributes(values)) is not None:
        return decoded
    given = as_array(values)
    return _attributes(given) if given is not None and given.dtype.kind == "i" else None


def _decoded(values: Any) -> np.ndarray | None:
    from_one_hots = _one_hot_attributes(values)
    return _attributes(values) if from_one_hots is None else from_one_hots


def _attributes(values: Any) -> np.ndarray | None:
    try:
        return read_meanings(values)
    except InputError:
        return None


def _one_hot_attributes(values: Any) -> np.ndarray | None:
    """(N, A) values, only from one-hots. Unlike the metrics, this takes integer ones too."""
    array = as_array(values)
    if array is None or array.ndim not in (2, 3) or array.dtype.kind not in "biuf":
        return None
    decoded = _attributes(array.astype(np.float32))
    return decoded if decoded is not None and decoded.size < array.size else None
