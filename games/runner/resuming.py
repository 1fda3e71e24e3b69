"""What a run takes from its folder or from a checkpoint, and whether it may go on there."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch

from compolab.errors import InputError
from compolab.files import runs
from compolab.files.damage import DamagedError
from compolab.files.runs import RunFolder
from games.options import Options
from games.parts import checkpoints
from games.runner.run import Run


def options_of(config: dict[str, Any], options: type[Options]) -> dict[str, Any]:
    """A stored run's options. One that its game has gained since then has its plain default."""
    stored = {each.name: config["options"].get(each.name, each.default) for each in fields(options)}
    return json.loads(json.dumps(stored))


def stored_preset(folder: RunFolder, given: dict[str, Any]) -> str | None:
    """The preset that a run goes on with if no flag names one."""
    if folder.started:
        config = folder.config()
        return None if "preset" in config.get("given", ()) else config["options"].get("preset")
    if "load_from_checkpoint" in given:  # Another preset could have another network.
        return checkpoints.load(Path(given["load_from_checkpoint"])).get("preset")
    return None


def inherited(
    folder: RunFolder, game: str, options: type[Options], given: dict[str, Any], preset: str
) -> dict[str, Any]:
    """The options that a run takes from its folder or checkpoint, where no flag gives them."""
    if not folder.started:
        if "load_from_checkpoint" not in given:
            return {}
        # Another seed would split anew, and so test on objects that the weights have seen.
        split = checkpoints.load(Path(given["load_from_checkpoint"]))["split"]
        return {"random_seed": split["random_seed"]}
    config = folder.config()
    if config["game"] != game:
        raise InputError(f"--out_dir holds a run of {config['game']}: use a new folder")
    stored = options_of(config, options)
    names = {"random_seed", "threads"}
    if stored["preset"] == preset:
        # A run keeps the defaults that it began with, whatever this version's are.
        names |= stored.keys() - {*config["given"], *options.with_role("incidental")}
    values = {name: stored[name] for name in names}
    if "kernel" in options.RESOLVED and config["execution"]["kernel"] == "torch":
        values["kernel"] = "torch"
    if config["execution"]["device"] == "cpu" and torch.cuda.is_available():
        values["no_cuda"] = True
    return values


def check(run: Run, elsewhere: bool = False) -> None:
    """Refuse to put `run` in a folder that holds anything else."""
    folder, options, new = run.folder, run.options, run.config()
    ignored = [*options.with_role("incidental"), *options.RESOLVED]
    old = folder.config() if folder.started else {}
    if new["options"].get("features") == list(old.get("attributes", ())):
        ignored.append("features")  # The flag names the attributes that the run has.
    folder.check_same(
        new,
        defaults={each.name: each.default for each in fields(options)},
        ignore=ignored,
        accept_changes=options.accept_changes,
    )
    if not (old and (checkpoint := folder.path / runs.CHECKPOINT).is_file()):
        return
    for label, key in (("--kernel", "kernel"), ("device", "device")):
        was, now = old["execution"][key], new["execution"][key]
        if was != now and not (run.ended or elsewhere):
            raise InputError(
                f"{folder.path} holds a run with {label} {was} (now {now}): undo that, or use a "
                "new folder"
            )
    planned = old["options"]["n_epochs"]
    if options.n_epochs < planned:
        done = checkpoints.load(checkpoint)["epoch"]
        if options.n_epochs <= done:
            raise InputError(
                f"{folder.path} has trained {done} of {planned} epochs: keep that --n_epochs, or "
                f"ask for at least {done + 1}"
            )


def damage_of(run: Run) -> DamagedError | None:
    """The folder's damage, or a log that has lost lines from before the checkpoint."""
    folder, resumes = run.folder, not run.ended
    if damage := folder.damage(resumes):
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
    sizes = [run.options.senders, run.options.receivers] if run.options.is_population else None
    if (stored := checkpoint.get("population")) != sizes:
        held = "--senders {} --receivers {}".format(*stored or (1, 1))
        raise InputError(f"--load_from_checkpoint has {held}: give the same population's flags")
    if checkpoint["optimizer_kind"] != run.structure.optimizer:
        raise InputError(f"--load_from_checkpoint needs --optimizer {checkpoint['optimizer_kind']}")
    return checkpoint
