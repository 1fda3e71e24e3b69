"""From a command line to a run, checking all that can be checked without training."""

import json
import math
import os
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from compolab.engine import choose_engine
from compolab.errors import InputError
from compolab.experiments.sweep.plan import Plan
from compolab.files import runs
from compolab.files.runs import RunFolder
from games.flags import parse_flags
from games.options import Options, SenderOptions
from games.parts.definition import GameDefinition
from games.parts.estimators import NEEDS_INDEPENDENT_SYMBOLS
from games.plugin_flags import Plugins, plugins_of
from games.runner import resuming
from games.runner.building import Builder
from games.runner.memory import refusing_excess
from games.runner.population.limits import check_game
from games.runner.run import Run
from games.runner.stacking import stacking_of
from games.runner.warnings import find_warnings

EPOCH_WORLDS = 5  # The pressure paper's epoch shows five times as many objects as there are.

Defaults = Mapping[str, Any] | None
"""The options' values before any flag, as they were when a sweep began."""


def plan(spec: GameDefinition, params: Sequence[str], kept: Defaults, elsewhere: bool) -> Plan:
    with refusing_excess():
        run = prepare(spec, params, kept, elsewhere)
        stacking = stacking_of(run)
    preset, options = run.options.preset if "preset" in run.given else None, run.stored_options()
    then, today = (_defaults(spec.options, preset, each) for each in (kept, None))
    changed = [x for x in then if json.dumps(then[x]) != json.dumps(today[x])]
    old = [x for x in changed if options[x] != today[x] and x not in run.given]
    warnings = list(run.warnings)
    if names := "preset" if "preset" in old else ", ".join(old):
        warnings.append(f"this sweep keeps the defaults it began with, for {names}")
    where = stacking.key, stacking.size, run.member
    return Plan(*where, options, then, run.inputs(), warnings, stacking.notes)


def prepare(
    spec: GameDefinition, params: Sequence[str], kept: Defaults = None, elsewhere: bool = False
) -> Run:
    """Flags come first, then what the run's folder holds, then a sweep's defaults, then the preset.

    A run that will train `elsewhere` doesn't need this machine's GPU.
    """
    plugins = plugins_of(spec.options, params)
    kind = plugins.add_flags(spec.options)
    given = parse_flags(kind, f"python -m {spec.name}", params)
    defaults = _defaults(kind, given.get("preset"), kept)
    folder = RunFolder(_choose_folder(spec.name, defaults | given))
    if "preset" not in given and (preset := resuming.stored_preset(folder, given)) in kind.PRESETS:
        defaults = _defaults(kind, preset, kept)
    inherited = resuming.inherited(folder, spec.name, kind, given, defaults["preset"])
    # "auto" asks for no particular value, so the folder's holds.
    explicit = {k: v for k, v in given.items() if v != "auto" or k not in inherited}
    options = kind.resolve(inherited | explicit | plugins.names, defaults)
    if options.random_seed is None:
        options = replace(options, random_seed=secrets.randbelow(2**31))
    for logger in ("tensorboard", "wandb"):
        if getattr(options, logger) and find_spec(logger) is None:
            raise InputError(f"--{logger} needs its package: pip install {logger}")

    run = replace(open_run(spec, options, plugins, folder, elsewhere), given=tuple(sorted(given)))
    for flag, path in run.folders.items():
        if any(part.is_file() for part in (path, *path.parents)):
            raise InputError(f"{flag} {path} is a file, or is inside one: give a folder")
    if options.is_population:
        check_game(run)
    split = run.data.split(run.options, options.random_seed or 0)  # Refuses an empty part.
    resuming.check(run, elsewhere)
    loaded = resuming.starting_point(run) if options.load_from_checkpoint else None
    return replace(run, warnings=tuple(find_warnings(run, split, loaded)))


def open_run(
    spec: GameDefinition,
    options: Options,
    plugins: Plugins,
    folder: RunFolder,
    elsewhere: bool = False,
) -> Run:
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

    by_world = max(1, EPOCH_WORLDS * len(data.world) // options.batch_size)
    # Whole repeats, so that an --update_freq that divides one still divides the epoch.
    updates = options.updates_per_epoch or by_world * math.ceil(options.min_epoch / by_world)
    periods = [updates, options.receiver_reset, options.generation_updates]
    periods += [options.receiver_updates] * (options.generation_updates > 0)
    if uneven := [period for period in periods if period % options.update_freq]:
        raise InputError(
            f"--update_freq must divide the batches in an epoch, a reset and a generation, but "
            f"one of those has {uneven[0]}"
        )
    max_len = options.max_len or len(data.world.attributes)
    options = replace(options, max_len=max_len, updates_per_epoch=updates)

    structure = Builder(spec, options, data.world.n_values, data.input_shape, device).structure()
    if options.ct and options.topo_reference != "meaning" and not structure.has_hidden_state:
        raise InputError("--ct needs a sender with a hidden_layer, or --topo_reference meaning")
    if structure.eos is None:  # Runs that differ only in a flag without effect are the same.
        options = replace(options, noise_eos=Options.noise_eos)
    channel = plugins.make_channel(options, options.noise)
    if isinstance(options, SenderOptions) and options.estimator == "exact":
        if structure.recurrent:
            raise InputError(NEEDS_INDEPENDENT_SYMBOLS)
        if channel.matrix() is None:
            raise InputError(
                f"--estimator exact needs a channel with a matrix, and --channel {options.channel} "
                "has none: add --estimator gumbel"
            )
    return Run(spec, options, plugins, data, structure, folder, engine, device)


def _defaults(options: type[Options], preset: str | None, kept: Defaults) -> dict[str, Any]:
    """A preset's values, or those that a sweep has `kept` for that preset."""
    if not kept or preset not in (None, kept.get("preset", preset)):
        return options.defaults(preset)
    if kept.keys() == {"preset"}:  # The sweep knows only its name, as after losing sweep.json.
        return options.defaults(kept["preset"])
    return {field.name: kept.get(field.name, field.default) for field in fields(options)}


def _choose_folder(game: str, values: dict[str, Any]) -> Path:
    if values["out_dir"] is not None:
        return Path(values["out_dir"]).expanduser()
    if values["preemptable"] and values["checkpoint_dir"] is not None:
        # A job that Slurm requeues keeps its id, and so finds its run again.
        return Path(values["checkpoint_dir"], os.environ.get("SLURM_JOB_ID", "local"))
    stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
    return Path("runs", f"{game.removeprefix('games.')}-{stamp}")
