"""Options' values as text, the way that a report shows and compares them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from compolab.files.records import digest

Settings = dict[str, str]

DEFAULT = "default"
NOT_USED = "n/a"
"""The value of an option that a run doesn't have, such as a parameter of another channel."""


def as_text(value: Any) -> str:
    """One spelling per value, so that 0 and 0.0 are the same level."""
    if value is None:
        return DEFAULT
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        if any(isinstance(row, list) for row in value):
            return f"matrix {digest(repr(value).encode())[:6]}"
        return ",".join(map(as_text, value))
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def as_settings(options: Mapping[str, Any] | None) -> Settings:
    return {name: as_text(value) for name, value in (options or {}).items()}


def is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text)) and "_" not in text
    except ValueError:
        return False


def describe(options: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {value}" for name, value in options.items() if value != NOT_USED)


def distinct(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))
