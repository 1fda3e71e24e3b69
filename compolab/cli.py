"""The `compolab` command."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from compolab import __version__
from compolab.errors import Parser, one_line_errors

# Each module has `main(params)`. It is imported on use, so `measure` never waits for torch.
COMMANDS = {
    "measure": ("compolab.measure.command", "score a language from a file"),
    "explain": ("compolab.explain.command", "find a language's words, and check them"),
    "data": ("compolab.datasets.command", "prepare a data set and draw a contact sheet"),
    "sweep": ("compolab.experiments.sweep.command", "train a grid of runs"),
    "report": ("compolab.experiments.report.command", "make a sweep's tables, figures and page"),
    "reproduce": ("compolab.experiments.reproduce.command", "repeat a published experiment"),
}


def main(params: Sequence[str] | None = None) -> None:
    params = sys.argv[1:] if params is None else list(params)
    parser = Parser(
        prog="compolab",
        usage="compolab COMMAND [options]",
        description="\n".join(f"  {name:<10} {job}" for name, (_, job) in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of the above")
    parser.add_argument("--version", action="version", version=__version__)
    with one_line_errors():
        module, _ = COMMANDS[parser.parse_args(params[:1] or ["--help"]).command]
        import_module(module).main(params[1:])
