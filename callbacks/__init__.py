"""Callbacks for any EGG trainer."""

from callbacks.compositionality import CompositionalityLogger
from callbacks.json_log import JsonLog
from callbacks.progress import ProgressDisplay

__all__ = ["CompositionalityLogger", "JsonLog", "ProgressDisplay"]
