"""`python -m games.attach MODULE`: run an unedited EGG game with the plugins attached."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from compolab.errors import InputError, Parser, one_line_errors
from games import kinds
from games.options import Options
from games.plugin_flags import Plugins


def main(params: Sequence[str], swept: Path | None = None) -> None:
    """`swept` is the folder of a sweep's run. The sweep writes all of it but the language."""
    params = list(params)
    end = params.index("--") if "--" in params else len(params)
    parser, plugins = _parser(params[:end])
    asks_for_help = bool({"-h", "--help"} & set(params))
    if asks_for_help:
        parser.print_help()
    if not params or params[0].startswith("-"):
        if asks_for_help:
            return
        raise InputError("MODULE comes first: python -m games.attach MODULE [flags]")
    game, *flags = params[:end]
    options, game_flags = parser.parse_known_args(flags)
    given = {flag.partition("=")[0].removeprefix("--") for flag in flags if flag[:2] == "--"}
    game_flags += params[end + 1 :]
    if any(flag.startswith("--random_seed") for flag in game_flags):
        given.add("random_seed")

    from compolab.engine.egg_scripts import run_game  # It loads torch.
    from games.attached.attachment import Attachment

    with ExitStack() as ending:
        attachment = Attachment(game, options, plugins, given, swept, ending)
        run_game(game, game_flags, attachment.attach)


def source_of(game: str) -> str | None:
    """The file that `main` would run. A sweep records its digest."""
    from compolab.engine.egg_scripts import find_game

    return find_game(game)


def flag_names(params: Sequence[str]) -> set[str]:
    """The flags that this command takes, with those of the plugins that `params` names."""
    return set(vars(_parser(params)[0].parse_args([])))


def _parser(params: Sequence[str]) -> tuple[Parser, Plugins]:
    parser = Parser(
        prog="python -m games.attach",
        usage="%(prog)s MODULE [these flags] [the game's flags]",
        description="Run an unedited EGG game, a module or a script, with channel noise, extra "
        "losses and the language metrics. Flags after -- go to the game alone.",
        add_help=False,
    )
    add = parser.add_argument_group("the channel").add_argument
    add("--noise", type=kinds.probability, default=0.0, help="a symbol's chance of error (0)")
    add("--channel", default="matrix", metavar="NAME", help="ours, or module:name (matrix)")
    when = "before or after sampling (auto)"
    add("--noise_when", choices=("auto", "before", "after"), default="auto", help=when)
    eos = "whether noise may make and destroy an EOS (corrupt)"
    add("--noise_eos", choices=("corrupt", "protect", "none", "auto"), default="corrupt", help=eos)
    add("--noise_in_eval", action="store_true", help="validate with noise too")
    warmup = "batches without noise at the start (0)"
    add("--noise_warmup", type=kinds.whole(0), default=0, metavar="N", help=warmup)
    size = "the channel's vocabulary (the sender's, or else --vocab_size)"
    add("--channel_vocab_size", type=kinds.whole(2), metavar="V", help=size)

    add = parser.add_argument_group("the losses and the metrics").add_argument
    add("--ct", type=kinds.weight, default=0.0, help="the topographic pressure's strength (0)")
    reference = "hidden, hidden_detached, meaning, input, or a layer: sender.agent.fc1 (hidden)"
    add("--topo_reference", metavar="NAME", help=reference)
    add("--loss", type=kinds.names, metavar="NAMES", help="more losses: ours, or module:name")
    add("--metric", type=kinds.names, metavar="NAMES", help="more metrics: ours, or module:name")
    meanings = "where the objects' attributes are (guessed)"
    add("--meanings", choices=("labels", "sender_input", "targets"), help=meanings)
    add("--out_dir", type=Path, metavar="DIR", help="a folder for the log and the language")

    named = vars(parser.parse_known_args(params)[0])
    try:
        plugins = Plugins.load(named, taken=[*named, *dir(Options)])
    except InputError as error:
        raise InputError(f"{error}. A flag of the game's own goes after --") from None
    add = parser.add_argument_group("the plugins' own flags").add_argument
    for plugin in plugins.all:
        for flag, (name, default, kind) in plugin.flags.items():
            how = {"nargs": "?", "const": True} if kind is bool else {}
            help = f"{plugin.name}'s {name} (%(default)s)"
            add(f"--{flag}", type=kinds.PLAIN_KINDS[kind], default=default, help=help, **how)  # type: ignore[arg-type]
    return parser, plugins


if __name__ == "__main__":
    with one_line_errors():
        main(sys.argv[1:])
