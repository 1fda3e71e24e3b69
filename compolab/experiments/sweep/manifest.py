"""A sweep's list of runs, sweep.json. Reading it needs no torch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compolab.errors import InputError
from compolab.files import write_json
from compolab.runs import FORMAT_VERSION, check_version

MANIFEST = "sweep.json"
LOG = "log.txt"


@dataclass(frozen=True)
class Run:
    """`folder` includes the sweep's own. `options` are those the user gave, without the seed."""

    folder: Path
    options: dict[str, Any]
    seed: int


@dataclass(frozen=True)
class Manifest:
    """Every run ever asked for, in the order asked, started or not."""

    game: str
    runs: list[Run]


def read_manifest(directory: Path) -> Manifest:
    path = directory / MANIFEST
    if not path.is_file():
        raise InputError(f"{directory} is not a sweep's folder: it has no {MANIFEST}")
    try:
        stored = json.loads(path.read_bytes())
        check_version(path, stored.get("format_version"))
        runs = [
            Run(directory / run["folder"], dict(run["options"]), int(run["seed"]))
            for run in stored["runs"]
        ]
        return Manifest(stored["game"], runs)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged: {error!r}") from None


def write_manifest(directory: Path, manifest: Manifest) -> None:
    runs = [
        {
            "folder": run.folder.relative_to(directory).as_posix(),
            "options": run.options,
            "seed": run.seed,
        }
        for run in manifest.runs
    ]
    stored = {"format_version": FORMAT_VERSION, "game": manifest.game, "runs": runs}
    write_json(directory / MANIFEST, stored)
