"""The flags of `compolab measure`."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from math import inf
from pathlib import Path
from typing import Any, get_args

from compolab.engine.meanings import Field
from compolab.errors import InputError, Parser
from compolab.language import MESSAGE
from compolab.measure.selection import Condition, read_conditions
from compolab.metrics.distances import MESSAGE_DISTANCES
from compolab.metrics.registry import METRICS
from compolab.metrics.summary import load_metrics
from compolab.plugins import is_users, with_distinct_flags

# ruff: noqa: RUF009 (`flag` makes a dataclass field)

MAX_PERMUTATIONS = 100_000
NO_EOS = "none"
CHECKS = "empty missing spelling punctuation spaces vectors joined categories pooled rows labels"
READING = (
    "attributes attribute_separator message_column separator eos lowercase where group_by"
    " no_header json_path batches meanings accept"
)
"""The flags that say how to read a file. `compolab explain` has them too."""


def _names(text: str) -> list[str]:
    return list(dict.fromkeys(filter(None, (name.strip().lower() for name in text.split(",")))))


def _metric_names(text: str) -> list[str]:
    names = filter(None, map(str.strip, text.split(",")))
    return [name if is_users(name) else name.lower() for name in names]


def _checks(text: str) -> list[str]:
    if unknown := set(_names(text)) - set(CHECKS.split()):
        raise ValueError(f"there is no check {min(unknown)!r}: choose from {CHECKS}")
    return _names(text)


def _periods(text: str) -> dict[str, float | None]:
    periods = {}
    for name, given, turn in (item.partition("=") for item in _names(text)):
        periods[name.strip()] = period = float(turn) if given else None
        if period is not None and not 0 < period < inf:
            raise ValueError(f"a full turn of {name!r} must be more than 0")
    return periods


def _up_to(kind: type[float], most: float) -> Callable[[str], float]:
    def read(text: str) -> float:
        if not 0 <= (number := kind(text)) <= most:
            raise ValueError("must be 0 or more" if most == inf else f"must be from 0 to {most:,}")
        return number

    return read


def _switch(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError(f"must be true or false, not {text!r}")
    return text.lower() == "true"


def _explained(read: Callable[[str], Any]) -> Callable[[str], Any]:
    """Have argparse show the text of a `ValueError`."""

    def explained(text: str) -> Any:
        try:
            return read(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return explained


def flag(default: Any, help: str, metavar: str = "", read: Any = str, **how: Any) -> Any:
    """A field of `Options` that is a flag. With the default False, it takes no value."""
    if default is False:
        how["action"] = "store_true"
    else:
        how |= {"type": _explained(read), "metavar": metavar or None}
    help += f" (default: {default})" if isinstance(default, str | float) else ""
    return field(default_factory=lambda: default, metadata={"help": help, **how})


@dataclass(frozen=True)
class Options:
    """Score the languages in a file."""

    file: Path
    json: bool = flag(False, "print JSON in place of the table")
    csv: bool = flag(False, "print CSV, with a row per language")

    attributes: Sequence[str] | None = flag(None, "the attribute columns", "A,B", _names)
    attribute_separator: str | None = flag(None, "joins attributes in a cell: _ in red_cube", "X")
    message_column: str = flag(MESSAGE, "the messages' column, key or array", "NAME", str.lower)
    separator: str | None = flag(None, "stands between symbols; '' makes each letter one", "X")
    eos: str | None = flag(None, f"cut messages at this symbol, or {NO_EOS}", "SYMBOL")
    lowercase: bool = flag(False, "read messages in lower case")
    where: Sequence[Condition] = flag(
        (), "keep rows such as phase=say, 'round>=2'", "TEST", read_conditions, action="extend"
    )
    group_by: Sequence[str] = flag((), "score a language per value of these", "A,B", _names)
    no_header: bool = flag(False, "each line is a message, or a row with --message_column N")
    json_path: str | None = flag(None, "where records are, as in '{chain}/lexicon/{item}'", "PATH")
    batches: bool = flag(False, "each JSON record has lists with an item per row")
    meanings: Field | None = flag(None, "in EGG's interactions", choices=get_args(Field))
    accept: Sequence[str] = flag(
        (), "score the file although this check refuses it", "CHECK", _checks, action="extend"
    )

    metric: Sequence[str] = flag(
        (), f"module:name, or any of {', '.join(METRICS)}", "A,B", _metric_names, action="extend"
    )
    embeddings: str | None = flag(
        None, "continuous meanings: an npy file, an npz's array, or EGG's sender_input", "NAME"
    )
    numeric: Sequence[str] = flag((), "topsim uses their difference ÷ their range", "A,B", _names)
    circular: Mapping[str, float | None] = flag(
        {}, "topsim uses their angle ÷ half a turn (default turn: 360)", "A,B=TURN", _periods
    )
    correlation: str = flag("spearman", "for topsim", choices=("spearman", "pearson"))
    message_distance: str = flag("edit", "for topsim", choices=MESSAGE_DISTANCES)
    segment_threshold: float = flag(
        0.0, "the rise in branching entropy that ends a segment", "BITS", _up_to(float, inf)
    )
    permutations: int | None = flag(
        None, "for chance levels (default: 199, or 19 if slow)", "N", _up_to(int, MAX_PERMUTATIONS)
    )
    seed: int = flag(0, "for the permutations (default: 0)", "N", _up_to(int, inf))

    def refuse(self, check: str, problem: str) -> None:
        """Stop at a reading that may be wrong, unless `--accept` names this check."""
        if check not in self.accept:
            raise InputError(f"{problem}; if it is right as it is, add --accept {check}")


def parse(params: Sequence[str]) -> tuple[Options, dict[str, Callable[..., float]]]:
    """The options, and the metrics that `--metric` names, with their own flags filled in."""
    declared = {each.name: each.metadata for each in fields(Options)}
    early = Parser(add_help=False)
    early.add_argument("--metric", "--metrics", default=[], **declared["metric"])
    names = early.parse_known_args(params)[0].metric
    plugins = with_distinct_flags(load_metrics(names), {*declared, "metrics", "help"})

    parser = Parser(
        prog="compolab measure",
        usage="compolab measure FILE [options]",
        description=Options.__doc__,
        argument_default=argparse.SUPPRESS,
        parents=[early],
    )
    kinds = "a run's folder; a table, JSON or npz file; or an interaction saved by EGG"
    parser.add_argument("file", type=Path, metavar="FILE", help=kinds)
    formats = parser.add_mutually_exclusive_group()
    for name in (name for name in declared if name not in ("file", "metric")):
        (formats if name in ("json", "csv") else parser).add_argument(f"--{name}", **declared[name])
    for plugin in plugins:
        for name, (_, default, kind) in plugin.flags.items():
            how: Any = {"type": _explained(_switch), "nargs": "?", "const": True}
            help = f"for {plugin.name} (default: {default})".replace("%", "%%")
            parser.add_argument(f"--{name}", help=help, **(how if kind is bool else {"type": kind}))
    given = vars(parser.parse_args(params))
    options = Options(**{name: given[name] for name in declared if name in given})
    return options, {plugin.name: plugin.bound(given) for plugin in plugins}
