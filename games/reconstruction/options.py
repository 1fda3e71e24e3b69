"""The reconstruction game's options and presets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from compolab.errors import InputError
from games.flags import Presets, flag
from games.kinds import positive, share, weight, whole
from games.parts.data_options import GridOptions

PAPER = {"max_len": 4, "train_fraction": 0.65, "target_acc": 0.8}
QUICK = PAPER | {"n_epochs": 70, "temperature": 2.0}
# Weight decay ties each position to one attribute, and the KL stops two values from sharing a word.
COMPOSITIONAL = QUICK | {"n_epochs": 20, "lr": 0.02, "weight_decay": 1e-4, "kl": 0.01}
DEFAULT = COMPOSITIONAL | {"n_epochs": 16, "min_epoch": 100}
# What `default` changes for the recurrent listener. With torch's small initial weights or with
# straight-through messages, that listener gets only about half the attributes right.
RECURRENT = {
    "input_gain": 8.0,
    "forget_bias": 3.0,
    "straight_through": 0.0,
    "temperature": 1.0,
    "lr": 0.01,
    "weight_decay": 3e-5,
    "kl": 0.003,
    "n_epochs": 20,
}
_RECURRENT_FLAGS = " ".join(f"--{name} {value:g}" for name, value in RECURRENT.items())


@dataclass(frozen=True, kw_only=True)
class ReconstructionOptions(GridOptions):
    """A recurrent sender describes an object's attributes, and a listener reconstructs them."""

    PRESETS: ClassVar[Presets] = {
        "default": DEFAULT,
        "quick": QUICK,
        "paper": PAPER,
        "compositional": COMPOSITIONAL,
    }

    receiver: str = flag(
        "linear",
        ("linear", "recurrent"),
        f"the listener; for recurrent, the default preset has {_RECURRENT_FLAGS}",
    )
    input_gain: float = flag(1.0, positive, "scales the recurrent listener's initial input weights")
    forget_bias: float = flag(0.0, weight, "added to its forget gates' initial biases")
    hidden_size: int = flag(64, whole(1, 4096), "the size of the LSTMs' states")
    embed_dim: int = flag(32, whole(1, 4096), "the size of the sender's symbol embeddings")
    dropout: float = flag(0.0, share, "the dropout rate before each agent's output layer")
    weight_decay: float = flag(0.0, weight, "the optimiser's weight decay")

    @classmethod
    def resolve(cls, given: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> Self:
        options = super().resolve(given, defaults)
        if (options.preset, options.receiver) == ("default", "recurrent"):
            return super().resolve({**RECURRENT, **given}, defaults)
        return options

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batch_size < 2:
            raise InputError("--batch_size must be at least 2 for the sender's batch norm")
        if self.receiver == "linear" and (self.input_gain, self.forget_bias) != (1, 0):
            raise InputError("--input_gain and --forget_bias need --receiver recurrent")
