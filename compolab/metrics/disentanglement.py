"""Posdis and bosdis (Chaabouni et al. 2020): does each part of a message name one attribute?"""

from collections.abc import Iterable
from functools import partial
from math import nan
from statistics import fmean

import numpy as np

from compolab.metrics.information import entropy
from compolab.metrics.tally import Tally, metric


@metric
def posdis(language: Tally) -> float:
    """Positional disentanglement: the mean information gap of the positions, from 0 to 1.

    >>> posdis([[0, 0], [0, 1], [1, 0], [1, 1]], [[1, 1], [1, 2], [2, 1], [2, 2]])
    1.0
    """
    return _mean_gap(language, language.words.T)


@metric
def bosdis(language: Tally) -> float:
    """Bag-of-symbols disentanglement: the mean information gap of the symbols' counts, 0 to 1.

    >>> bosdis([[0, 0], [0, 1], [1, 0], [1, 1]], [[5, 7], [8, 5], [7, 6], [6, 8]])
    1.0
    """
    positions = np.ascontiguousarray(language.words.T)
    codes = range(1, len(language.symbols) + 1)
    return _mean_gap(language, ((positions == code).sum(axis=0) for code in codes))


def _mean_gap(language: Tally, parts: Iterable[np.ndarray]) -> float:
    """The mean of (I(s; a₁) − I(s; a₂)) ÷ H(s) over the (R,) parts s that vary.

    a₁ and a₂ are the two attributes that share the most information with s.
    """
    h, attributes = partial(entropy, counts=language.counts), language.concepts.T
    h_attributes, gaps = [h(a) for a in attributes], []
    for s in parts if len(attributes) > 1 else ():
        if (h_s := h(s)) > 0:
            h_joint = [h(a * (s.max() + 1) + s) for a in attributes]
            *_, second, first = sorted(h_s + np.subtract(h_attributes, h_joint))
            gaps.append(min((first - second) / h_s, 1.0))
    return fmean(gaps) if gaps else nan
