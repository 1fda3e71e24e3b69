"""Turning a dataclass into a command line, and the kinds of value that a flag can take."""

import re
from argparse import SUPPRESS, ArgumentTypeError
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, fields
from pathlib import Path
from typing import Any

from channels.matrix import stochastic_matrix
from compolab.errors import InputError, Parser
from compolab.tables import read_text

Presets = Mapping[str, Mapping[str, Any]]


def flag(default: Any, kind: Callable[[str], Any] | Sequence[str] | None, help: str) -> Any:
    """A field that is a flag. `kind` parses its value or lists its choices. None is a switch."""
    return field(default=default, metadata={"kind": kind, "help": help})


def parse_flags(
    options: type, presets: Presets, prog: str, params: Sequence[str]
) -> dict[str, Any]:
    """The flags that `params` gives, and no others."""
    parser = Parser(prog=prog, description=options.__doc__, argument_default=SUPPRESS)
    for option in fields(options):
        kind, help = option.metadata["kind"], option.metadata["help"]
        values = {name: preset.get(option.name, option.default) for name, preset in presets.items()}
        if len(set(map(str, values.values()))) > 1:
            shown = (f"{name}: {_spelled(value)}" for name, value in values.items())
            help += f" ({', '.join(shown)})"
        elif kind is not None and values["quick"] is not None:
            help += f" ({values['quick']})"
        how: dict[str, Any] = (
            {"action": "store_true"}
            if kind is None
            else {"type": kind, "metavar": "X"}
            if callable(kind)
            else {"choices": kind}
        )
        parser.add_argument(f"--{option.name}", help=help, **how)
    return vars(parser.parse_args(params))


def _spelled(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value).lower()


def _number(convert: type, allowed: Callable[[Any], bool], wanted: str) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            if allowed(value := convert(text)):
                return value
        except ValueError:
            pass
        raise ArgumentTypeError(f"must be {wanted}, not {text!r}")

    return parse


def whole(low: int, high: int = 10**9) -> Callable[[str], int]:
    return _number(int, lambda x: low <= x <= high, f"a whole number from {low} to {high:,}")


probability = _number(float, lambda x: 0 <= x <= 1, "a number from 0 to 1")
share = _number(float, lambda x: 0 <= x < 1, "a number from 0 to below 1")
positive = _number(float, lambda x: 0 < x <= 1e9, "a number above 0, up to 1e9")
weight = _number(float, lambda x: 0 <= x <= 1e9, "a number from 0 to 1e9")


def listed(kind: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    return lambda text: [kind(item.strip()) for item in text.split(",")]


def cycle(text: str) -> list[int] | None:
    if text.lower() == "none":
        return None
    if text.count(",") != 1:
        raise ArgumentTypeError(f"must be two numbers of updates, as in 1500,500, not {text!r}")
    return listed(whole(1))(text)


def matrix_file(path: str) -> list[list[float]]:
    """The rows of a text file of numbers. They, not its name, go into the run's options."""
    try:
        rows = []
        for number, line in enumerate(read_text(Path(path)).split("\n"), start=1):
            # Between semicolons or tabs, a comma can only be a decimal sign.
            line = line.replace(",", ".") if re.search("[;\t]", line.strip()) else line
            try:
                rows.append([float(cell) for cell in re.findall(r'[^\s,;"]+', line)])
            except ValueError:
                raise InputError(f"{path}, line {number}: expected only numbers") from None
        rows = [row for row in rows if row]
        stochastic_matrix(rows)
    except (InputError, OSError) as error:
        raise ArgumentTypeError(str(error)) from None
    return rows
