"""Measures of a language, as pure functions of its meanings and messages.

Meanings are (N, A) attribute values. Messages are (N,) or (N, L) symbol ids, ragged lists, or
(N, L, V) one-hot or relaxed symbols. With `eos`, a message ends before the first such symbol.
A metric that is undefined for a language is NaN.
"""

from compolab.metrics.chance import ChanceLevel, chance_level
from compolab.metrics.concepts import (
    concept_best_matching,
    conflict_count,
    context_independence,
    tree_reconstruction_error,
)
from compolab.metrics.disentanglement import bosdis, posdis
from compolab.metrics.information import (
    adjusted_mutual_information,
    message_entropy,
    mutual_information,
)
from compolab.metrics.topographic import topsim

__all__ = [
    "ChanceLevel",
    "adjusted_mutual_information",
    "bosdis",
    "chance_level",
    "concept_best_matching",
    "conflict_count",
    "context_independence",
    "message_entropy",
    "mutual_information",
    "posdis",
    "topsim",
    "tree_reconstruction_error",
]
