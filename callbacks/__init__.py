"""Callbacks for any EGG trainer."""

from callbacks.compositionality import CompositionalityLogger
from callbacks.iterated import IteratedLearning
from callbacks.json_log import JsonLog
from callbacks.progress import ProgressDisplay
from callbacks.resets import ReceiverReset

__all__ = [
    "CompositionalityLogger",
    "IteratedLearning",
    "JsonLog",
    "ProgressDisplay",
    "ReceiverReset",
]
