"""Cutting messages into words where the next symbol gets harder to predict (Ueda et al. 2023)."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from compolab.errors import InputError
from compolab.metrics.counting import renumber
from compolab.metrics.tally import END, Tally
from compolab.metrics.topographic import topsims

# Rounding must not turn two equal entropies into a rise.
_TOLERANCE = 1e-9


def segment(
    messages: Any, eos: int | None = None, *, threshold: float = 0.0
) -> list[list[tuple[int, ...]]]:
    """Each message as its segments. One ends where branching entropy rises by over `threshold`.

    >>> segment([[1, 2, 5, 6], [1, 2, 7, 8], [3, 4, 5, 6], [3, 4, 7, 8]])[0]
    [(1, 2), (5, 6)]
    """
    language = Tally.of_messages(messages, eos)
    ids = [END, *language.symbols.tolist()]
    distinct = [
        [tuple(ids[code] for code in part) for part in parts]
        for parts in _segments(language, threshold)
    ]
    return [list(distinct[index]) for index in language.message_index]


def segment_topsim(
    meanings: Any, messages: Any, eos: int | None = None, *, threshold: float = 0.0, **options: Any
) -> float:
    """Topsim with each segment as one symbol. `options` are its distances and its correlation.

    >>> grid = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> segment_topsim(grid, [[1, 2, 5], [1, 2, 6], [3, 4, 5], [3, 4, 6]])
    1.0
    """
    language = Tally.read(meanings, messages, eos)
    return segment_topsims(language, language.permutations(), threshold, **options)[0]


def segment_topsims(
    language: Tally, permutations: Iterator[np.ndarray], threshold: float = 0.0, **options: Any
) -> list[float]:
    segments = _segments(language, threshold)
    codes: dict[tuple[int, ...], int] = {}
    messages = np.full((len(segments), max(map(len, segments), default=0)), END)
    for message, parts in zip(messages, segments, strict=True):
        message[: len(parts)] = [codes.setdefault(part, len(codes) + 1) for part in parts]
    segmented = replace(language, messages=messages, symbols=np.arange(len(codes)))
    return topsims(segmented, permutations, **options)


def _segments(language: Tally, threshold: float) -> list[list[tuple[int, ...]]]:
    """The segments of each of the S distinct messages, as tuples of codes."""
    if not isinstance(threshold, Real) or not threshold >= 0:
        raise InputError(f"threshold must be a number of bits, 0 or more, not {threshold!r}")
    weights = np.bincount(language.message_index, language.counts)
    boundaries = _largest_rises(language.messages, weights) > threshold + _TOLERANCE
    segments = []
    for message, length, after in zip(
        language.messages.tolist(), language.lengths.tolist(), boundaries, strict=True
    ):
        cuts = sorted({0, *(after.nonzero()[0] + 1).tolist(), length})
        segments.append([tuple(message[start:end]) for start, end in pairwise(cuts)])
    return segments


def _largest_rises(messages: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(S, L): the largest h(context) − h(context without its last symbol) at each position."""
    rises = np.zeros(messages.shape)
    # A context is a run of symbols in a message. All those of one width grow together.
    row, last = (messages != END).nonzero()
    context = messages[row, last]
    following = np.pad(messages, ((0, 0), (0, 1)), constant_values=END)[:, 1:]
    radix = int(messages.max(initial=END)) + 1
    shorter = np.full(len(row), np.inf)
    # Once every context that goes on has entropy 0, all longer ones have too.
    while shorter.any():
        goes_on = following[row, last] != END
        longer = renumber(context * radix + following[row, last])[1]
        seen = np.bincount(context, weights[row])[context]
        surprise = np.log2(seen / np.bincount(longer, weights[row])[longer])
        entropy = np.bincount(context, weights[row] * surprise * goes_on)[context] / seen
        rises[row, last] = np.maximum(rises[row, last], entropy - shorter)
        row, last = row[goes_on], last[goes_on] + 1
        context, shorter = longer[goes_on], entropy[goes_on]
    return rises
