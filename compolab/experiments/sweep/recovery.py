"""Finding a sweep's runs again when its sweep.json is lost or damaged."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from compolab.experiments.sweep.grid import Values, canonical
from compolab.experiments.sweep.manifest import (
    MANIFEST,
    SPARE,
    Manifest,
    SweepRun,
    read_manifest,
)
from compolab.files.runs import CONFIG, DamagedError, RunFolder


def stored_manifest(directory: Path) -> tuple[Manifest | None, str]:
    """sweep.json or else its copy, if there is either, and what was wrong with the first."""
    problem = ""
    if (directory / MANIFEST).exists():
        try:
            return read_manifest(directory), ""
        except DamagedError as error:
            problem = str(error)
    if (directory / SPARE).is_file():
        with suppress(DamagedError):
            spare = read_manifest(directory, SPARE)
            # `rm -r DIR/*` leaves the hidden copy behind, of a sweep that is meant to be gone.
            if any(run.folder.exists() for run in spare.runs):
                problem = problem or f"{directory / MANIFEST} is missing"
                return spare, f"{problem}. Its copy {SPARE} takes its place"
    return None, problem


def open_manifest(directory: Path) -> tuple[Manifest | None, str]:
    """The sweep in a folder, if there is one, and a warning if it had to be rebuilt."""
    manifest, problem = stored_manifest(directory)
    if not manifest and (rebuilt := _from_runs(directory)):
        problem = problem or f"{directory / MANIFEST} is missing"
        return rebuilt, f"{problem}. It is rebuilt from the {len(rebuilt.runs)} runs that began"
    return manifest, problem


def _from_runs(directory: Path) -> Manifest | None:
    configs: dict[Path, dict[str, Any]] = {}
    for path in directory.glob(f"*/seed_*/{CONFIG}"):
        if re.fullmatch(r"seed_\d+", path.parent.name):
            with suppress(DamagedError):
                configs[path.parent] = RunFolder(path.parent).config()
    if not configs:
        return None
    manifest = Manifest(next(iter(configs.values()))["game"], [])
    for folder in sorted(configs, key=lambda folder: (folder.parent, _seed(folder))):
        config = configs[folder]
        manifest.runs.append(run := SweepRun(folder, _as_asked(config, folder), _seed(folder)))
        if "execution" in config:
            manifest.defaults.setdefault(run.preset, {"preset": config["options"]["preset"]})
    return manifest


def _seed(folder: Path) -> int:
    return int(folder.name.removeprefix("seed_"))


def _as_asked(config: dict[str, Any], folder: Path) -> Values:
    """The options that the sweep was given, less what it added for this run."""
    options = {}
    for name in config.get("given", config["options"]):
        value = config["options"].get(name)
        if name in ("random_seed", "out_dir", "accept_changes"):
            continue
        if name in ("checkpoint_dir", "tensorboard_dir"):
            value = str(value).removesuffix(f"/{folder.parent.name}/{folder.name}")
        if (name, value) != ("tensorboard_dir", "runs"):
            options[name] = "none" if value is None else canonical(name, value)
    return options
