"""The image game's options and presets."""

from dataclasses import dataclass
from typing import ClassVar

from games.shared.flags import Presets, flag, listed, weight, whole
from games.shared.options import Options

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
# Under noise and a strong KL, only a compositional language keeps its shape. Calm spells between
# let the convolutions learn what the noise would drown. Each epoch ends with one.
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


@dataclass(frozen=True, kw_only=True)
class ImageOptions(Options):
    """A sender describes an image through a noisy channel, and a receiver names its features."""

    PRESETS: ClassVar[Presets] = {"quick": QUICK, "paper": PAPER, "compositional": COMPOSITIONAL}

    features: list[str] | None = flag(
        None, listed(str), "the factors to name, as in object_hue,shape"
    )
    data_dir: str | None = flag(None, str, "where the files of shapes3d or obverter are")
    images_per_combination: int | None = flag(None, whole(1), "the size of the obverter sets")
    pixels: str = flag("unit", ("unit", "centred"), "pixels from 0 to 1, or from -2 to 2")
    tile: int | None = flag(None, whole(1), "shuffle each image's tiles of this side: 32, 16 or 8")
    scramble_features: bool = flag(False, None, "relabel the meanings by a random bijection")

    filters: int = flag(8, whole(1, 256), "of each convolution")
    receiver_layers: int = flag(2, whole(0, 32), "dense layers after the receiver's first")
    l2: float = flag(0.0003, weight, "the weight of the squared norm of all weights")
    kernel: str = flag("auto", ("auto", "fused", "torch"), "what computes the convolutions")
