"""The flags of `compolab explain`. Those that say how to read a file are `compolab measure`'s."""

import argparse
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

from compolab.errors import InputError, Parser
from compolab.measure.options import READING, Options


class Request(NamedTuple):
    options: Options
    game: object
    page: Path | None


def parse(params: Sequence[str]) -> Request:
    parser = Parser(
        prog="compolab explain",
        usage="compolab explain RUN_OR_FILE [options]",
        description="Find the pieces of messages that stand for each value of an attribute.",
        argument_default=argparse.SUPPRESS,
    )
    kinds = "a run's folder, or any file that `compolab measure` reads"
    parser.add_argument("file", type=Path, metavar="RUN_OR_FILE", help=kinds)
    parser.add_argument("--page", type=Path, metavar="FILE.html", help="also write a web page")
    parser.add_argument("--game", metavar="MODULE", help="for a run of your own game")
    parser.add_argument("--json", action="store_true", help="print JSON on a terminal too")
    reading = parser.add_argument_group("how to read a file")
    for field in fields(Options):
        if field.name in READING.split():
            reading.add_argument(f"--{field.name}", **field.metadata)
    given = vars(parser.parse_args(params))
    game, page = given.pop("game", None), given.pop("page", None)
    if page and page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--page must name an .html file, not {page}")
    if page and given.get("group_by"):
        raise InputError("a page shows one language: pick it with --where, in place of --group_by")
    return Request(Options(**given), game, page)
