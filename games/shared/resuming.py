"""Whether a run may go on in a folder, and what it then takes from there."""

from pathlib import Path
from typing import Any

import torch

from callbacks import checkpoints
from compolab import runs
from compolab.errors import InputError
from compolab.runs import RunFolder
from games.shared.options import INCIDENTAL, Options

# These are compared by what they came to, and not by how they were spelled.
_BY_OUTCOME = ("n_epochs", "dataset", "kernel", "no_cuda")


def inherited(folder: RunFolder, game: str, given: dict[str, Any]) -> dict[str, Any]:
    """The options that a run takes from its folder or checkpoint, where no flag gives them."""
    stored: dict[str, Any] = {}
    if folder.started:
        config = folder.config()
        if config["game"] != game:
            raise InputError(f"--out_dir holds a run of {config['game']}: name another")
        stored = {name: config["options"][name] for name in ("random_seed", "threads")}
        if config["options"]["preset"] == given.get("preset", "quick"):
            # A run keeps the defaults that it began with, whatever this version's are.
            kept = config["options"].keys() - {*config["given"], *INCIDENTAL}
            stored |= {name: config["options"][name] for name in kept}
        if "kernel" in config["options"] and config["execution"]["kernel"] == "torch":
            stored["kernel"] = "torch"
        if config["execution"]["device"] == "cpu" and torch.cuda.is_available():
            stored["no_cuda"] = True
    elif "load_from_checkpoint" in given:
        # Another seed would split anew, and so test on objects that the weights have seen.
        split = checkpoints.load(Path(given["load_from_checkpoint"]))["split"]
        stored = {"random_seed": split["random_seed"]}
    return {name: value for name, value in stored.items() if given.get(name, "auto") == "auto"}


def check(folder: RunFolder, new: dict[str, Any], options: type[Options], ended: bool) -> None:
    """Refuse to put the run whose config is `new` in a folder that holds anything else."""
    if not folder.started:
        for name in (runs.METRICS, runs.CHECKPOINT, runs.LANGUAGE, runs.SAMPLES):
            if (folder.path / name).exists():
                raise InputError(f"--out_dir {folder.path} holds a {name} but no run: name another")
        return
    old, checkpoint = folder.config(), folder.path / runs.CHECKPOINT
    # An option that was added after the run was stored had its default there.
    stored = vars(options(**old["options"]))
    facts = {
        f"--{name}": (stored[name], value)
        for name, value in new["options"].items()
        if name not in (*INCIDENTAL, *_BY_OUTCOME)
    }
    facts["--dataset"] = old["dataset"], new["dataset"]
    if checkpoint.is_file() and not ended:
        for label, key in (("--kernel", "kernel"), ("device", "device")):
            facts[label] = old["execution"][key], new["execution"][key]
    changed = [f"{label} {was} (now {now})" for label, (was, now) in facts.items() if was != now]
    if not changed and old["meanings_crc32"] != new["meanings_crc32"]:
        changed = ["other objects in its --dataset"]
    if changed:
        raise InputError(
            f"{folder.path} holds a run with {', '.join(changed)}: undo that, or use a new folder"
        )

    if new["options"]["n_epochs"] < stored["n_epochs"] and checkpoint.is_file():
        done = checkpoints.load(checkpoint)["epoch"]
        if new["options"]["n_epochs"] <= done:
            raise InputError(
                f"{folder.path} has trained {done} of {stored['n_epochs']} epochs: keep that "
                f"--n_epochs, or ask for at least {done + 1}"
            )
