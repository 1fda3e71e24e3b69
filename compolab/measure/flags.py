"""The command line of `compolab measure`."""

import argparse
from collections.abc import Callable
from math import inf
from pathlib import Path
from typing import Any, get_args

from compolab.engine.meanings import Field
from compolab.errors import Parser
from compolab.measure.corpus import NO_EOS, Layout
from compolab.measure.selection import read_conditions
from compolab.metrics import registry
from compolab.metrics.distances import MESSAGE_DISTANCES

MAX_PERMUTATIONS = 100_000


def parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="compolab measure",
        usage="compolab measure FILE [options]",
        description="Score the languages in a file.",
    )
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="a run's folder; a .csv, .tsv, .txt, .json, .jsonl or .npz file; or an interaction"
        " saved by EGG",
    )
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON in place of the table")
    formats.add_argument("--csv", action="store_true", help="print CSV, with a row per language")
    _add_reading(parser.add_argument_group("reading").add_argument)
    _add_scoring(parser.add_argument_group("scoring").add_argument)
    return parser


def _add_reading(add: Callable[..., Any]) -> None:
    add(
        "--attributes",
        type=_names,
        metavar="A,B",
        help="the attribute columns (default: all that have no other use)",
    )
    add(
        "--attribute_separator",
        metavar="TEXT",
        help="what joins several attributes in one cell, as _ does in red_cube",
    )
    add(
        "--message_column",
        type=lambda text: text.strip().lower(),
        default=Layout.message_column,
        metavar="NAME",
        help="the column, key or array of the messages (default: %(default)s)",
    )
    add(
        "--separator",
        metavar="TEXT",
        help="what stands between symbols, or '' for a symbol per character"
        " (default: spaces, commas and semicolons)",
    )
    add(
        "--eos",
        metavar="SYMBOL",
        help=f"cut messages at this symbol, or {NO_EOS} (default: a run's or interaction's own)",
    )
    add(
        "--where",
        type=_explained(read_conditions),
        action="extend",
        default=[],
        metavar="TEST",
        help="keep the rows that pass, such as phase=say, chain=1,2, 'word!=' or 'round>=2'",
    )
    add(
        "--group_by",
        type=_names,
        default=[],
        metavar="A,B",
        help="score one language for each combination of these columns",
    )
    add(
        "--no_header",
        action="store_true",
        help="each line of a text file is one message, or a row if --message_column is a"
        " position from 0",
    )
    add(
        "--json_path",
        metavar="PATH",
        help="where nested JSON has its records, such as '{chain}/lexicon/{meaning}'",
    )
    add(
        "--meanings",
        choices=get_args(Field),
        help="the field of an EGG interaction that holds the attributes (default: found)",
    )


def _add_scoring(add: Callable[..., Any]) -> None:
    add(
        "--metrics",
        type=_explained(_metrics),
        metavar="A,B",
        help=f"from {', '.join(registry.METRICS)} (default: all)",
    )
    add(
        "--numeric",
        type=_names,
        default=[],
        metavar="A,B",
        help="attributes whose distance, for topsim, is their difference ÷ their range",
    )
    add(
        "--circular",
        type=_explained(_periods),
        default={},
        metavar="A,B=TURN",
        help="attributes whose distance is the angle between ÷ half a turn (default turn: 360)",
    )
    add(
        "--correlation",
        choices=("spearman", "pearson"),
        default="spearman",
        help="of topsim (default: %(default)s)",
    )
    add(
        "--message_distance",
        choices=MESSAGE_DISTANCES,
        default="edit",
        help="of topsim (default: %(default)s)",
    )
    add(
        "--segment_threshold",
        type=_explained(_up_to(float, inf)),
        default=0.0,
        metavar="BITS",
        help="the rise in branching entropy that ends a segment (default: %(default)s)",
    )
    add(
        "--permutations",
        type=_explained(_up_to(int, MAX_PERMUTATIONS)),
        metavar="N",
        help="for the chance levels; 0 skips them (default: 199, or 19 for a large language)",
    )
    add(
        "--seed",
        type=_explained(_up_to(int, inf)),
        default=0,
        help="of the permutations (default: %(default)s)",
    )


def _explained(read: Callable[[str], Any]) -> Callable[[str], Any]:
    """argparse shows the cause of no other error than its own."""

    def explained(text: str) -> Any:
        try:
            return read(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return explained


def _up_to(kind: type[float], most: float) -> Callable[[str], float]:
    def read(text: str) -> float:
        if not 0 <= (number := kind(text)) <= most:
            raise ValueError("must be 0 or more" if most == inf else f"must be from 0 to {most:,}")
        return number

    return read


def _names(text: str) -> list[str]:
    return list(dict.fromkeys(filter(None, (name.strip().lower() for name in text.split(",")))))


def _metrics(text: str) -> list[str]:
    return [name for name in _names(text) if registry.by_name(name)]


def _periods(text: str) -> dict[str, float | None]:
    periods = {}
    for name, given, turn in (item.partition("=") for item in _names(text)):
        periods[name.strip()] = period = float(turn) if given else None
        if period is not None and not 0 < period < inf:
            raise ValueError(f"a full turn of {name!r} must be more than 0")
    return periods
