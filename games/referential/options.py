"""The referential game's options and presets."""

from dataclasses import dataclass
from typing import ClassVar

from compolab.errors import InputError
from games.flags import Presets, flag
from games.kinds import whole
from games.parts.data_options import GridOptions, ImageOptions

DEFAULT = {"max_len": 4, "kl": 0.01, "lr": 0.003, "n_epochs": 10, "updates_per_epoch": 300}
# Ren et al. 2020: X(8, 2) with 8 objects held out, M(8, 2), 15 candidates and REINFORCE. The agents
# are feedforward, because LSTMs like Ren's stay well below topsim 0.8 in so short a run.
ITERATED = {
    "vocab_size": 8,
    "max_len": 2,
    "holdout": 0.125,
    "train_fraction": 1.0,
    "n_distractors": 14,
    "hidden_size": 48,
    "estimator": "reinforce",
    "entropy_bonus": 0.2,
    "lr": 0.005,
    "n_epochs": 10,
    "updates_per_epoch": 400,
    "generation_updates": 400,
    "imitation_updates": 30,
    "receiver_updates": 50,
}


@dataclass(frozen=True, kw_only=True)
class ReferentialOptions(GridOptions, ImageOptions):
    """A sender describes a target, and a receiver picks it among objects of other meanings."""

    PRESETS: ClassVar[Presets] = {"default": DEFAULT, "iterated": ITERATED}
    RESOLVED: ClassVar[tuple[str, ...]] = ("dataset", "kernel")
    N_VALUES: ClassVar[int] = 8

    dataset: str = flag("grid", str, "grid, an image set's name, or a path", metavar="NAME")
    pixels: str = flag("centred", ("unit", "centred"), "pixels from 0 to 1, or from -2 to 2")
    n_distractors: int = flag(4, whole(1, 1000), "the wrong candidates beside the target")
    agents: str = flag(
        "feedforward", ("feedforward", "recurrent"), "a whole message at once, or LSTMs"
    )
    hidden_size: int = flag(64, whole(1, 4096), "the width of both agents")
    embed_dim: int = flag(32, whole(1, 4096), "the size of a recurrent sender's symbol embeddings")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batch_size < 2:
            raise InputError("--batch_size must be at least 2 for the sender's batch norm")
