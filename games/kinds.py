"""The kinds of value that a flag can take. Needs no torch."""

import math
from argparse import ArgumentTypeError
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compolab.errors import InputError


@dataclass(frozen=True)
class Kind:
    """Parses a flag's text. `wanted` says what a valid value is, and `metavar` names it."""

    convert: Callable[[str], Any]
    allowed: Callable[[Any], bool]
    wanted: str
    metavar: str

    def __call__(self, text: str) -> Any:
        try:
            if self.allowed(value := self.convert(text)):
                return value
        except ValueError:
            pass
        raise ArgumentTypeError(f"must be {self.wanted}, not {text!r}")


def whole(low: int, high: int = 10**9) -> Kind:
    return Kind(int, lambda x: low <= x <= high, f"a whole number from {low} to {high:,}", "N")


def listed(item: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    return lambda text: [item(part.strip()) for part in text.split(",")]


probability = Kind(float, lambda x: 0 <= x <= 1, "a number from 0 to 1", "P")
share = Kind(float, lambda x: 0 <= x < 1, "a number from 0 to below 1", "SHARE")
positive = Kind(float, lambda x: 0 < x <= 1e9, "a number above 0, up to 1e9", "NUMBER")
weight = Kind(float, lambda x: 0 <= x <= 1e9, "a number from 0 to 1e9", "WEIGHT")
switch = Kind(
    lambda text: {"true": True, "false": False}.get(text.lower()),
    lambda x: x is not None,
    "true or false",
    "false",
)

PLAIN_KINDS: dict[Any, Kind] = {
    int: Kind(int, lambda x: True, "a whole number", "N"),
    float: Kind(float, math.isfinite, "a finite number", "NUMBER"),
    str: Kind(str, lambda x: True, "text", "TEXT"),
    bool: switch,
}


def names(text: str) -> list[str] | None:
    return None if text.lower() == "none" else listed(str)(text)


def cycle(text: str) -> list[int] | None:
    if text.lower() == "none":
        return None
    if text.count(",") != 1:
        raise ArgumentTypeError(f"must be two numbers of updates, as in 1500,500, not {text!r}")
    return listed(whole(1))(text)


def matrix_file(path: str) -> list[list[float]]:
    """The rows of a text file of numbers. A run stores the numbers, not the file's name."""
    from channels.matrix import stochastic_matrix
    from compolab.tables import read_matrix

    try:
        stochastic_matrix(rows := read_matrix(Path(path)))
    except (InputError, OSError) as error:
        raise ArgumentTypeError(str(error)) from None
    return rows
