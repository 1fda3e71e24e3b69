"""`compolab report DIR`."""

import re
from argparse import ArgumentTypeError
from collections.abc import Sequence
from pathlib import Path

from compolab.errors import Parser
from compolab.experiments.sweep.grid import Values, parse_flags


def main(params: Sequence[str]) -> None:
    args = vars(_parser().parse_args(params))
    # pandas and SciPy take a second to load, which --help needn't wait for.
    from compolab.experiments.report.build import make_report

    args["labels"] = dict(args["labels"] or ())
    make_report(**args, announce=True, parallel=True)


def _parser() -> Parser:
    parser = Parser(
        prog="compolab report",
        usage="compolab report DIR [options]",
        description="Make tables, figures and a page from a folder of runs.",
    )
    add = parser.add_argument_group("which runs").add_argument
    add("folder", type=Path, metavar="DIR", help="a sweep, a run, a folder of runs, or a runs.csv")
    add("--where", type=_options, metavar="OPTION=VALUE,...", help="report only these cells")
    add("--last", type=int, default=1, metavar="N", help="average each run's last N validations")
    add("--out_dir", type=Path, metavar="DIR", help="where to write (DIR/report)")

    add = parser.add_argument_group("what to show").add_argument
    add("--x", metavar="OPTION", help="the swept option on the x axis (noise or ct)")
    add("--metrics", type=_names, metavar="A,B", help="make one table of these metrics")
    baseline = "the cell to compare the others with (the least noise and ct, else the first)"
    add("--baseline", type=_options, metavar="OPTION=VALUE,...", help=baseline)
    add("--accuracy", metavar="METRIC", help="the metric to use as accuracy (the game's)")
    add("--compositionality", metavar="METRIC", help="the metric to plot against it (topsim)")
    best_three = "also show the mean of the three most accurate seeds, as the pressure paper does"
    add("--best_three", action="store_true", help=best_three)
    add("--no_figures", dest="figures", action="store_false", help="write only the tables")

    add = parser.add_argument_group("for a paper").add_argument
    labels = 'rename metrics, options and values, as in "ct=Pressure"'
    add("--labels", type=_label, metavar="NAME=TEXT", nargs="+", action="extend", help=labels)
    add("--width", type=float, metavar="INCHES", help="the width of every figure (up to 7.2)")
    add("--font", metavar="NAME", help="an installed font for the figures (DejaVu Sans)")
    add("--no_footer", dest="footer", action="store_false", help="omit the figures' footer")
    return parser


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _label(text: str) -> tuple[str, str]:
    name, sign, label = text.partition("=")
    if not sign:
        raise ArgumentTypeError(f'expected NAME=TEXT, such as "acc=Test accuracy", not {text!r}')
    return name.strip(), label.strip()


def _options(text: str) -> Values:
    # A comma starts a new pair only before a name and =, so a value may itself be a list.
    pairs = [pair.partition("=") for pair in re.split(r",(?=\s*[\w-]+\s*=)", text)]
    if not all(sign for _, sign, _ in pairs):
        raise ArgumentTypeError(f"expected OPTION=VALUE, such as noise=0, not {text!r}")
    grid = parse_flags([f"--{name.strip()}={value.strip()}" for name, _, value in pairs])
    return {name: values[-1] for name, values in grid.items()}
