"""A piece of a message, and a word: a piece that stands for an attribute's value."""

from typing import NamedTuple

import numpy as np


class Piece(NamedTuple):
    """A run of symbols that starts at `position`, or anywhere if that is None."""

    symbols: tuple[int, ...]
    position: int | None

    def cells(self, messages: np.ndarray) -> np.ndarray:
        """Where it stands in (N, L) messages, as (N, L) booleans.

        >>> Piece((1, 2), None).cells(np.array([[1, 2, 1], [0, 1, 2], [2, 1, 1]])).astype(int)
        array([[1, 1, 0],
               [0, 1, 1],
               [0, 0, 0]])
        """
        n_starts = max(messages.shape[1] - len(self.symbols) + 1, 0)
        starts = np.ones((len(messages), n_starts), dtype=bool, order="F")
        if self.position is not None:
            starts &= np.arange(n_starts) == self.position
        for offset, symbol in enumerate(self.symbols):
            starts &= messages[:, offset : offset + n_starts] == symbol
        cells = np.zeros_like(messages, dtype=bool)
        for offset in range(len(self.symbols)):
            cells[:, offset : offset + n_starts] |= starts
        return cells

    def is_part_of(self, other: "Piece") -> bool:
        size = len(self.symbols)
        return any(
            other.symbols[offset : offset + size] == self.symbols
            and (other.position is None or self.position in (None, other.position + offset))
            for offset in range(len(other.symbols))
        )


class Word(NamedTuple):
    attribute: int
    value: int
    piece: Piece


def compact(messages: np.ndarray) -> np.ndarray:
    """A copy in small integers, column by column, which `Piece.cells` searches far faster."""
    return messages.astype(np.min_scalar_type(-int(messages.max(initial=0)) - 2), order="F")
