"""The flags of `compolab measure`. `compolab explain` shares those that say how to read a file."""

from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from functools import partial
from math import inf, nan
from pathlib import Path
from typing import Any, get_args

from compolab.engine.meanings import Field
from compolab.errors import InputError, Parser
from compolab.language import MESSAGE
from compolab.measure.selection import read_conditions
from compolab.metrics.distances import MESSAGE_DISTANCES
from compolab.metrics.registry import METRICS
from compolab.metrics.summary import load_metrics
from compolab.plugins import is_users, with_distinct_flags

NO_EOS = "none"
CHECKS = "empty missing spelling punctuation spaces vectors joined categories pooled rows labels"


class Options(Namespace):
    """The value of each flag, under its name."""

    def refuse(self, check: str, problem: str) -> None:
        """Stop at a reading that may be wrong, unless `--accept` names this check."""
        if check not in self.accept:
            raise InputError(f"{problem}; if it is right as it is, add --accept {check}")


def file_parser(command: str, description: str, parents: Sequence[Parser] = ()) -> Parser:
    """The parser of a command that reads languages from a file."""
    usage = "%(prog)s FILE [options]"
    parser = Parser(prog=command, usage=usage, description=description, parents=parents)
    kinds = "a run's folder; a table, JSON or npz file; or an interaction saved by EGG"
    parser.add_argument("file", type=Path, metavar="FILE", help=kinds)
    add = parser.add_argument_group("how to read the file").add_argument
    names = partial(add, type=_names, metavar="A,B")
    repeatable = partial(add, action="extend", default=[])
    names("--attributes", help="the attribute columns")
    names("--group_by", default=[], help="one language for each combination of these columns")
    repeatable(
        "--where",
        type=read_conditions,
        metavar="TEST",
        help="keep the rows that pass, as in phase=say or 'round>=2'",
    )
    add("--attribute_separator", metavar="X", help="joins attributes in a cell, as _ in red_cube")
    add(
        "--message_column",
        type=str.lower,
        default=MESSAGE,
        metavar="NAME",
        help="the column, key or array of the messages (default: message)",
    )
    add("--separator", metavar="X", help="stands between symbols; '' makes each letter a symbol")
    add("--eos", metavar="SYMBOL", help=f"cut messages before this symbol, or {NO_EOS}")
    add("--lowercase", action="store_true", help="read messages in lower case")
    add("--no_header", action="store_true", help="the text file has no header")
    add("--json_path", metavar="PATH", help="where the records are, as in '{chain}/lexicon/{item}'")
    add("--batches", action="store_true", help="each JSON record has lists with an item per row")
    add("--meanings", choices=get_args(Field), help="where an EGG interaction has its meanings")
    repeatable("--accept", type=_checks, metavar="CHECK", help="skip a check that refused the file")
    return parser


def parse(params: Sequence[str]) -> tuple[Options, dict[str, Callable[..., float]]]:
    """The options, and the metrics that `--metric` names, with their own flags filled in."""
    early = Parser(add_help=False)  # The metrics add flags, so they are read first.
    ours = f"module:name, or any of {', '.join(METRICS)}"
    early.add_argument("--metric", "--metrics", action="append", default=[], help=ours)
    parser = file_parser("compolab measure", "Score the languages in a file.", [early])
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print JSON in place of the table")
    add("--csv", action="store_true", help="print CSV, with a row per language")
    add = parser.add_argument_group("how to score it").add_argument
    add(
        "--embeddings",
        metavar="NAME",
        help="meanings as vectors: an npy file, array or sender_input",
    )
    add("--numeric", type=_names, default=[], metavar="A,B", help="attributes that are quantities")
    add(
        "--circular",
        type=_turns,
        default={},
        metavar="A,B=TURN",
        help="attributes that are angles (default turn: 360)",
    )
    in_topsim = "used by topsim (default: %(default)s)"
    add("--correlation", choices=("spearman", "pearson"), default="spearman", help=in_topsim)
    add("--message_distance", choices=MESSAGE_DISTANCES, default="edit", help=in_topsim)
    add(
        "--segment_threshold",
        type=_number,
        default=0.0,
        metavar="BITS",
        help="the rise in branching entropy that ends a segment (default: 0)",
    )
    count = partial(_number, kind=int, most=100_000)
    add("--permutations", type=count, metavar="N", help="for chance levels (default: 19 or 199)")
    add("--seed", type=partial(_number, kind=int), default=0, help="seed of the permutations")

    names = map(str.strip, ",".join(early.parse_known_args(params)[0].metric).split(","))
    plugins = load_metrics(name if is_users(name) else name.lower() for name in names if name)
    plugins = with_distinct_flags(plugins, {*vars(parser.parse_args(["FILE"])), "metrics", "help"})
    for plugin in plugins:
        for name, (_, default, kind) in plugin.flags.items():
            how: Any = {"type": _switch, "nargs": "?", "const": True} if kind is bool else {}
            help = f"for {plugin.name} (default: %(default)s)"
            add(f"--{name}", default=default, help=help, **(how or {"type": kind}))
    options = parser.parse_args(params, Options())
    return options, {plugin.name: plugin.bound(vars(options)) for plugin in plugins}


def _names(text: str) -> list[str]:
    return list(dict.fromkeys(filter(None, (name.strip().lower() for name in text.split(",")))))


def _checks(text: str) -> list[str]:
    if unknown := set(_names(text)) - set(CHECKS.split()):
        raise ArgumentTypeError(f"there is no check {min(unknown)!r}: choose from {CHECKS}")
    return _names(text)


def _turns(text: str) -> dict[str, float | None]:
    items = (item.partition("=") for item in _names(text))
    turns = {name.strip(): _number(turn) if given else None for name, given, turn in items}
    if {0, inf} & {*turns.values()}:
        raise ArgumentTypeError("a full turn must be more than 0, and finite")
    return turns


def _number(text: str, kind: type[float] = float, most: float = inf) -> float:
    try:
        number = kind(text)
    except ValueError:
        number = nan
    if not 0 <= number <= most:
        limits = "0 or more" if most == inf else f"from 0 to {most:,}"
        raise ArgumentTypeError(f"must be a{' whole' * (kind is int)} number, {limits}")
    return number


def _switch(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ArgumentTypeError(f"must be true or false, not {text!r}")
    return text.lower() == "true"
