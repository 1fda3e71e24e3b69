"""Distances in bulk. Each is a small integer code, so that pairs can be counted, not stored."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from compolab.errors import InputError
from compolab.metrics.language import END, Language

DistanceFunction = Callable[[np.ndarray, np.ndarray], float]
MAX_CUSTOM_ITEMS = 5_000


@dataclass(frozen=True, eq=False)
class Distance:
    items: np.ndarray
    """The things to compare, along the first axis."""
    compare: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """From P and Q items to (P, Q) unsigned indices into `levels`."""
    levels: np.ndarray
    """Every distance that can occur."""

    def take(self, index: np.ndarray) -> Self:
        # Column-major, because Hamming distance reads a position of all items at a time.
        return replace(self, items=np.asfortranarray(self.items[index]))


def between_meanings(language: Language, kind: str | DistanceFunction) -> Distance:
    """A distance over the language's M distinct meanings."""
    if callable(kind):
        return _custom(kind, list(language.values[language.meanings]), "meaning_distance")
    if kind == "hamming":
        return _hamming(language.meanings)
    raise InputError(f"meaning_distance must be 'hamming' or a function, not {kind!r}")


def between_messages(language: Language, kind: str | DistanceFunction) -> Distance:
    """A distance over the language's S distinct messages."""
    messages = language.messages
    if callable(kind):
        ids = [language.symbols[message[message != END] - 1] for message in messages]
        return _custom(kind, ids, "message_distance")
    if kind == "hamming" or (kind in ("edit", "normalized_edit") and edit_is_hamming(language)):
        return _hamming(messages)
    if kind == "edit":
        return _edit(messages)
    if kind == "normalized_edit":
        return _normalized_edit(messages)
    raise InputError(
        f"message_distance must be 'edit', 'normalized_edit', 'hamming' or a function, not {kind!r}"
    )


def edit_is_hamming(language: Language) -> bool:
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


def _normalized_edit(messages: np.ndarray) -> Distance:
    """Edit distance ÷ the pair's mean length. A code holds the edits and the summed length."""
    edit = _edit(messages)
    lengths = (messages != END).sum(axis=1)
    summed = np.arange(2 * messages.shape[1] + 1)

    def compare(these: np.ndarray, those: np.ndarray) -> np.ndarray:
        edits = edit.compare(edit.items[these], edit.items[those]).astype(np.int64)
        return (edits * len(summed) + lengths[these, None] + lengths[those]).view(np.uint64)

    levels = 2 * edit.levels[:, None] / summed.clip(min=1)
    return Distance(np.arange(len(messages)), compare, levels.ravel())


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
    return Distance(np.arange(len(items)), lambda these, those: table[these][:, those], levels)
