"""Whether a sweep's data, input files and source are still those that its runs used."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from compolab.errors import InputError
from compolab.experiments.sweep.checks import ask, describe
from compolab.experiments.sweep.game import SweptGame
from compolab.experiments.sweep.manifest import Accepted, SweepRun
from compolab.experiments.sweep.workers import Worker
from compolab.files.records import SOURCE, input_name
from compolab.files.runs import CHECKPOINT, RunFolder

Held = dict[Path, dict[str, Any]]


def held_configs(runs: Sequence[SweepRun]) -> Held:
    """The configs of the runs that have something to lose: a result or a checkpoint."""
    configs = {}
    for run in runs:
        with suppress(InputError):  # A damaged run trains anew.
            folder = RunFolder(run.folder)
            if folder.status()["state"] == "finished" or (run.folder / CHECKPOINT).is_file():
                configs[run.folder] = folder.config()
    return configs


def check_sameness(
    game: SweptGame,
    worker: Worker,
    runs: Sequence[SweepRun],
    held: Held,
    accepted: Accepted,
    accept_changes: bool,
) -> Accepted:
    """Refuse by name what has changed, or else return `accepted` with those changes added."""
    accepted, refused = dict(accepted), []
    for name, was, now in _digests(game, worker, runs, held):
        if was == now or {was, now} <= set(equal := accepted.get(name, [])):
            continue
        if accept_changes:
            accepted[name] = list(dict.fromkeys([*equal, was, now]))
        elif name not in refused:
            refused.append(name)
    if refused:
        raise InputError(
            f"{' and '.join(refused)} changed since this sweep began: undo that, choose another "
            "--out_dir, or add --accept_changes if it changes no result"
        )
    return accepted


def unrecorded_neighbours(
    runs: Sequence[SweepRun], held: Held, missing: Collection[SweepRun]
) -> list[SweepRun]:
    """For each cell that grows, a run from before inputs were recorded. Its game compares it."""
    growing = {run.folder.parent for run in missing}
    old = (run for run in runs if "execution" in held.get(run.folder, ()))
    by_cell = {run.folder.parent: run for run in old if "inputs" not in held[run.folder]}
    return [run for cell, run in by_cell.items() if cell in growing]


def _digests(
    game: SweptGame, worker: Worker, runs: Sequence[SweepRun], held: Held
) -> Iterator[tuple[str, str, str]]:
    """Each recorded input's name and digest, and the digest that its run would get now."""
    witnesses: dict[object, SweepRun] = {}
    for run in runs:
        paths = frozenset(value for value in run.options.values() if isinstance(value, str))
        for key, digest in held.get(run.folder, {}).get("inputs", {}).items():
            witnesses.setdefault((key, digest, None if key == SOURCE else paths), run)
    if witnesses:
        describe(game, worker)
    for run in {run.folder: run for run in witnesses.values()}.values():
        try:
            with TemporaryDirectory() as empty:
                now = ask(game, worker, run.options, "check", replace(run, folder=Path(empty)))
        except InputError:  # Its data may be gone. That matters only to a run that has to train.
            continue
        for key, was in held[run.folder]["inputs"].items():
            yield input_name(key, run.options), was, now.inputs.get(key, was)
