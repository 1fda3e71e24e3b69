"""A game that stacks runs of one --width and resumes them. Files such as `kill-1` mislead it."""

import json
import os
import signal
import time
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

from compolab.errors import InputError, Parser, one_line_errors
from compolab.experiments.sweep.plan import Plan
from compolab.files.runs import RunFolder
from compolab.files.writing import write_json


def parser_for(params):
    parser = Parser()
    parser.add_argument("--loss", default="none")
    if (loss := parser.parse_known_args(params)[0].loss) != "none":
        import_module(loss.partition(":")[0])
        parser.add_argument("--weight", type=float, default=1.0)
    parser.add_argument("--random_seed", type=int)
    parser.add_argument("--out_dir")
    parser.add_argument("--preset", default="quick")
    parser.add_argument("--n_epochs", type=int, default=2)
    parser.add_argument("--noise", type=float, default=0.0)
    parser.add_argument("--width", type=int, default=1)
    parser.add_argument("--accept_changes", action="store_true")
    return parser


def parse(params):
    return parser_for(params).parse_args(params)


def flag_names(params):
    return set(vars(parse(params)))


def plan(params, defaults=None, elsewhere=False):
    opts = parse(params)
    if opts.noise > 1:
        raise InputError("--noise must be at most 1")
    member = {"random_seed": opts.random_seed, "noise": opts.noise}
    warnings = ["all is noise"] if opts.noise == 1 else []
    key, defaults = f"{opts.width} {opts.n_epochs}", {"preset": "quick"}
    return Plan(key, 4, member, vars(opts), defaults, inputs={"dataset": "1"}, warnings=warnings)


def main_many(list_of_params, defaults=None):
    runs = [parse(params) for params in list_of_params]
    folders = [RunFolder(Path(run.out_dir)) for run in runs]
    seeds = [run.random_seed for run in runs]
    call = {"seeds": seeds, "pid": os.getpid(), "gpu": os.environ.get("CUDA_VISIBLE_DEVICES")}
    call["tasks"] = os.environ.get("SLURM_NTASKS_PER_NODE")
    with Path("calls.jsonl").open("a") as calls:
        print(json.dumps(call), file=calls)
    assert len({(run.width, run.n_epochs) for run in runs}) == 1
    assert all(folder.status()["state"] != "failed" for folder in folders)

    stack = [{"random_seed": run.random_seed, "noise": run.noise} for run in runs]
    for slot, (run, folder) in enumerate(zip(runs, folders, strict=True)):
        execution = (
            folder.config()["execution"] if folder.started else {"stack": stack, "slot": slot}
        )
        given = [flag[2:].partition("=")[0] for flag in list_of_params[slot]]
        config = {"format_version": 2, "game": "stacked_game", "options": vars(run)}
        config |= {"given": given, "execution": execution, "inputs": {"dataset": "1"}}
        write_json(folder.path / "config.json", config)
        folder.set_status("unfinished")

    for epoch in range(len(folders[0].lines()) + 1, runs[0].n_epochs + 1):
        for run, folder in zip(runs, folders, strict=True):
            with (folder.path / "metrics.jsonl").open("a") as metrics:
                print(json.dumps({"epoch": epoch, "noise": run.noise}), file=metrics)
        if any(Path(f"kill-{seed}").exists() for seed in seeds):
            os.kill(os.getpid(), signal.SIGKILL)
        if Path("full").exists():
            with one_line_errors():
                raise OSError("no space left")
        while any(Path(f"hang-{seed}").exists() for seed in seeds):
            time.sleep(0.05)

    for run, folder in zip(runs, folders, strict=True):
        if Path(f"nan-{run.random_seed}").exists():
            folder.set_status("failed", epoch=1, reason="the loss is NaN")
        else:
            folder.set_status("finished", epoch=run.n_epochs)
    if any(folder.status()["state"] == "failed" for folder in folders):
        raise SystemExit(1)


GAME = SimpleNamespace(plan=plan, main_many=main_many, flag_names=flag_names)
