"""Finding what the messages of a batch or an interaction are about. Needs no torch."""

from collections.abc import Callable
from typing import Any, Literal, get_args

import numpy as np

from compolab.errors import InputError, print_notes
from compolab.metrics.inputs import as_array, read_meanings

MEANINGS = "meanings"
"""Key in `aux_input` under which a game gives its meanings: (..., B, A) integers."""

MIN_ROWS = 8  # Fewer labels than these may look like positions by chance.

Field = Literal["labels", "sender_input", "targets"]
Meanings = Field | Callable[[Any], Any] | None
Decoder = Callable[[Any], np.ndarray | None]


class NoMeaningsError(InputError):
    """Nothing in the batch is known to be a meaning."""


class MeaningFinder:
    """Reads (N, A) integers from `source`, else from `aux_input["meanings"]`, else by a guess.

    Args:
        user: In a running game, who needs them. The first guess then stays, and gets a note.
        single_batch: Whether it gets one batch at a time, and not a whole data set.
    """

    def __init__(self, source: Meanings = None, user: str = "", single_batch: bool = False) -> None:
        if not (source is None or callable(source) or source in get_args(Field)):
            fields = ", ".join(f'"{field}"' for field in get_args(Field))
            raise InputError(f"meanings must be {fields} or a function, not {source!r}")
        self.source, self.user, self.single_batch = source, user, single_batch
        self._guess: Field | None = None

    def __call__(self, logs: Any) -> np.ndarray:
        if callable(self.source):
            return read_meanings(self.source(logs))
        if self.source is not None:
            # Labels that the user names are taken as they are, even if they look like one-hots.
            found = _read(logs, self.source, _attributes if self.source == "labels" else _decoded)
        elif (given := given_meanings(logs.aux_input)) is not None:
            found = read_meanings(given.reshape(-1, given.shape[-1]) if given.ndim > 2 else given)
        elif self._guess is not None:
            found = _read(logs, self._guess, _decoded)
        else:
            field, found = guess_meanings(logs, self.single_batch)
            if found is not None and self.user:
                self._guess = field
                print_notes([f"{self.user} take the meanings from `{field}`"])
        if found is None:
            raise NoMeaningsError(
                "can't tell the meanings, which must be integer attributes or their one-hots, and "
                'not the position of a target: pass meanings="labels", "sender_input" or a '
                "function from the logs to (N, A) integers. For continuous meanings, give the "
                'logger embeddings="sender_input"'
            )
        return found


def given_meanings(aux_input: Any) -> Any:
    return aux_input.get(MEANINGS) if isinstance(aux_input, dict) else None


def guess_meanings(logs: Any, single_batch: bool = False) -> tuple[Field, np.ndarray | None]:
    """Return the name of the field that holds the meanings, and its values or None.

    A target's position, or a mask of positions, is never a meaning. A constant label is a
    placeholder in a whole data set, but may be a class in a single batch.
    """
    labels = _decoded(logs.labels)
    if labels is not None and _point_at_candidates(labels, logs.receiver_input):
        labels = None
    if labels is not None and not single_batch and _are_positions(labels, logs.sender_input):
        labels = None
    if labels is not None and labels.shape[1] > 1:
        return "labels", labels
    if (inputs := _sure_attributes(logs.sender_input)) is not None:
        return "sender_input", inputs
    if labels is None and (shared := _read(logs, "targets", _sure_attributes)) is not None:
        return "targets", shared
    is_class = labels is not None and (single_batch or np.ptp(labels) > 0)
    return "labels", labels if is_class else None


def _read(logs: Any, field: Field, decode: Decoder) -> np.ndarray | None:
    return _shared_by_targets(logs, decode) if field == "targets" else decode(getattr(logs, field))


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
    if rows < MIN_ROWS or width < 2:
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


def _shared_by_targets(logs: Any, decode: Decoder) -> np.ndarray | None:
    """The attributes of the (N, K, D) candidates that the labels pick, by position or by mask.

    Where the targets of one row differ in an attribute, it gets an extra value that means "any".
    """
    shape: tuple[int, ...] = getattr(logs.receiver_input, "shape", ())
    picks = as_array(logs.labels)
    if len(shape) != 3 or picks is None or picks.shape[:1] != shape[:1]:
        return None
    rows, count = shape[:2]
    picks = picks.reshape(rows, -1)
    if picks.shape[1] == count and np.isin(picks, (0, 1)).all():
        is_target = picks == 1
    elif np.isin(picks, np.arange(count)).all():
        is_target = (picks[:, :, None] == np.arange(count)).any(axis=1)
    else:
        return None
    targets = decode(np.asarray(as_array(logs.receiver_input))[is_target])
    if targets is None or not is_target.any(axis=1).all():
        return None
    starts = np.searchsorted(is_target.nonzero()[0], np.arange(rows))
    lowest, highest = np.minimum.reduceat(targets, starts), np.maximum.reduceat(targets, starts)
    return np.where(lowest == highest, lowest, min(0, targets.min()) - 1)


def _sure_attributes(values: Any) -> np.ndarray | None:
    """Attributes from one-hots or integers only. Whole floats may be pixels or features."""
    array = as_array(values)
    if array is None or (decoded := _decoded(array)) is None:
        return None
    return decoded if array.dtype.kind == "i" or decoded.size < array.size else None


def _decoded(values: Any) -> np.ndarray | None:
    """Attributes from one-hots or whole numbers. Unlike the metrics, it takes integer one-hots."""
    array = as_array(values)
    if array is not None and array.ndim == 2 and np.isin(array, (0, 1)).all():
        array = array.astype(np.float32)
    return _attributes(array)


def _attributes(values: Any) -> np.ndarray | None:
    try:
        return read_meanings(values)
    except InputError:
        return None
