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
from compolab.metrics.embeddings import embedding_topsim
from compolab.metrics.information import (
    adjusted_mutual_information,
    message_entropy,
    mutual_information,
)
from compolab.metrics.length import length_entropy, mean_length, relative_length
from compolab.metrics.probe import probe_accuracies
from compolab.metrics.segmentation import segment, segment_topsim
from compolab.metrics.topographic import topsim
from compolab.metrics.variation import entanglement, homonymy, synonymy, word_order_freedom

__all__ = [
    "ChanceLevel",
    "adjusted_mutual_information",
    "bosdis",
    "chance_level",
    "concept_best_matching",
    "conflict_count",
    "context_independence",
    "embedding_topsim",
    "entanglement",
    "homonymy",
    "length_entropy",
    "mean_length",
    "message_entropy",
    "mutual_information",
    "posdis",
    "probe_accuracies",
    "relative_length",
    "segment",
    "segment_topsim",
    "synonymy",
    "topsim",
    "tree_reconstruction_error",
    "word_order_freedom",
]
