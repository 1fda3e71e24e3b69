"""What a game tells a sweep about a run, before the run trains."""

from dataclasses import dataclass, field
from typing import Any

from compolab.stacked.grouping import Member

Defaults = dict[str, dict[str, Any]]
"""A game's defaults when its sweep began. The key is the preset that a cell names, or ""."""


@dataclass(frozen=True)
class Plan:
    key: str = ""
    size: int = 1
    """Runs with equal keys can share a stack, at best of this size."""
    member: Member = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    """Every option's value, also where no flag gave it."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """The game's defaults, which the sweep keeps. Those of plugins' flags are not among them."""
    inputs: dict[str, str] = field(default_factory=dict)
    """Digests of the run's data, input files and source files."""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Unlike warnings, they say nothing about the results, and are not stored."""
