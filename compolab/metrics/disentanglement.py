"""Whether each part of a message speaks of one attribute alone."""

from collections.abc import Iterable
from math import nan
from statistics import fmean
from typing import Any

import numpy as np

from compolab.metrics.information import entropy
from compolab.metrics.tally import Tally


def posdis(meanings: Any, messages: Any, eos: int | None = None) -> float:
    """Positional disentanglement: the mean information gap of the positions, from 0 to 1.

    >>> posdis([[0, 0], [0, 1], [1, 0], [1, 1]], [[1, 1], [1, 2], [2, 1], [2, 2]])
    1.0
    """
    return posdis_of(Tally.read(meanings, messages, eos))


def bosdis(meanings: Any, messages: Any, eos: int | None = None) -> float:
    """Bag-of-symbols disentanglement: the mean information gap of the symbols' counts, 0 to 1.

    >>> bosdis([[0, 0], [0, 1], [1, 0], [1, 1]], [[5, 7], [8, 5], [7, 6], [6, 8]])
    1.0
    """
    return bosdis_of(Tally.read(meanings, messages, eos))


def posdis_of(language: Tally) -> float:
    return _mean_gap(language, language.words.T)


def bosdis_of(language: Tally) -> float:
    positions = np.ascontiguousarray(language.words.T)
    codes = range(1, len(language.symbols) + 1)
    return _mean_gap(language, ((positions == code).sum(axis=0) for code in codes))


def _mean_gap(language: Tally, parts: Iterable[np.ndarray]) -> float:
    """The mean over non-constant (R,) parts of (best − second best I(part; attribute)) ÷ H."""
    counts, attributes = language.counts, language.concepts.T
    if len(attributes) < 2:
        return nan
    attribute_entropies = [entropy(attribute, counts) for attribute in attributes]
    gaps = []
    for part in parts:
        part_entropy = entropy(part, counts)
        if part_entropy > 0:
            radix = part.max() + 1
            *_, second, first = sorted(
                part_entropy + attribute_entropy - entropy(attribute * radix + part, counts)
                for attribute, attribute_entropy in zip(
                    attributes, attribute_entropies, strict=True
                )
            )
            gaps.append(min((first - second) / part_entropy, 1.0))
    return fmean(gaps) if gaps else nan
