"""Listing the runs in a folder: a sweep, a single run, or runs at any depth."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from compolab.errors import InputError
from compolab.experiments.report.settings import distinct
from compolab.experiments.sweep.manifest import MANIFEST, Manifest, stored_manifest
from compolab.experiments.sweep.run import SweepRun
from compolab.files.identity import INCIDENTAL
from compolab.files.runs import CONFIG, METRICS, STATUS, RunFolder

MOST_FOLDERS = 200_000


def find_runs(folder: Path) -> tuple[Manifest, str]:
    """The runs with the options that they were given, and a warning if sweep.json is damaged."""
    if not folder.is_dir():
        raise InputError(f"{folder} does not exist: give the --out_dir of a sweep or a run")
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
    return _as_sweep(configs), warning and f"{warning}. Only the runs that started are reported"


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
    with suppress(InputError):  # `read_run` reports the damage.
        return RunFolder(folder).config()
    return {}


def _as_sweep(configs: dict[Path, dict[str, Any]]) -> Manifest:
    games = distinct(str(config["game"]) for config in configs.values() if "game" in config)
    runs = []
    for folder, config in configs.items():
        resolved = config.get("options", {})
        given = [name for name in config.get("given", resolved) if name not in INCIDENTAL]
        options = {"game": config.get("game")} if len(games) > 1 else {}
        options |= {name: resolved.get(name) for name in given}
        runs.append(SweepRun(folder, options, resolved.get("random_seed") or 0))
    return Manifest(", ".join(games), runs)
