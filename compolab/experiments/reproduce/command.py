"""`compolab reproduce NAME`."""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from compolab.errors import InputError, Parser
from compolab.experiments.report.study import as_text
from compolab.experiments.reproduce import noise, pressure
from compolab.experiments.reproduce.experiment import SCALES, Experiment
from compolab.experiments.reproduce.verdicts import report
from compolab.experiments.sweep.command import add_execution_flags, execution_from
from compolab.experiments.sweep.grid import Grid, parse_flags
from compolab.experiments.sweep.launch import run_sweep
from compolab.experiments.sweep.manifest import read_manifest
from compolab.runs import TRANSMISSION, RunFolder

EXPERIMENTS = {each.name: each for each in (*noise.EXPERIMENTS, *pressure.EXPERIMENTS)}


def main(params: Sequence[str]) -> None:
    args, game_flags = _parser().parse_known_args(params)
    if args.list:
        return _list()
    if args.name not in EXPERIMENTS or args.name != params[0]:
        raise InputError(
            "NAME comes first, and is noise1 to noise16, pressure1 to pressure6 or transmission"
        )
    if args.last < 1:
        raise InputError(f"--last must be at least 1, not {args.last}")
    experiment, overrides = EXPERIMENTS[args.name], parse_flags(game_flags)
    folder = (args.out_dir or Path("runs") / f"{args.name}_{args.scale}").expanduser()
    if args.report_only and (overrides or args.seeds or args.dry_run):
        flag = next(iter(overrides), "seeds" if args.seeds else "dry_run")
        raise InputError(f"--report_only reports all that {folder} holds: leave out --{flag}")
    complete = args.report_only or _train(experiment, args, overrides, folder)
    if not args.dry_run:
        report(experiment, folder, args.last)
    if not complete:
        raise SystemExit(1)


def _parser() -> Parser:
    parser = Parser(
        prog="compolab reproduce",
        usage="compolab reproduce NAME [--scale SCALE] [--OPTION VALUE [VALUE ...]]...",
        description="Run a published experiment and set it beside the paper's figures. "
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
    if "random_seed" in overrides:
        raise InputError("give --seeds in place of --random_seed")
    cells = experiment.grid(args.scale, overrides)
    seeds = experiment.seeds(args.scale, " ".join(args.seeds or []))
    failed = run_sweep(experiment.paper.game, cells, seeds, folder, execution_from(args))
    transmitted = not experiment.transmission or args.dry_run or _transmit(folder, args.scale)
    return transmitted and not failed


def _transmit(folder: Path, scale: str) -> bool:
    waiting = [
        str(run.folder.resolve())
        for run in read_manifest(folder).runs
        if RunFolder(run.folder).status().get("state") == "finished"
        and not (run.folder / TRANSMISSION).is_file()
    ]
    command = [sys.executable, "-m", "games.transmit", *waiting]
    command += ["--updates=40"] if scale == "smoke" else []
    return not waiting or subprocess.run(command, stdout=subprocess.DEVNULL).returncode == 0


def cost(experiment: Experiment, scale: str) -> tuple[int, float]:
    """The runs, and the updates of all of them together."""
    cells, seeds = experiment.grid(scale), len(experiment.seeds(scale))
    lengths = (experiment.paper.length({k: as_text(v) for k, v in c.items()}) for c in cells)
    return len(cells) * seeds, sum(lengths) * seeds


def _list() -> None:
    table = Table("name", "experiment", box=box.SIMPLE_HEAD, pad_edge=False)
    for scale in SCALES[1:]:
        table.add_column(f"{scale}:\nruns", justify="right")
        table.add_column("million\nupdates", justify="right")
    for name, experiment in EXPERIMENTS.items():
        costs = (cost(experiment, scale) for scale in SCALES[1:])
        figures = (
            text for runs, updates in costs for text in (f"{runs:,}", f"{updates / 1e6:.1f}")
        )
        table.add_row(name, experiment.title, *figures)
    Console().print(table)
