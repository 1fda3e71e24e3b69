"""The referential game's options and presets."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from compolab.datasets import NAMED_SETS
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
# What --unlabelled changes in the default preset. Each object needs a message of its own.
UNLABELLED = {"max_len": 10, "n_distractors": 31, "batch_size": 128, "hidden_size": 128}
NEED_LABELS = (
    "holdout",
    "holdout_combinations",
    "holdout_value",
    "power_law",
    "scramble_features",
    "frequency_column",
)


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
    unlabelled: bool = flag(
        False, bool, "train without labels, and keep any for evaluation; set if there are none"
    )
    labels: str | None = flag(
        None, str, "a table of attributes for evaluation only; sets --unlabelled", metavar="FILE"
    )
    views: int | None = flag(
        None, whole(1, 100), "--unlabelled: augmented views of each picture (2); 1 for none"
    )

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        implied = super().implied(given)
        if not (given["unlabelled"] if "unlabelled" in given else _has_no_training_labels(given)):
            return implied
        sizes = UNLABELLED if given.get("preset", "default") == "default" else {}
        views = {"views": 2} if given.get("vision", "").startswith("timm:") else {}
        return implied | sizes | views | {"unlabelled": True}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batch_size < 2:
            raise InputError("--batch_size must be at least 2 for the sender's batch norm")
        if self.unlabelled:
            self._check_unlabelled()
        elif self.labels or self.views:
            raise InputError("--labels and --views need --unlabelled")

    def _check_unlabelled(self) -> None:
        needy = [name for name in NEED_LABELS if getattr(self, name)]
        needy += ["topo_reference meaning"] * (self.topo_reference == "meaning")
        if needy:
            raise InputError(f"--{needy[0]} needs labels in training, and this run has none")
        if self.test_images == "training":
            raise InputError("--unlabelled always tests on unseen objects: drop --test_images")
        if self.estimator == "exact":
            raise InputError("--unlabelled needs --estimator gumbel or reinforce")


def _has_no_training_labels(given: Mapping[str, Any]) -> bool:
    dataset = given.get("dataset", "grid")
    if given.get("labels"):
        return True
    if given.get("folder_pattern") or dataset in ("", "grid", *NAMED_SETS):
        return False
    from compolab.datasets.catalog import lacks_labels  # It loads torch.

    return lacks_labels(Path(dataset).expanduser())
