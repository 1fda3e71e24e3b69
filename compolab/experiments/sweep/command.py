"""`compolab sweep`: train a grid of runs."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from compolab.errors import InputError, Parser, going_on_with
from compolab.experiments.sweep.game import SweptGame, module_name, packaged_games, print_game_help
from compolab.experiments.sweep.grid import (
    as_flags,
    expand,
    parse_flags,
    parse_seeds,
    plugins_of,
    with_file,
)
from compolab.experiments.sweep.launch import Execution, run_sweep
from compolab.experiments.sweep.slurm_options import DEFAULT_MINUTES, Slurm


def main(params: Sequence[str]) -> None:
    parser = _parser()
    if {"--help", "-h"} & set(params) and not params[0].startswith("-"):
        print(f"{parser.format_help()}\nThe game's flags. Each can take several values.\n")
        given = parse_flags([word for word in params[1:] if word != "-h"])
        plugins = {name: values[-1] for name, values in plugins_of(given).items()}
        print_game_help(SweptGame(module_name(params[0]), "attach" in given), as_flags(plugins))
        return
    args, game_flags = parser.parse_known_args(params)
    if args.game != params[0]:
        raise InputError("GAME comes first: compolab sweep GAME [options]")
    if len(args.grid) > 1:
        raise InputError("give one --grid at a time: sweeps into one --out_dir add up")
    if args.attach is not None:  # An option of each cell, so a grid file can hold it too.
        game_flags += ["--attach", *args.attach]
    asked = parse_seeds(" ".join(args.seeds)) if args.seeds else None
    grid, seeds = with_file(parse_flags(game_flags), next(iter(args.grid), None), asked)
    with going_on_with(["compolab", "sweep", *params]):
        if run_sweep(args.game, expand(grid), seeds, args.out_dir, execution_from(args)):
            raise SystemExit(1)


def _parser() -> Parser:
    parser = Parser(
        prog="compolab sweep",
        usage="compolab sweep GAME [--OPTION VALUE ...]... [--seeds N] --out_dir DIR",
        description="Train every combination of the game's options with every seed. Run it again "
        "to do only what is missing. `compolab sweep GAME --help` also lists the game's flags.",
    )
    add = parser.add_argument_group("which runs").add_argument
    add("game", metavar="GAME", help=f"{', '.join(packaged_games())}, or a module of yours")
    add("--out_dir", type=Path, required=True, metavar="DIR", help="the sweep's folder")
    seeds = "a count, a range such as 100-119, or a list such as 1,5,7 (1)"
    add("--seeds", nargs="+", action="extend", metavar="N", help=seeds)
    grid = "options from a TOML or JSON file"
    add("--grid", type=Path, action="append", default=[], metavar="FILE", help=grid)
    attach = "give an unedited EGG game our channels, losses and metrics"
    add("--attach", nargs="*", metavar="BOOL", help=attach)
    add_execution_flags(parser)
    return parser


def add_execution_flags(parser: argparse.ArgumentParser) -> None:
    """The flags that `execution_from` reads."""
    count = {"type": int, "metavar": "N"}
    switch = {"action": "store_true"}
    flags: dict[str, dict] = {
        "--jobs": {**count, "help": "workers at once (one per GPU, or else per core)"},
        "--stack_size": {**count, "help": "the most runs in a stack (the game's choice)"},
        "--dry_run": {**switch, "help": "check and list the runs; train nothing"},
        "--accept_changes": {
            **switch,
            "help": "go on after a harmless edit of an input file or of the game's source",
        },
        "--slurm": {**switch, "help": "train in Slurm job arrays"},
        "--slurm_partition": {"metavar": "NAME", "help": "the partition (the cluster's default)"},
        "--slurm_time": {
            **count,
            "metavar": "MINUTES",
            "help": f"a job's time limit, at which it is requeued ({DEFAULT_MINUTES})",
        },
        "--slurm_gpus": {**count, "help": "GPUs per job (0)"},
        "--slurm_cpus": {**count, "help": "cores per job (1)"},
        "--slurm_mem": {"metavar": "SIZE", "help": "memory per job, such as 8G"},
        "--slurm_options": {
            "nargs": "+",
            "action": "extend",
            "metavar": "NAME=VALUE",
            "help": "more sbatch options, such as account=lab",
        },
    }
    training, cluster = map(parser.add_argument_group, ("training", "on a Slurm cluster"))
    for flag, settings in flags.items():
        (cluster if flag.startswith("--slurm") else training).add_argument(flag, **settings)


def execution_from(args: argparse.Namespace) -> Execution:
    given = {
        name.removeprefix("slurm_"): value
        for name, value in vars(args).items()
        if name.startswith("slurm_") and value is not None
    }
    if given and not args.slurm:
        raise InputError(f"--slurm_{next(iter(given))} needs --slurm")
    pairs = (option.partition("=") for option in given.pop("options", []))
    options = {name: value if equals else True for name, equals, value in pairs}
    cluster = Slurm(**given, options=options) if args.slurm else None
    return Execution(args.jobs, args.stack_size, args.dry_run, cluster, args.accept_changes)
