"""A sweep's list of runs, sweep.json. Reading it needs no torch."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from compolab.errors import InputError
from compolab.files.migrations import FORMAT_VERSION, migrate
from compolab.files.runs import DamagedError
from compolab.files.writing import write_json

MANIFEST = "sweep.json"
SPARE = ".sweep.json"
LOG = "log.txt"


@dataclass(frozen=True)
class SweepRun:
    """`folder` includes the sweep's own. `options` are those the user gave, without the seed."""

    folder: Path
    options: dict[str, Any]
    seed: int
    stack: int | None = field(default=None, compare=False)
    """The number of the stack that it was planned into."""
    inputs: dict[str, str] = field(default_factory=dict, compare=False, repr=False)
    files: dict[str, str] = field(default_factory=dict, compare=False, repr=False)
    """These two are what its check found. They go to its worker, and aren't stored."""

    @property
    def preset(self) -> str:
        return preset_of(self.options)


StackedRuns = list[SweepRun]
Accepted = dict[str, list[str]]
"""By an input's name, the digests that the user has declared to give equal results."""


@dataclass(frozen=True)
class Manifest:
    game: str
    runs: list[SweepRun]
    """Every run ever asked for, in the order asked, started or not."""
    defaults: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The game's defaults when the sweep began, by the preset that a cell names, or ""."""
    accepted: Accepted = field(default_factory=dict)
    stack_size: int | None = None
    """The last --stack_size given."""


def preset_of(options: Mapping[str, Any]) -> str:
    return str(options.get("preset", ""))


def read_manifest(directory: Path, name: str = MANIFEST) -> Manifest:
    path = directory / name
    if not path.is_file():
        raise InputError(f"{directory} is not a sweep's folder: it has no {MANIFEST}")
    try:
        return _from_stored(directory, migrate(path, "sweep", json.loads(path.read_bytes())))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedError(path, repr(error)) from None


def _from_stored(directory: Path, stored: dict[str, Any]) -> Manifest:
    runs = [
        SweepRun(
            directory / run["folder"], dict(run["options"]), int(run["seed"]), run.get("stack")
        )
        for run in stored["runs"]
    ]
    defaults, accepted = (dict(stored.get(key, {})) for key in ("defaults", "accepted"))
    return Manifest(stored["game"], runs, defaults, accepted, stored.get("stack_size"))


def write_manifest(directory: Path, manifest: Manifest) -> None:
    runs = [
        {"folder": run.folder.relative_to(directory).as_posix()}
        | {"options": run.options, "seed": run.seed, "stack": run.stack}
        for run in manifest.runs
    ]
    for name in (MANIFEST, SPARE):
        stored = {"format_version": FORMAT_VERSION, **vars(manifest), "runs": runs}
        write_json(directory / name, stored)
