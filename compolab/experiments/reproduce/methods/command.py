"""`compolab reproduce methods`."""

from collections.abc import Sequence
from pathlib import Path

from compolab.errors import InputError, Parser
from compolab.experiments.reproduce.methods.design import BUDGETS, GAMES
from compolab.experiments.sweep.command import add_execution_flags, execution_from


def main(params: Sequence[str]) -> None:
    parser = Parser(
        prog="compolab reproduce methods",
        description="Tune and compare seven ways to a compositional language, on equal budgets.",
    )
    add = parser.add_argument
    add("--scale", choices=BUDGETS, default="quick", help="sets seeds and length (quick)")
    add("--games", nargs="+", choices=GAMES, default=list(GAMES), help="by default all")
    add("--seeds", nargs="+", help="a count, which starts at seed 100; a range; or a list")
    add("--out_dir", type=Path, metavar="DIR", help="for its sweeps (runs/methods_SCALE)")
    add("--report_only", action="store_true", help="train nothing, and report what DIR holds")
    add_execution_flags(parser)
    args = parser.parse_args(params)
    if args.dry_run:
        raise InputError(
            "methods has no --dry_run, because its runs depend on the results of tuning"
        )
    if args.report_only and args.seeds:
        raise InputError("--report_only reports all that the folder holds: leave out --seeds")

    from compolab.experiments.reproduce.experiment import fresh_seeds
    from compolab.experiments.reproduce.methods.scoreboard import compare
    from compolab.experiments.reproduce.methods.tuning import Tuner

    budget, execution = BUDGETS[args.scale], None if args.report_only else execution_from(args)
    seeds = fresh_seeds(" ".join(args.seeds or [str(budget.seeds)]))
    folder = (args.out_dir or Path("runs") / f"methods_{args.scale}").expanduser()
    tuners = [Tuner(game, budget, folder, execution) for game in dict.fromkeys(args.games)]
    if not compare(tuners, seeds, folder) and execution:
        raise SystemExit(1)
