"""Distances in bulk. Each is a small integer code, so that pairs can be counted, not stored."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from compolab.errors import InputError
from compolab.metrics.tally import END, Tally

DistanceFunction = Callable[[np.ndarray, np.ndarray], float]
MAX_CUSTOM_ITEMS = 5_000
MESSAGE_DISTANCES = ("edit", "normalized_edit", "edit_over_longer", "hamming")


@dataclass(frozen=True, eq=False)
class Scale:
    """The numbers behind the value ids of a numeric or circular attribute."""

    numbers: np.ndarray
    period: float | None = None

    def distances(self, ids: np.ndarray) -> np.ndarray:
        """(M, M), from 0 to 1: the difference ÷ the range, or the angle between ÷ half a turn."""
        numbers = self.numbers[ids]
        apart = abs(numbers[:, None] - numbers)
        if self.period is None:
            return apart / (np.ptp(numbers) or 1)
        apart %= self.period
        return np.minimum(apart, self.period - apart) / (self.period / 2)


MeaningDistance = str | DistanceFunction | list[Scale | None]
"""A list has each attribute's scale, and the distance is their sum. None adds 1 if it differs."""


@dataclass(frozen=True, eq=False)
class Distance:
    items: np.ndarray
    """The things to compare, along the first axis."""
    compare: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """From P and Q items to (P, Q) unsigned indices into `levels`."""
    levels: np.ndarray
    """Every distance that can occur."""

    def table(self) -> np.ndarray:
        """The distance of every item from every other."""
        return self.levels[self.compare(self.items, self.items)]

    def take(self, index: np.ndarray) -> Self:
        # Column-major, because Hamming distance reads a position of all items at a time.
        return replace(self, items=np.asfortranarray(self.items[index]))


def between_meanings(language: Tally, kind: MeaningDistance) -> Distance:
    """A distance over the language's M distinct meanings."""
    if isinstance(kind, list):
        return _scaled(language.values[language.meanings], kind)
    if callable(kind):
        return _custom(kind, list(language.values[language.meanings]), "meaning_distance")
    if kind == "hamming":
        return _hamming(language.meanings)
    raise InputError(f"meaning_distance must be 'hamming' or a function, not {kind!r}")


def between_messages(language: Tally, kind: str | DistanceFunction) -> Distance:
    """A distance over the language's S distinct messages."""
    messages = language.messages
    if callable(kind):
        ids = [language.symbols[message[message != END] - 1] for message in messages]
        return _custom(kind, ids, "message_distance")
    if kind not in MESSAGE_DISTANCES:
        names = ", ".join(map(repr, MESSAGE_DISTANCES))
        raise InputError(f"message_distance must be {names} or a function, not {kind!r}")
    if kind == "hamming" or edit_is_hamming(language):
        return _hamming(messages)
    if kind == "edit":
        return _edit(messages)
    return _edit_over_length(language, np.add if kind == "normalized_edit" else _twice_the_longer)


def edit_is_hamming(language: Tally) -> bool:
    """A shift costs two edits, so it never pays if all messages have one length, at most 2."""
    return language.messages.shape[1] <= 2 and bool((language.messages != END).all())


def _hamming(rows: np.ndarray) -> Distance:
    width = rows.shape[1]

    def compare(these: np.ndarray, those: np.ndarray) -> np.ndarray:
        distances = np.zeros((len(these), len(those)), dtype=np.min_scalar_type(width))
        for this, that in zip(these.T, those.T, strict=True):
            distances += (this[:, None] != that).view(np.uint8)
        return distances

    compact = rows.astype(np.min_scalar_type(rows.max(initial=0)))
    return Distance(compact, compare, np.arange(width + 1))


def _edit(messages: np.ndarray) -> Distance:
    width = messages.shape[1]

    def compare(these: np.ndarray, those: np.ndarray) -> np.ndarray:
        dtype = np.min_scalar_type(width)
        return cdist(these.tolist(), those.tolist(), scorer=Levenshtein.distance, dtype=dtype)

    # RapidFuzz is fastest on text. NumPy's strings drop trailing zeros, which are the ENDs.
    text = np.ascontiguousarray(messages, dtype=np.uint32).view(f"U{width}")[:, 0]
    return Distance(text.astype(object), compare, np.arange(width + 1))


def _edit_over_length(language: Tally, twice_the_length: Callable[..., np.ndarray]) -> Distance:
    """Edit distance ÷ a length of the pair. A code holds the edits and twice that length."""
    edit, lengths = _edit(language.messages), language.lengths
    doubled = np.arange(2 * language.messages.shape[1] + 1)

    def compare(these: np.ndarray, those: np.ndarray) -> np.ndarray:
        edits = edit.compare(edit.items[these], edit.items[those]).astype(np.int64)
        divisors = twice_the_length(lengths[these, None], lengths[those])
        return (edits * len(doubled) + divisors).view(np.uint64)

    levels = 2 * edit.levels[:, None] / doubled.clip(min=1)
    return Distance(np.arange(len(lengths)), compare, levels.ravel())


def _twice_the_longer(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    return 2 * np.maximum(these, those)


def _scaled(meanings: np.ndarray, scales: list[Scale | None]) -> Distance:
    total = np.zeros((len(meanings), len(meanings)))
    for ids, scale in zip(meanings.T, scales, strict=True):
        total += ids[:, None] != ids if scale is None else scale.distances(ids)
    # Rounding error must not split a tie: 0.3 − 0.2 and 0.2 − 0.1 share a rank.
    levels = np.unique(total.round(10, out=total))
    return _looked_up(np.searchsorted(levels, total).astype(np.uint32), levels)


def _custom(function: DistanceFunction, items: list[np.ndarray], name: str) -> Distance:
    if len(items) > MAX_CUSTOM_ITEMS:
        raise InputError(
            f"a function as {name} is limited to {MAX_CUSTOM_ITEMS:,} distinct items, and here "
            f"are {len(items):,}: pass max_rows={MAX_CUSTOM_ITEMS}, or use a built-in distance"
        )
    pairs = combinations_with_replacement(items, 2)
    distances = np.fromiter((function(this, that) for this, that in pairs), dtype=float)
    if not np.isfinite(distances).all():
        raise InputError(f"{name} returned NaN or infinity: it must give every pair a number")
    levels, codes = np.unique(distances, return_inverse=True)
    table = np.empty((len(items), len(items)), dtype=np.uint32)
    upper = ~np.tri(len(items), k=-1, dtype=bool)
    table[upper] = table.T[upper] = codes
    return _looked_up(table, levels)


def _looked_up(table: np.ndarray, levels: np.ndarray) -> Distance:
    return Distance(np.arange(len(table)), lambda these, those: table[these][:, those], levels)
