"""The flags of `compolab explain`. Those that say how to read a file are `compolab measure`'s."""

from collections.abc import Sequence
from pathlib import Path

from compolab.errors import InputError
from compolab.measure.options import Options, file_parser


def parse(params: Sequence[str]) -> Options:
    parser = file_parser("compolab explain", "Find the words for each value of an attribute.")
    parser.add_argument("--page", type=Path, metavar="FILE.html", help="also write a web page")
    parser.add_argument("--game", metavar="MODULE", help="for a run of your own game")
    parser.add_argument("--json", action="store_true", help="print JSON on a terminal too")
    options = parser.parse_args(params, Options())
    if options.page and options.page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--page must name an .html file, not {options.page}")
    if options.page and options.group_by:
        raise InputError("a page shows one language: pick it with --where, in place of --group_by")
    return options
