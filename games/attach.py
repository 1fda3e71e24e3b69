"""`python -m games.attach MODULE`: run an unedited EGG game with the plugins attached."""

import argparse
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from compolab.errors import InputError, Parser, one_line_errors

REFERENCES = ("hidden", "hidden_detached", "meaning", "input")


def main(params: Sequence[str], swept: Path | None = None) -> None:
    """`swept` is a run's folder that a sweep keeps, and that gets only the language."""
    parser, params = _parser(), list(params)
    asks_for_help = bool({"-h", "--help"} & set(params))
    if asks_for_help:
        parser.print_help()
    if not params or params[0].startswith("-"):
        if asks_for_help:
            return
        raise InputError("MODULE comes first: python -m games.attach MODULE [flags]")
    game, *flags = params
    _check_is_stock(game)
    end = flags.index("--") if "--" in flags else len(flags)
    options, game_flags = parser.parse_known_args(flags[:end])
    given = {flag.partition("=")[0].removeprefix("--") for flag in flags[:end] if flag[:2] == "--"}

    # Only now, so that a mistyped flag doesn't wait for torch.
    from compolab.engine.stock import run_game
    from games.stock import folder
    from games.stock.plugins import Plugins

    plugins = Plugins(game, options, given & vars(options).keys(), swept)
    run_game(game, [*game_flags, *flags[end + 1 :]], plugins.attach)
    if options.out_dir:
        folder.finish(options.out_dir)


def source_of(game: str) -> str | None:
    """The file that `main` would run. A sweep records its digest."""
    _check_is_stock(game)
    from compolab.engine.stock import find_game

    return find_game(game)


def _check_is_stock(game: str) -> None:
    if game.startswith("games."):
        raise InputError(f"{game} has these plugins already, and needs none attached")


def _parser() -> Parser:
    parser = Parser(
        prog="python -m games.attach",
        usage="%(prog)s MODULE [these flags] [the game's flags]",
        description="Run an unedited EGG game, a module or a script, with channel noise, the "
        "topographic pressure and the language metrics. Flags after -- go to the game alone.",
        add_help=False,
    )
    add = parser.add_argument_group("the channel").add_argument
    add("--noise", type=_within(float, 0, 1), default=0.0, help="a symbol's chance of error (0)")
    add("--channel", choices=("matrix", "permutation", "erasure"), default="matrix")
    add("--noise_when", choices=("auto", "before", "after"), default="auto", help="of sampling")
    add("--noise_eos", choices=("auto", "protect", "corrupt", "none"), default="auto")
    add("--noise_in_eval", action="store_true", help="validate with noise too")
    warmup = "batches without noise at the start (0)"
    add("--noise_warmup", type=_within(int, 0), default=0, metavar="N", help=warmup)
    size = "the channel's vocabulary (the sender's, or else --vocab_size)"
    add("--channel_vocab_size", type=_within(int, 2), metavar="V", help=size)

    add = parser.add_argument_group("the pressure and the metrics").add_argument
    add("--ct", type=_within(float, 0), default=0.0, help="the pressure's strength (0)")
    reference = f"{', '.join(REFERENCES)}, or a layer such as sender.agent.fc1 (hidden)"
    add("--topo_reference", metavar="NAME", help=reference)
    meanings = "where the objects' attributes are (guessed)"
    add("--meanings", choices=("labels", "sender_input", "targets"), help=meanings)
    add("--out_dir", type=Path, metavar="DIR", help="a folder for the log and the language")
    return parser


def _within(kind: type, least: float, most: float = math.inf) -> Callable[[str], float]:
    def parse(text: str) -> float:
        if not (math.isfinite(value := kind(text)) and least <= value <= most):
            span = f"from {least} " + ("up" if most == math.inf else f"to {most}")
            raise argparse.ArgumentTypeError(f"expected a number {span}, not {text}")
        return value

    parse.__name__ = kind.__name__  # For argparse's own message.
    return parse


if __name__ == "__main__":
    with one_line_errors():
        main(sys.argv[1:])
