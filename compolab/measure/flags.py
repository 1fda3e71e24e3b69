"""The command line of `compolab measure`."""

import argparse
from collections.abc import Callable, Sequence
from math import inf
from pathlib import Path
from typing import Any, get_args

from compolab.engine.meanings import Field
from compolab.errors import Parser
from compolab.measure.corpus import NO_EOS, Layout
from compolab.measure.selection import read_conditions
from compolab.metrics import registry
from compolab.metrics.distances import MESSAGE_DISTANCES
from compolab.metrics.summary import load_metrics
from compolab.plugins import is_users, with_distinct_flags

MAX_PERMUTATIONS = 100_000
CHECKS = "empty missing spelling punctuation spaces vectors joined categories pooled rows labels"


def parse(params: Sequence[str]) -> tuple[argparse.Namespace, dict[str, Callable[..., float]]]:
    """The options, and the metrics that `--metric` names, with their own flags filled in."""
    early = Parser(add_help=False)
    _add_metric(early.add_argument)
    plugins = load_metrics(early.parse_known_args(params)[0].metric)
    parser = _parser()
    taken = {*vars(parser.parse_args(["FILE"])), "metrics", "help"}
    plugins = with_distinct_flags(plugins, taken)
    for plugin in plugins:
        add = parser.add_argument_group(f"--metric {plugin.name}").add_argument
        for flag, (_, default, kind) in plugin.flags.items():
            form = (
                {"type": _switch, "nargs": "?", "const": True} if kind is bool else {"type": kind}
            )
            add(f"--{flag}", default=default, help="(default: %(default)s)", **form)
    options = parser.parse_args(params)
    return options, {plugin.name: plugin.bound(vars(options)) for plugin in plugins}


def _parser() -> argparse.ArgumentParser:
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
    add("--lowercase", action="store_true", help="read messages in lower case")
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
        help="there is no header: each line is a message, or a row if --message_column is a number",
    )
    add(
        "--json_path",
        metavar="PATH",
        help="where nested JSON has its records, such as '{chain}/lexicon/{meaning}'",
    )
    add("--batches", action="store_true", help="each JSON record has lists with an item per row")
    add(
        "--accept",
        type=_explained(_checks),
        action="extend",
        default=[],
        metavar="CHECK",
        help="score the file as it is, although this check refuses it",
    )
    add(
        "--meanings",
        choices=get_args(Field),
        help="the field of an EGG interaction that holds the attributes (default: found)",
    )


def _add_metric(add: Callable[..., Any]) -> None:
    add(
        "--metric",
        "--metrics",
        type=_metric_names,
        action="extend",
        default=[],
        metavar="A,B",
        help=f"your own module:name, or any of {', '.join(registry.METRICS)} (default: all ours)",
    )


def _add_scoring(add: Callable[..., Any]) -> None:
    _add_metric(add)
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
    """Have argparse show the text of a `ValueError`."""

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


def _metric_names(text: str) -> list[str]:
    names = filter(None, map(str.strip, text.split(",")))
    return [name if is_users(name) else name.lower() for name in names]


def _checks(text: str) -> list[str]:
    if unknown := set(_names(text)) - set(CHECKS.split()):
        raise ValueError(f"there is no check {min(unknown)!r}: choose from {CHECKS}")
    return _names(text)


def _switch(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"must be true or false, not {text!r}")
    return text.lower() == "true"


def _periods(text: str) -> dict[str, float | None]:
    periods = {}
    for name, given, turn in (item.partition("=") for item in _names(text)):
        periods[name.strip()] = period = float(turn) if given else None
        if period is not None and not 0 < period < inf:
            raise ValueError(f"a full turn of {name!r} must be more than 0")
    return periods
