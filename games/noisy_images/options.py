"""The image game's options and presets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from compolab.errors import InputError
from games.flags import Presets, flag
from games.kinds import probability, weight, whole
from games.parts.data_options import ImageOptions

# On pretrained vision, minimise the exact expected loss, with an entropy bonus and a KL term that
# falls to 0. While the KL is strong the sender stays unsure, so noise can reshape its language.
DEFAULT = {
    "vocab_size": 5,
    "vision": "pretrained",
    "vision_updates": 1000,
    "min_vision_acc": 0.9,
    "pixels": "centred",
    "receiver_layers": 0,
    "estimator": "exact",
    "entropy_bonus": 0.2,
    "kl_start": 0.5,
    "kl_updates": 4000,
    "batch_size": 16,
    "lr": 3e-3,
    "n_epochs": 4,
    "updates_per_epoch": 1000,
}
# What `default` changes for an estimator that samples. Its noisy gradients need a weaker KL.
SAMPLED = {"kl_start": 0.3, "kl": 0.05, "batch_size": 64}
# What it changes for three or more --features. Under the full KL and noise, some are never named.
MANY_FEATURES = {"kl_start": 0.3, "kl_updates": 3000, "batch_size": 64}
# What it changes for a timm backbone. Under the full KL, the pair drops whole attributes.
BACKBONE = {
    "kl_start": 0.2,
    "kl_updates": 1000,
    "batch_size": 64,
    "lr": 3e-3,
    "n_epochs": 3,
    "updates_per_epoch": 500,
}

PAPER = {
    "dataset": "rendered_shapes3d",
    "vocab_size": 5,
    "straight_through": 0.5,
    "kl": 0.01,
    "pixels": "unit",
    "lr": 1e-4,
    "n_epochs": 100,
    "updates_per_epoch": 2000,
    "eval_messages": "sample",
}
QUICK = PAPER | {
    "pixels": "centred",
    "lr": 1e-3,
    "n_epochs": 5,
    "updates_per_epoch": 1000,
    "noise_warmup": 2500,
    "eval_messages": "argmax",
}
# Phases with noise and a strong KL favour a compositional language. Noise-free phases between them
# let the convolutions learn to tell similar shapes apart.
COMPOSITIONAL = QUICK | {
    "lr": 2e-3,
    "receiver_layers": 0,
    "n_epochs": 7,
    "updates_per_epoch": 1400,
    "noise": 0.25,
    "noise_warmup": 2800,
    "noise_cycle": [950, 450],
    "noise_kl": 0.38,
    "eval_messages": "sample",
}
# The same phases with smaller batches and relaxed messages, which train the convolutions faster.
# At --noise 0 the strong KL stays, and harms the agents. So that run is not a fair control.
CYCLED = QUICK | {
    "batch_size": 16,
    "lr": 2e-3,
    "receiver_layers": 0,
    "straight_through": 0.0,
    "temperature": 2.0,
    "kl": 0.03,
    "noise_warmup": 1000,
    "noise_cycle": [700, 300],
    "noise_kl": 0.2,
}
# Receiver resets and noise push each symbol to name one feature. The second half has no noise, so
# that the convolutions learn to tell similar shapes apart. Each symbol has its own network, so the
# one that names the shape can ignore the hue.
ZERO_SHOT = CYCLED | {
    "sender_layers": "separate",
    "receiver_reset": 250,
    "batch_size": 32,
    "lr": 3e-3,
    "l2": 0.002,
    "n_epochs": 4,
    "noise": 0.1,
    "noise_warmup": 0,
    "noise_cycle": [2000, 2000],
    "noise_kl": 0.0,
}


@dataclass(frozen=True, kw_only=True)
class NoisyImageOptions(ImageOptions):
    """A sender describes an image through a noisy channel, and a receiver names its features.

    With --estimator gumbel or reinforce, the default preset has --kl_start 0.3 --kl 0.05
    --batch_size 64.
    """

    PRESETS: ClassVar[Presets] = {
        "default": DEFAULT,
        "quick": QUICK,
        "paper": PAPER,
        "compositional": COMPOSITIONAL,
        "cycled": CYCLED,
        "zero_shot": ZERO_SHOT,
    }

    encoding: str = flag(
        "attributes", ("attributes", "class"), "--dataset symbolic: a one-hot per attribute, or one"
    )
    min_vision_acc: float = flag(
        0.0,
        probability,
        "refuse pretrained vision with a lower test accuracy; 0 if you give --vision_updates",
        incidental=True,
    )
    sender_layers: str = flag(
        "shared", ("shared", "separate"), "one network for all symbols, or one for each"
    )
    receiver_layers: int = flag(2, whole(0, 32), "dense layers after the receiver's first")
    l2: float = flag(0.0003, weight, "the weight of the L2 term")
    l2_norm: str = flag(
        "squared", ("squared", "plain"), "the L2 term: the agents' squared norms, or their norms"
    )

    @classmethod
    def resolve(cls, given: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> Self:
        defaults = cls.defaults(given.get("preset")) if defaults is None else defaults
        # Not by the preset's name: a stored sweep's `default` may be an earlier recipe.
        if defaults["estimator"] != "exact":
            return super().resolve(given, defaults)
        defaults = {**defaults, **_changes_to_default(given)}
        chose_kl = given.keys() & {"kl", "kl_start"}
        learns_from_pixels = given.get("vision", defaults["vision"]) == "learned"
        if learns_from_pixels and given.get("dataset") != "symbolic" and not chose_kl:
            raise InputError(
                f"{'--tile' if given.get('tile') else '--vision learned'} needs the convolutions "
                "to learn in the game, which the default preset's KL prevents: add --preset quick"
            )
        return super().resolve(given, defaults)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dataset == "symbolic":
            self.refuse_image_flags()
            if self.train_fraction != ImageOptions.train_fraction:
                raise InputError(
                    "--train_fraction splits images: symbolic input has only --holdout"
                )
        elif self.encoding == "class":
            raise InputError("--encoding class needs --dataset symbolic")


def _changes_to_default(given: Mapping[str, Any]) -> dict[str, Any]:
    """The values of the default preset that don't suit the flags `given`. Never by `--noise`."""
    changes: dict[str, Any] = {}
    if given.get("dataset") == "symbolic" or given.get("tile"):
        changes["vision"] = "learned"  # There are no fixed images to pretrain on.
    if {**changes, **given}.get("vision", "pretrained") != "pretrained":
        changes["vision_updates"] = ImageOptions.vision_updates
        changes["l2"] = 0.0  # On smaller inputs, L2 and a strong KL shrink the weights to 0.
    if "vision_updates" in given:
        changes["min_vision_acc"] = 0.0
    if len(given.get("features") or ()) > 2:
        changes |= MANY_FEATURES
    if given.get("vision", "").startswith("timm:"):
        changes |= BACKBONE
    if given.get("estimator", "exact") != "exact":
        changes |= SAMPLED
    return changes
