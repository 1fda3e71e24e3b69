"""From a command line to a run, checking all that can be checked without training."""

import json
import math
import os
import secrets
import time
from collections.abc import Sequence
from dataclasses import fields, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import torch

from compolab.engine import choose_engine
from compolab.errors import InputError
from compolab.files import runs
from compolab.files.runs import RunFolder
from compolab.stacked.grouping import Member
from games.flags import parse_flags
from games.options import Options
from games.parts.estimators import NEEDS_INDEPENDENT_SYMBOLS
from games.runner import resuming
from games.runner.anatomy import examine
from games.runner.building import Builder
from games.runner.config import stored_options
from games.runner.inputs import inputs_of
from games.runner.memory import refusing_excess
from games.runner.run import Run
from games.runner.stack_size import fitting_stack_size
from games.spec import Defaults, GameSpec

EPOCH_WORLDS = 5  # The pressure paper's epoch shows five times as many objects as there are.


class Plan(NamedTuple):
    """What a sweep needs to know of a run."""

    key: str
    size: int
    """Runs with equal keys can share a stack, at best of this size."""
    member: Member
    options: dict[str, Any]
    defaults: dict[str, Any]
    """Every option's value before any flag."""
    outdated: list[str]
    """The options whose default has changed since the sweep began."""
    inputs: dict[str, str]


def plan(spec: GameSpec, params: Sequence[str], defaults: Defaults, elsewhere: bool) -> Plan:
    with refusing_excess():
        run = prepare(spec, params, defaults, elsewhere)
        size = run.stack_size if elsewhere else fitting_stack_size(run)
    preset = run.options.preset if "preset" in run.given else None
    kept, today = (_defaults(spec, preset, each) for each in (defaults, None))
    names = [name for name in kept if json.dumps(kept[name]) != json.dumps(today[name])]
    outdated = ["preset"] if "preset" in names else [n for n in names if n not in run.given]
    options = stored_options(run)
    return Plan(run.stack_key, size, run.member, options, kept, outdated, inputs_of(run))


def prepare(
    spec: GameSpec, params: Sequence[str], defaults: Defaults = None, elsewhere: bool = False
) -> Run:
    """Flags come first, then what the run's folder holds, then `defaults`, then the preset.

    A run that will train `elsewhere` isn't held to what this machine has.
    """
    given = parse_flags(spec.options, f"python -m {spec.name}", params)
    values = _defaults(spec, given.get("preset"), defaults)
    folder = RunFolder(_choose_folder(spec.name, values | given))
    if folder.started:
        values = _defaults(spec, given.get("preset") or resuming.preset(folder), defaults)
    elif "load_from_checkpoint" in given and "preset" not in given:
        values = _defaults(spec, resuming.preset_of_checkpoint(spec, given), defaults)
    inherited = resuming.inherited(folder, spec, given, values["preset"])
    # "auto" asks for no particular value, so the folder's holds.
    explicit = {k: v for k, v in given.items() if v != "auto" or k not in inherited}
    options = spec.options.resolve(inherited | explicit, values)
    if options.random_seed is None:
        options = replace(options, random_seed=secrets.randbelow(2**31))
    for logger in ("tensorboard", "wandb"):
        if getattr(options, logger) and find_spec(logger) is None:
            raise InputError(f"--{logger} needs its package: pip install {logger}")

    run = replace(open_run(spec, options, folder, elsewhere), given=tuple(sorted(given)))
    for flag, path in run.folders.items():
        if any(part.is_file() for part in (path, *path.parents)):
            raise InputError(f"{flag} {path} is a file, or lies in one: name a folder")
    resuming.check(run, elsewhere)
    if options.load_from_checkpoint is not None:
        resuming.starting_point(run)
    return run


def open_run(spec: GameSpec, options: Options, folder: RunFolder, elsewhere: bool = False) -> Run:
    """Open the data, and settle the options that depend on it or on this machine."""
    engine = choose_engine(options.engine, fp16=options.fp16, update_freq=options.update_freq)
    on_gpu = torch.cuda.is_available() and not options.no_cuda
    device = torch.device("cuda" if on_gpu else "cpu")
    if options.fp16 and not (on_gpu or (elsewhere and not options.no_cuda)):
        raise InputError("--fp16 needs a GPU")
    data = spec.data(options)
    if taken := {"message", "count"} & set(data.world.attributes):
        raise InputError(
            f"the data has an attribute called {taken.pop()}, which {runs.LANGUAGE} needs as a "
            "column of its own: rename it"
        )
    data.split(options, options.random_seed or 0)  # Refuses a split with an empty part.

    by_world = max(1, EPOCH_WORLDS * len(data.world) // options.batch_size)
    # Whole repeats, so that an --update_freq that divides one still divides the epoch.
    updates = options.updates_per_epoch or by_world * math.ceil(options.min_epoch / by_world)
    if updates % options.update_freq:
        raise InputError(f"--update_freq must divide the epoch's {updates} updates")
    max_len = options.max_len or len(data.world.attributes)
    options = replace(options, max_len=max_len, updates_per_epoch=updates)

    anatomy = examine(Builder(spec, options, data.world.n_values, data.input_shape, device))
    if options.ct and options.topo_reference != "meaning" and not anatomy.has_hidden_state:
        raise InputError("--ct needs a sender with a hidden_layer, or --topo_reference meaning")
    if getattr(options, "estimator", None) == "exact" and anatomy.recurrent:
        raise InputError(NEEDS_INDEPENDENT_SYMBOLS)
    return Run(spec, options, data, anatomy, folder, engine, device)


def _defaults(spec: GameSpec, preset: str | None, kept: Defaults) -> dict[str, Any]:
    """A preset's values, under those that a sweep has `kept` for that preset."""
    kept = kept if kept and preset in (None, kept.get("preset", preset)) else {}
    values = spec.options.defaults(preset or kept.get("preset"))
    if kept.keys() - {"preset"}:  # A flag that the game has gained since has its plain default.
        values = {field.name: field.default for field in fields(spec.options)}
    return values | {name: value for name, value in kept.items() if name in values}


def _choose_folder(game: str, values: dict[str, Any]) -> Path:
    if values["out_dir"] is not None:
        return Path(values["out_dir"]).expanduser()
    if values["preemptable"] and values["checkpoint_dir"] is not None:
        # A job that Slurm requeues keeps its id, and so finds its run again.
        return Path(values["checkpoint_dir"], os.environ.get("SLURM_JOB_ID", "local"))
    stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
    return Path("runs", f"{game.removeprefix('games.')}-{stamp}")
