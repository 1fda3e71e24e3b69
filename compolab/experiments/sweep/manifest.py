"""A sweep's list of runs, sweep.json, and finding the runs again if that file is lost."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from compolab.errors import InputError
from compolab.experiments.sweep.grid import Values, canonical
from compolab.experiments.sweep.plan import Defaults
from compolab.experiments.sweep.run import SweepRun
from compolab.files.damage import DamagedError
from compolab.files.identity import Accepted
from compolab.files.migrations import FORMAT_VERSION, migrate
from compolab.files.runs import CONFIG, RunFolder
from compolab.files.writing import write_json

MANIFEST = "sweep.json"
COPY = ".sweep.json"


@dataclass(frozen=True)
class Manifest:
    game: str
    runs: list[SweepRun]
    """Every run ever asked for, in the order asked, started or not."""
    defaults: Defaults = field(default_factory=dict)
    accepted: Accepted = field(default_factory=dict)
    stack_size: int | None = None
    """The last --stack_size given."""


def write_manifest(directory: Path, manifest: Manifest) -> None:
    runs = [
        {"folder": run.folder.relative_to(directory).as_posix()}
        | {"options": run.options, "seed": run.seed, "stack": run.stack}
        for run in manifest.runs
    ]
    stored = {"format_version": FORMAT_VERSION, **vars(manifest), "runs": runs}
    for name in (MANIFEST, COPY):
        write_json(directory / name, stored)


def read_manifest(directory: Path, name: str = MANIFEST) -> Manifest:
    path = directory / name
    if not path.is_file():
        raise InputError(f"{directory} is not a sweep's folder: it has no {MANIFEST}")
    try:
        stored = migrate(path, "sweep", json.loads(path.read_bytes()))
        runs = [
            SweepRun(directory / x["folder"], dict(x["options"]), int(x["seed"]), x.get("stack"))
            for x in stored["runs"]
        ]
        defaults, accepted = (dict(stored.get(key, {})) for key in ("defaults", "accepted"))
        return Manifest(stored["game"], runs, defaults, accepted, stored.get("stack_size"))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedError(path, repr(error)) from None


def stored_manifest(directory: Path) -> tuple[Manifest | None, str]:
    """sweep.json or else its copy, if there is either, and what was wrong with the first."""
    try:
        if (directory / MANIFEST).exists():
            return read_manifest(directory), ""
        problem = ""
    except DamagedError as error:
        problem = str(error)
    if (directory / COPY).is_file():
        with suppress(DamagedError):
            copy = read_manifest(directory, COPY)
            # `rm -r DIR/*` deletes a sweep, but leaves the hidden copy behind.
            if any(run.folder.exists() for run in copy.runs):
                problem = problem or f"{directory / MANIFEST} is missing"
                return copy, f"{problem}. Its copy {COPY} is used instead"
    return None, problem


def open_manifest(directory: Path, game: str) -> tuple[Manifest, str]:
    """The sweep of `game` in a folder, perhaps an empty one, and a warning if it was rebuilt."""
    if directory.is_file() or RunFolder(directory).started:
        raise InputError(f"{directory} is not a sweep's folder: choose another --out_dir")
    manifest, problem = stored_manifest(directory)
    if not manifest and (manifest := _rebuilt(directory)):
        problem = problem or f"{directory / MANIFEST} is missing"
        problem += f". It is rebuilt from the {len(manifest.runs)} runs that began"
    if manifest and manifest.game != game:
        raise InputError(f"{directory} holds a sweep of {manifest.game}: choose another --out_dir")
    return manifest or Manifest(game, []), problem


def _rebuilt(directory: Path) -> Manifest | None:
    game, runs = "", []
    defaults: Defaults = {}
    for folder in (path.parent for path in directory.glob(f"*/seed_*/{CONFIG}")):
        if seed := re.fullmatch(r"seed_(\d+)", folder.name):
            with suppress(DamagedError):
                config = RunFolder(folder).config()
                game = config["game"]
                runs.append(SweepRun(folder, _given_options(config, folder), int(seed[1])))
                if "execution" in config:
                    defaults.setdefault(runs[-1].preset, {"preset": config["options"]["preset"]})
    runs.sort(key=lambda run: (run.folder.parent, run.seed))
    return Manifest(game, runs, defaults) if runs else None


def _given_options(config: dict[str, Any], folder: Path) -> Values:
    """The options that the user gave the sweep, without those that it added for this run."""
    options = {}
    for name in config.get("given", config["options"]):
        value = config["options"].get(name)
        if name in ("random_seed", "out_dir", "accept_changes"):
            continue
        if name in ("checkpoint_dir", "tensorboard_dir"):
            value = str(value).removesuffix(f"/{folder.parent.name}/{folder.name}")
        if (name, value) != ("tensorboard_dir", "runs"):
            options[name] = "none" if value in (None, []) else canonical(name, value)
    return options
