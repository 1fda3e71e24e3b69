"""`compolab sweep`: train a grid of runs."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from compolab.errors import InputError, Parser, going_on_with
from compolab.experiments.sweep.game import module_name, packaged_games, print_game_help
from compolab.experiments.sweep.grid import cells_and_seeds, parse_flags
from compolab.experiments.sweep.launch import Execution, run_sweep
from compolab.experiments.sweep.slurm_options import Slurm


def main(params: Sequence[str]) -> None:
    parser = Parser(
        prog="compolab sweep",
        usage="compolab sweep GAME [--OPTION VALUE ...]... [--seeds N] --out_dir DIR",
        description="Train every combination of the game's options with every seed. Run it again "
        "to do only what is missing. `compolab sweep GAME --help` also lists the game's flags. "
        "--attach gives an unedited EGG game our channels, losses and metrics.",
    )
    add = parser.add_argument_group("which runs").add_argument
    add("game", metavar="GAME", help=f"{', '.join(packaged_games())}, or a module of yours")
    add("--out_dir", type=Path, required=True, metavar="DIR", help="the sweep's folder")
    add("--seeds", nargs="+", action="extend", metavar="N", help="20, 100-119 or 1,5,7 (1)")
    add("--grid", type=Path, action="append", metavar="FILE", help="options in TOML or JSON")
    add_execution_flags(parser)

    if {"--help", "-h"} & set(params) and not params[0].startswith("-"):
        print(f"{parser.format_help()}\nThe game's flags. Each can take several values.\n")
        given = parse_flags([word for word in params[1:] if word != "-h"])
        print_game_help(module_name(params[0]), {name: x[-1] for name, x in given.items()})
        return
    args, game_flags = parser.parse_known_args(params)
    if args.game != params[0]:
        raise InputError("GAME comes first: compolab sweep GAME [options]")
    file, *more_files = args.grid or [None]
    if more_files:
        raise InputError("give only one --grid: you can sweep the others into the same --out_dir")
    cells, seeds = cells_and_seeds(
        parse_flags(game_flags), args.seeds and " ".join(args.seeds), file
    )
    with going_on_with(["compolab", "sweep", *params]):
        if run_sweep(args.game, cells, seeds, args.out_dir, execution_from(args)):
            raise SystemExit(1)


def add_execution_flags(parser: argparse.ArgumentParser) -> None:
    """The flags that `execution_from` reads."""
    add = parser.add_argument_group("training").add_argument
    add("--jobs", type=int, metavar="N", help="workers at once (one per GPU, or else per core)")
    add("--stack_size", type=int, metavar="N", help="the most runs in a stack (the game's choice)")
    add("--dry_run", action="store_true", help="check and list the runs, but train nothing")
    add("--accept_changes", action="store_true", help="go on after a harmless edit of data or code")
    add = parser.add_argument_group("on a Slurm cluster").add_argument
    add("--slurm", action="store_true", help="train in Slurm job arrays")
    add("--slurm_partition", metavar="NAME", help="the partition (the cluster's default)")
    add("--slurm_time", type=int, metavar="MINUTES", help="requeue a job after this time (60)")
    add("--slurm_gpus", type=int, metavar="N", help="GPUs per job (0)")
    add("--slurm_cpus", type=int, metavar="N", help="cores per job (1)")
    add("--slurm_mem", metavar="SIZE", help="memory per job, such as 8G")
    add("--slurm_options", nargs="+", action="extend", metavar="NAME=VALUE", help="for sbatch")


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
