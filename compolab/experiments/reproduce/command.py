"""`compolab reproduce NAME`. It answers `--help` and bad flags before it imports SciPy."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from compolab.errors import InputError, Parser
from compolab.experiments.reproduce import SCALES
from compolab.experiments.reproduce.methods import command as methods
from compolab.experiments.sweep.command import add_execution_flags, execution_from
from compolab.experiments.sweep.grid import Grid, parse_flags
from compolab.experiments.sweep.launch import run_sweep

if TYPE_CHECKING:
    from compolab.experiments.reproduce.experiment import Experiment


def main(params: Sequence[str]) -> None:
    if list(params[:1]) == ["methods"]:
        return methods.main(params[1:])
    args, game_flags = _parser().parse_known_args(params)
    if args.last < 1:
        raise InputError(f"--last must be at least 1, not {args.last}")
    if not args.list and (args.name is None or args.name != params[0]):
        raise InputError(
            "give the experiment's name first: compolab reproduce --list shows the names"
        )
    overrides = parse_flags(game_flags)
    folder = (args.out_dir or Path("runs") / f"{args.name}_{args.scale}").expanduser()
    if args.report_only and (overrides or args.seeds or args.dry_run):
        flag = next(iter(overrides), "seeds" if args.seeds else "dry_run")
        raise InputError(f"--report_only reports all that {folder} holds: leave out --{flag}")
    if "random_seed" in overrides:
        raise InputError("give --seeds in place of --random_seed")

    from compolab.experiments.reproduce.catalog import EXPERIMENTS, print_list

    if args.list:
        return print_list()
    if args.name not in EXPERIMENTS:
        raise InputError(f"there is no experiment {args.name}: --list shows the names")
    experiment = EXPERIMENTS[args.name]
    complete = args.report_only or _train(experiment, args, overrides, folder)
    if not args.dry_run:
        from compolab.experiments.reproduce.verdicts import report

        report(experiment, folder, args.last)
    if not complete:
        raise SystemExit(1)


def _parser() -> Parser:
    parser = Parser(
        prog="compolab reproduce",
        usage="compolab reproduce NAME [--scale SCALE] [--OPTION VALUE [VALUE ...]]...",
        description="Run a published experiment and compare it with the paper's figures. "
        "Any option of the game, such as --dataset or --noise, replaces the experiment's.",
    )
    add = parser.add_argument
    add("name", nargs="?", metavar="NAME", help="an experiment from --list")
    add("--list", action="store_true", help="show the experiments and their cost")
    add("--scale", choices=SCALES, default="quick", help="sets seeds and length (quick)")
    add("--seeds", nargs="+", help="a count, which starts at seed 100; a range; or a list")
    add("--out_dir", type=Path, metavar="DIR", help="the sweep's folder (runs/NAME_SCALE)")
    add("--report_only", action="store_true", help="train nothing, and report what DIR holds")
    add("--last", type=int, default=1, metavar="N", help="average each run's last N validations")
    add_execution_flags(parser)
    return parser


def _train(experiment: Experiment, args: argparse.Namespace, overrides: Grid, folder: Path) -> bool:
    """Train what is missing, and say whether every run finished."""
    cells = experiment.grid(args.scale, overrides)
    seeds = experiment.seeds(args.scale, " ".join(args.seeds or []))
    failed = run_sweep(experiment.paper.game, cells, seeds, folder, execution_from(args))
    if not experiment.transmission or args.dry_run:
        return not failed
    from compolab.experiments.reproduce.transmission import transmit

    flags = ["--updates=40"] if args.scale == "smoke" else []
    return transmit(folder, flags) and not failed
