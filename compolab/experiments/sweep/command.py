"""`compolab sweep`: train a grid of runs."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

from compolab.errors import InputError, Parser
from compolab.experiments.sweep.grid import (
    Grid,
    expand,
    listed_seeds,
    parse_flags,
    parse_seeds,
    read_grid,
)
from compolab.experiments.sweep.launch import Execution, run_sweep
from compolab.experiments.sweep.slurm import Slurm


def main(params: Sequence[str]) -> None:
    parser = Parser(
        prog="compolab sweep",
        usage="compolab sweep GAME [--OPTION VALUE [VALUE ...]]... [--seeds N] --out_dir DIR",
        description="Train every combination of the game's options with every seed. "
        "Run it again to do only what is missing.",
    )
    add = parser.add_argument
    add("game", metavar="GAME", help="noisy_images, reconstruction, or a module with main(params)")
    add("--out_dir", type=Path, required=True, metavar="DIR", help="the sweep's folder")
    add("--seeds", nargs="+", action="extend", help="a count (1), range 100-119 or list 1,5,7")
    add("--grid", type=Path, action="append", metavar="FILE", help="options in TOML or JSON")
    add_execution_flags(parser)
    args, game_flags = parser.parse_known_args(params)
    if args.game != params[0]:
        raise InputError("GAME comes first: compolab sweep GAME [options]")
    grid, seeds = _grid_and_seeds(args, parse_flags(game_flags))
    if run_sweep(args.game, expand(grid), seeds, args.out_dir, execution_from(args)):
        raise SystemExit(1)


def add_execution_flags(parser: argparse.ArgumentParser) -> None:
    """The flags that `execution_from` reads."""
    count = {"type": _at_least(1), "metavar": "N"}
    flags: dict[str, dict] = {
        "--jobs": {**count, "help": "workers at once (one per GPU, or else per core)"},
        "--stack_size": {**count, "help": "the most runs in a stack (the game's choice)"},
        "--dry_run": {"action": "store_true", "help": "check and list the runs; train nothing"},
        "--slurm": {"action": "store_true", "help": "train in Slurm job arrays"},
        "--slurm_partition": {"metavar": "NAME", "help": "the partition (the cluster's default)"},
        "--slurm_time": {
            "type": _at_least(3),  # Slurm's warning can come 90 seconds before the end.
            "metavar": "MINUTES",
            "help": f"a job's time limit, at which it is requeued ({Slurm.time})",
        },
        "--slurm_gpus": {**count, "type": _at_least(0), "help": "GPUs per job (0)"},
        "--slurm_cpus": {**count, "help": "cores per job (1)"},
        "--slurm_mem": {"metavar": "SIZE", "help": "memory per job, such as 8G"},
        "--slurm_options": {
            "nargs": "+",
            "action": "extend",
            "metavar": "NAME=VALUE",
            "help": "more sbatch options, such as account=lab",
        },
    }
    for flag, settings in flags.items():
        parser.add_argument(flag, **settings)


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
    return Execution(args.jobs, args.stack_size, args.dry_run, cluster)


def _grid_and_seeds(args: argparse.Namespace, flags: Grid) -> tuple[Grid, list[int]]:
    """The command line overrides the file. EGG's `random_seed` is another way to list seeds."""
    if args.grid and len(args.grid) > 1:
        raise InputError("give one --grid at a time: sweeps into one --out_dir add up")
    if args.seeds and "random_seed" in flags:
        raise InputError("give --seeds or --random_seed, not both")
    from_file, seeds = read_grid(args.grid[0]) if args.grid else ({}, None)
    grid = from_file | flags
    if listed := grid.pop("random_seed", None):
        seeds = listed_seeds(listed)
    if args.seeds:
        seeds = parse_seeds(" ".join(args.seeds))
    return grid, seeds or [0]


def _at_least(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"expected a whole number from {least}, not {text!r}")
        return int(text)

    return parse
