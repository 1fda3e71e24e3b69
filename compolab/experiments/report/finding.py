"""Finding the runs of a folder: a sweep's, one run's, or any that holds runs at some depth."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from compolab.errors import InputError
from compolab.experiments.sweep.manifest import MANIFEST, Manifest, SweepRun, stored_manifest
from compolab.files.runs import CONFIG, METRICS, STATUS, RunFolder

INCIDENTAL = frozenset(
    {
        *("random_seed", "out_dir", "data_dir", "accept_changes", "engine", "threads", "kernel"),
        *("checkpoint_dir", "checkpoint_freq", "preemptable", "distributed_port", "no_cuda"),
        *("tensorboard", "tensorboard_dir", "wandb"),
    }
)
"""Runs that differ only in these options are seeds of one cell."""
MOST_FOLDERS = 200_000


def find_runs(folder: Path) -> tuple[Manifest, str]:
    """The runs, with the options that tell them apart, and a warning if sweep.json is lost."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder: give the --out_dir of a sweep or a run")
    manifest, warning = stored_manifest(folder)
    if manifest:
        return manifest, warning
    if RunFolder(folder).started:
        config = RunFolder(folder).config()
        options = {k: v for k, v in config.get("options", {}).items() if v is not None}
        run = SweepRun(folder, options, options.pop("random_seed", 0))
        return Manifest(str(config.get("game")), [run]), ""
    configs = {path: _config(path) for path in _run_folders(folder)}
    if not configs:
        why = warning or f"{folder} has no {MANIFEST}, and no run's {CONFIG} in or below it"
        raise InputError(f"{why}: give the --out_dir of a sweep, or a folder of runs")
    return _as_sweep(configs), warning and f"{warning}. These are the runs that began"


def _run_folders(folder: Path) -> list[Path]:
    found, seen = [], set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        is_run = CONFIG in files and (STATUS in files or METRICS in files)
        if is_run and real not in seen:
            found.append(Path(parent))
        folders[:] = [] if is_run or real in seen else sorted(f for f in folders if f[0] != ".")
        seen.add(real)
        if len(seen) > MOST_FOLDERS:
            raise InputError(f"{folder} has over {MOST_FOLDERS:,} folders: give one of them")
    return found


def _config(folder: Path) -> dict[str, Any]:
    with suppress(InputError):  # Reading the run's result names the damage.
        return RunFolder(folder).config()
    return {}


def _as_sweep(configs: dict[Path, dict[str, Any]]) -> Manifest:
    """An option that any run was given stands for all, with the value that each resolved."""
    given = (name for c in configs.values() for name in c.get("given", c.get("options", ())))
    names = [name for name in dict.fromkeys(given) if name not in INCIDENTAL]
    games = list(dict.fromkeys(str(c["game"]) for c in configs.values() if "game" in c))
    runs = []
    for folder, config in configs.items():
        resolved = config.get("options", {})
        options = {"game": config.get("game")} if len(games) > 1 else {}
        options |= {name: resolved.get(name) for name in names}
        runs.append(SweepRun(folder, options, resolved.get("random_seed") or 0))
    return Manifest(", ".join(games), runs)
