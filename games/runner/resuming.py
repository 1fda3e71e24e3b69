"""Whether a run may go on in a folder, and what it then takes from there."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch

from callbacks import checkpoints
from compolab.errors import InputError
from compolab.files import runs
from compolab.files.damage import find_damage
from compolab.files.records import input_name
from compolab.files.runs import DamagedError, RunFolder
from games.options import Options
from games.runner.config import make_config
from games.runner.run import Run
from games.spec import GameSpec


def options_of(config: dict[str, Any], options: type[Options]) -> dict[str, Any]:
    """A stored run's options. One that its game has gained since then had its default there."""
    defaults = {field.name: field.default for field in fields(options)}
    stored = {name: config["options"].get(name, default) for name, default in defaults.items()}
    return json.loads(json.dumps(stored))


def preset(folder: RunFolder) -> str | None:
    """The preset that was the default when the folder's run began, unless a flag named one."""
    config = folder.config()
    return None if "preset" in config.get("given", ()) else config["options"].get("preset")


def preset_of_checkpoint(spec: GameSpec, given: dict[str, Any]) -> str | None:
    """Another preset could have another network, or end before the checkpoint's epoch."""
    name = checkpoints.load(Path(given["load_from_checkpoint"])).get("preset")
    return name if name in spec.options.PRESETS else None


def inherited(
    folder: RunFolder, spec: GameSpec, given: dict[str, Any], preset: str
) -> dict[str, Any]:
    """The options that a run takes from its folder or checkpoint, where no flag gives them."""
    if not folder.started:
        if "load_from_checkpoint" not in given:
            return {}
        # Another seed would split anew, and so test on objects that the weights have seen.
        split = checkpoints.load(Path(given["load_from_checkpoint"]))["split"]
        return {"random_seed": split["random_seed"]}
    config = folder.config()
    if config["game"] != spec.name:
        raise InputError(f"--out_dir holds a run of {config['game']}: name another")
    stored = options_of(config, spec.options)
    names = {"random_seed", "threads"}
    if stored["preset"] == preset:
        # A run keeps the defaults that it began with, whatever this version's are.
        names |= stored.keys() - {*config["given"], *spec.options.with_role("incidental")}
    values = {name: stored[name] for name in names}
    if "kernel" in spec.options.RESOLVED and config["execution"]["kernel"] == "torch":
        values["kernel"] = "torch"
    if config["execution"]["device"] == "cpu" and torch.cuda.is_available():
        values["no_cuda"] = True
    return values


def check(run: Run, elsewhere: bool = False) -> None:
    """Refuse to put `run` in a folder that holds anything else."""
    folder, new = run.folder, make_config(run)
    if not folder.started:
        for name in (runs.METRICS, runs.CHECKPOINT, runs.LANGUAGE, runs.SAMPLES):
            if (folder.path / name).exists():
                raise InputError(f"--out_dir {folder.path} holds a {name} but no run: name another")
        return
    old, checkpoint = folder.config(), folder.path / runs.CHECKPOINT
    stored = options_of(old, run.spec.options)
    # The length and the device are compared below, by resolved value.
    ignored = {*run.options.with_role("incidental"), *run.options.RESOLVED, "n_epochs", "no_cuda"}
    facts = {f"--{k}": (stored[k], now) for k, now in new["options"].items() if k not in ignored}
    facts.setdefault("--dataset", (old["dataset"], new["dataset"]))
    if checkpoint.is_file() and not run.ended and not elsewhere:
        for label, key in (("--kernel", "kernel"), ("device", "device")):
            facts.setdefault(label, (old["execution"][key], new["execution"][key]))
    changed = [_change(label, was, now) for label, (was, now) in facts.items() if was != now]
    if not changed and old["meanings_crc32"] != new["meanings_crc32"]:
        changed = ["other objects in its --dataset"]
    if changed:
        raise InputError(
            f"{folder.path} holds a run with {', '.join(changed)}: undo that, or use a new folder"
        )
    # The checkpoint that a run started from has done its part, and may be gone or overwritten.
    used = {k: v for k, v in old.get("inputs", {}).items() if k != "load_from_checkpoint"}
    edited = [key for key, digest in used.items() if new["inputs"].get(key, digest) != digest]
    if edited and checkpoint.is_file() and not run.options.accept_changes:
        names = " and ".join(input_name(key, new["options"]) for key in edited)
        raise InputError(
            f"{names} changed since the run in {folder.path} began: undo that, use a new folder, "
            "or add --accept_changes if it changes no result"
        )

    if run.options.n_epochs < stored["n_epochs"] and checkpoint.is_file():
        done = checkpoints.load(checkpoint)["epoch"]
        if run.options.n_epochs <= done:
            raise InputError(
                f"{folder.path} has trained {done} of {stored['n_epochs']} epochs: keep that "
                f"--n_epochs, or ask for at least {done + 1}"
            )


def _change(label: str, was: Any, now: Any) -> str:
    is_matrix = any(isinstance(x, list) and x and isinstance(x[0], list) for x in (was, now))
    return f"another {label}" if is_matrix else f"{label} {was} (now {now})"


def damage_of(run: Run) -> DamagedError | None:
    """Also a log that has lost lines from before the checkpoint, which resuming wouldn't write."""
    folder, resumes = run.folder, not run.ended
    if damage := find_damage(folder, resumes):
        return damage
    if resumes and (folder.path / runs.CHECKPOINT).is_file():
        written = checkpoints.load(folder.path / runs.CHECKPOINT).get("logged_lines", 0)
        if (left := len(folder.lines())) < written:
            return DamagedError(folder.path / runs.METRICS, f"it has {left} of its {written} lines")
    return None


def starting_point(run: Run) -> checkpoints.Checkpoint | None:
    """The run's own checkpoint, or else the one that `--load_from_checkpoint` names."""
    own, given = run.folder.path / runs.CHECKPOINT, run.options.load_from_checkpoint
    if own.is_file():
        return checkpoints.load(own)
    if given is None:
        return None
    checkpoint = checkpoints.load(Path(given))
    if checkpoint["epoch"] >= run.options.n_epochs:
        raise InputError(
            f"--load_from_checkpoint is at epoch {checkpoint['epoch']}: ask for more --n_epochs"
        )
    if checkpoint["optimizer_kind"] != run.anatomy.optimizer:
        raise InputError(f"--load_from_checkpoint needs --optimizer {checkpoint['optimizer_kind']}")
    return checkpoint
