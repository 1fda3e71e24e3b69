"""Bringing what any release stored up to today's format. Every reader goes through `migrate`.

To rename an option or a weight, raise `FORMAT_VERSION`, add a step to `_STEPS`, and store a fixture
of the new format under tests/saved. Files are migrated in memory, and stay as they are on disk.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from compolab.errors import InputError

FORMAT_VERSION = 3

Kind = Literal["config", "checkpoint", "sweep", "jobs"]
Stored = dict[str, Any]


def migrate(path: Path, kind: Kind, stored: Any) -> Stored:
    """The content of the file at `path`, as today's version would have written it."""
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{path} was not written by compolab: it has no format_version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this compolab reads up to {FORMAT_VERSION}: upgrade"
        )
    try:
        for old in range(version, FORMAT_VERSION):
            stored = _STEPS[old].get(kind, dict)(stored) | {"format_version": old + 1}
    except (KeyError, TypeError, AttributeError, StopIteration) as error:
        raise InputError(f"{path} is damaged: {error!r}") from None
    return stored


def _config_from_1(config: Stored) -> Stored:
    if "input_shape" not in config:  # A stock EGG game's, which has only its options.
        return config
    options = config["options"]
    has_images = len(config["input_shape"]) == 3
    # The default preset was "quick", so naming it is the same as naming none.
    given = [name for name in config["given"] if (name, options[name]) != ("preset", "quick")]
    return config | {
        "given": given,
        "headline": ["acc_attr" if "n_attributes" in options else "acc", "topsim"],
        "input": "images" if has_images else options.get("encoding", "attributes"),
        "eos": None,
    }


_WEIGHTS_OF_1 = {
    "sender.agent.0.": "sender.hidden_layer.0.",
    "sender.agent.1.": "sender.hidden_layer.1.",
    "sender.agent.2.": "sender.logits_layer.0.",
    "sender.output.": "sender.logits_layer.",
}


def _checkpoint_from_1(checkpoint: Stored) -> Stored:
    moments = checkpoint["optimizer"]
    if checkpoint["optimizer_kind"] == "adam":
        step = next(state["steps"] for state in moments.values() if "steps" in state)
        moments = {
            name: {"step": step.clone(), "exp_avg": state["mean"], "exp_avg_sq": state["square"]}
            for name, state in moments.items()
        }
    return checkpoint | {
        "model": _renamed(checkpoint["model"], _WEIGHTS_OF_1),
        "optimizer": _renamed(moments, _WEIGHTS_OF_1),
        "settings": {},
        "callbacks": {},
        "preset": "quick",  # Format 1 went on from any checkpoint with that one.
    }


def _sweep_from_1(sweep: Stored) -> Stored:
    return {"defaults": {"": {"preset": "quick"}}} | sweep


_FREQUENCY = re.compile("freq|count|prob", re.IGNORECASE)
_REPEATED_ROWS = (
    "an older compolab scored this run. If its --dataset repeats rows, each copy counted as an "
    "object: train it again in a new folder"
)


def _options_from_2(options: Stored) -> Stored:
    """A run's options, or the defaults that a sweep keeps. Noise never changed an EOS."""
    kept = {name: value for name, value in options.items() if name != "distributed_port"}
    return {"noise_eos": "protect"} | kept


def _config_from_2(config: Stored) -> Stored:
    if "input_shape" not in config:  # An EGG game's, which has only its options.
        if config.get("options", {}).get("noise_eos") == "auto":
            config["options"]["noise_eos"] = "protect"
        return config
    options = _options_from_2(config["options"])
    if config["eos"] is None:  # Then --noise_eos has no effect, and runs store its default.
        options["noise_eos"] = "corrupt"
    if options.get("estimator", "gumbel") == "gumbel" and "entropy_bonus" in options:
        options["entropy_bonus"] = 0.0  # Only REINFORCE had one.
    is_ours = config["game"] in ("games.reconstruction", "games.referential")
    is_table = is_ours and config["input"] == "attributes" and options["dataset"] != "grid"
    if is_table and any(map(_FREQUENCY.search, config["attributes"])):
        options["features"] = list(config["attributes"])  # That column was an attribute.
    warnings = [_REPEATED_ROWS] if is_table else []
    return config | {"options": options, "warnings": warnings, "scored_per_row": is_table}


def _checkpoint_from_2(checkpoint: Stored) -> Stored:
    is_image_game = "receiver.present.weight" in checkpoint["model"]
    if is_image_game and checkpoint.get("preset") == "default":
        return checkpoint | {"preset": "cycled"}
    return checkpoint


def _sweep_from_2(sweep: Stored) -> Stored:
    defaults = sweep["defaults"]
    for preset, kept in defaults.items():
        if kept.keys() != {"preset"}:  # Format 1 kept only the preset's name, and that stays so.
            defaults[preset] = _options_from_2(kept)
        if kept.get("estimator") == "gumbel":
            defaults[preset]["entropy_bonus"] = None  # REINFORCE's 0.05, and none for another.
    for run in sweep["runs"]:
        run["options"].pop("distributed_port", None)
        if run["options"].get("attach"):
            defaults[""] = {"noise_eos": "protect"}
    return sweep


def _renamed(values: Stored, prefixes: dict[str, str]) -> Stored:
    def rename(key: str) -> str:
        old = next(filter(key.startswith, prefixes), None)
        return key if old is None else prefixes[old] + key.removeprefix(old)

    return {rename(key): value for key, value in values.items()}


_STEPS: dict[int, dict[Kind, Callable[[Stored], Stored]]] = {
    1: {"config": _config_from_1, "checkpoint": _checkpoint_from_1, "sweep": _sweep_from_1},
    2: {"config": _config_from_2, "checkpoint": _checkpoint_from_2, "sweep": _sweep_from_2},
}
