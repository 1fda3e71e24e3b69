"""The image game's options and presets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from compolab.errors import InputError
from games.flags import Presets, flag
from games.kinds import weight, whole
from games.parts.data_options import ImageOptions

# On pretrained vision, minimise the exact expected loss, with an entropy bonus and a KL term that
# falls to 0. While the KL is strong the sender stays unsure, so noise can reshape its language.
DEFAULT = {
    "vocab_size": 5,
    "vision": "pretrained",
    "vision_updates": 1000,
    "pixels": "centred",
    "receiver_layers": 0,
    "estimator": "exact",
    "entropy_bonus": 0.2,
    "kl_start": 0.6,
    "kl_updates": 3000,
    "batch_size": 16,
    "lr": 3e-3,
    "n_epochs": 4,
    "updates_per_epoch": 1000,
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
# Under noise and a strong KL, only a compositional language is stable. Noise-free phases let the
# convolutions learn to tell similar shapes apart. Each epoch ends with one.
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
# The same cycle in smaller batches. Relaxed messages teach the convolutions sooner.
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
# New receivers and noise push each symbol to name one feature, and a calm second half lets the
# convolutions tell similar shapes apart. Layers that name only shapes are less misled by a new hue.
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
    """A sender describes an image through a noisy channel, and a receiver names its features."""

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
        defaults = dict(cls.defaults(given.get("preset")) if defaults is None else defaults)
        if given.get("dataset") == "symbolic" or given.get("tile"):
            defaults["vision"] = "learned"  # There are no fixed images to pretrain on.
        if given.get("vision", defaults["vision"]) != "pretrained":
            defaults["vision_updates"] = ImageOptions.vision_updates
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
