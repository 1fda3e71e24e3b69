"""`compolab report DIR`."""

import re
from argparse import ArgumentTypeError
from collections.abc import Sequence
from pathlib import Path

from compolab.errors import InputError, Parser
from compolab.experiments.report.study import Options, as_text, read_study
from compolab.experiments.sweep.grid import parse_flags


def main(params: Sequence[str]) -> None:
    args = _parser().parse_args(params)
    out_dir = args.out_dir or args.folder / "report"
    if args.last < 1:
        raise InputError(f"--last must be at least 1, not {args.last}")
    if out_dir.is_file():
        raise InputError(f"--out_dir {out_dir} is a file: give a folder")
    study = read_study(args.folder, args.last, args.where)

    # SciPy and Matplotlib take a second to load, which --help and a mistake needn't wait for.
    from compolab.experiments.report.build import announce, compose, write
    from compolab.experiments.report.view import choose_view

    view = choose_view(
        study,
        args.x,
        args.metrics,
        args.accuracy,
        args.compositionality,
        args.baseline,
        args.best_three,
    )
    document = compose(view)
    write(view, document, out_dir)
    announce(document, out_dir)


def _parser() -> Parser:
    parser = Parser(prog="compolab report", description="Make a sweep's tables, figures and page.")
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a sweep's folder, or one run's")
    add("--out_dir", type=Path, help="where to write (default: DIR/report)")
    add("--x", metavar="OPTION", help="the swept option on the x axis (default: noise or ct)")
    add("--metrics", type=_names, metavar="A,B", help="the metrics that lead the report")
    add(
        "--baseline",
        type=_options,
        metavar="OPTION=VALUE,...",
        help="what cells are compared with (default: the least noise and ct, else the first cell)",
    )
    add("--where", type=_options, metavar="OPTION=VALUE,...", help="report only these cells")
    add("--accuracy", metavar="METRIC", help="default: acc; acc_attr for the reconstruction game")
    add("--compositionality", metavar="METRIC", help="default: topsim")
    add("--last", type=int, default=1, metavar="N", help="average each run's last N validations")
    add(
        "--best_three",
        action="store_true",
        help="also show the mean of the three most accurate seeds, as the pressure paper does",
    )
    return parser


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _options(text: str) -> Options:
    # A comma starts a new pair only before a name and =, so a value may itself be a list.
    pairs = [pair.partition("=") for pair in re.split(r",(?=\s*[\w-]+\s*=)", text)]
    if not all(sign for _, sign, _ in pairs):
        raise ArgumentTypeError(f"expected OPTION=VALUE, such as noise=0, not {text!r}")
    grid = parse_flags([f"--{name.strip()}={value.strip()}" for name, _, value in pairs])
    return {name: as_text(values[-1]) for name, values in grid.items()}
