"""`compolab reproduce NAME`. It answers `--help` and bad flags before it imports SciPy."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from compolab.errors import InputError, Parser
from compolab.experiments.reproduce import noise, populations, pressure, rivals
from compolab.experiments.reproduce.experiment import n_updates
from compolab.experiments.reproduce.training import fresh_seeds, transmit
from compolab.experiments.sweep.command import add_execution_flags, execution_from
from compolab.experiments.sweep.grid import Grid, check_count, parse_flags
from compolab.experiments.sweep.launch import run_sweep

SCALES = ("smoke", "quick", "paper")
EXPERIMENTS = {x.name: x for module in (noise, pressure, populations) for x in module.EXPERIMENTS}


def main(params: Sequence[str]) -> None:
    is_methods = list(params[:1]) == ["methods"]
    args, game_flags = _parser(is_methods).parse_known_args(params)
    if args.list:
        return _print_list()
    if args.name is None or args.name != params[0]:
        raise InputError("give the experiment's name first: --list shows the names")
    if args.name not in EXPERIMENTS and not is_methods:
        raise InputError(f"there is no experiment {args.name}: --list shows the names")
    folder = (args.out_dir or Path("runs") / f"{args.name}_{args.scale}").expanduser()
    overrides, args.seeds = parse_flags(game_flags), " ".join(args.seeds or [])
    flags = [*overrides, *["dry_run"] * args.dry_run]
    if args.report_only and (flags := flags + ["seeds"] * bool(args.seeds)):
        raise InputError(f"--report_only reports all that {folder} holds: leave out --{flags[0]}")
    if is_methods and flags:
        raise InputError(f"methods has no --{flags[0]}, because tuning decides its runs")
    if not (_methods(args, folder) if is_methods else _experiment(args, folder, overrides)):
        raise SystemExit(1)


def _parser(is_methods: bool) -> Parser:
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
    add("--out_dir", type=Path, metavar="DIR", help="where to write (runs/NAME_SCALE)")
    add("--report_only", action="store_true", help="train nothing, and report what DIR holds")
    if is_methods:
        parser.description = "Tune and compare seven ways to a compositional language."
        add("--games", nargs="+", choices=rivals.GAMES, default=rivals.GAMES, help="by default all")
    else:
        add("--last", type=int, default=1, metavar="N", help="average the last N validations")
    add_execution_flags(parser)
    return parser


def _experiment(args: argparse.Namespace, folder: Path, overrides: Grid) -> bool:
    """Train what is missing, write the report, and say whether every run finished."""
    experiment, complete = EXPERIMENTS[args.name], True
    check_count("last", args.last)
    if "random_seed" in overrides:
        raise InputError("give --seeds in place of --random_seed")
    if not args.report_only:
        cells, paper = experiment.grid(args.scale, overrides), experiment.paper
        seeds = fresh_seeds(args.seeds or str(paper.scales[args.scale][0]))
        complete = not run_sweep(paper.game, cells, seeds, folder, execution_from(args))
        if experiment.transmission and not args.dry_run:
            complete &= transmit(folder, ["--updates=40"] if args.scale == "smoke" else [])
    if not args.dry_run:
        from compolab.experiments.reproduce.report import report

        report(experiment, folder, args.last)
    return complete


def _methods(args: argparse.Namespace, folder: Path) -> bool:
    from compolab.experiments.reproduce.tuning import Tuner, compare

    budget = rivals.BUDGETS[args.scale]
    execution = None if args.report_only else execution_from(args)
    tuners = [Tuner(game, budget, folder, execution) for game in dict.fromkeys(args.games)]
    return compare(tuners, fresh_seeds(args.seeds or str(budget.seeds)), folder) or args.report_only


def _print_list() -> None:
    from rich import box, print, table

    shown = table.Table("name", "experiment", box=box.SIMPLE_HEAD, pad_edge=False)
    for scale in SCALES[1:]:
        shown.add_column(f"{scale}:\nruns", justify="right")
        shown.add_column("million\nupdates", justify="right")
    for name, experiment in EXPERIMENTS.items():
        costs = []
        for scale in SCALES[1:]:
            cells, (seeds, _) = experiment.grid(scale), experiment.paper.scales[scale]
            costs += [f"{seeds * len(cells):,}", f"{seeds * sum(map(n_updates, cells)) / 1e6:.1f}"]
        shown.add_row(name, experiment.title, *costs)
    shown.add_row("methods", "Rival methods, each tuned: see methods --help")
    print(shown)
