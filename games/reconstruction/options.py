"""The reconstruction game's options and presets."""

from dataclasses import dataclass
from typing import ClassVar

from compolab.errors import InputError
from games.shared.flags import Presets, flag, listed, share, weight, whole
from games.shared.options import Options

PAPER = {"max_len": 4, "train_fraction": 0.65, "target_acc": 0.8}
QUICK = PAPER | {"n_epochs": 70, "temperature": 2.0}
# Weight decay gives each position to one attribute, and the KL parts values that share a word.
COMPOSITIONAL = QUICK | {"n_epochs": 20, "lr": 0.02, "weight_decay": 1e-4, "kl": 0.01}


@dataclass(frozen=True, kw_only=True)
class ReconstructionOptions(Options):
    """A recurrent sender describes an object's attributes, and a listener reconstructs them."""

    PRESETS: ClassVar[Presets] = {"quick": QUICK, "paper": PAPER, "compositional": COMPOSITIONAL}

    n_values: list[int] | None = flag(
        None, listed(whole(2)), "values per attribute: one count (50), or one each, as in 3,4,5"
    )
    n_attributes: int | None = flag(None, whole(1, 1000), "the number of attributes (2)")
    receiver: str = flag("linear", ("linear", "recurrent"), "the listener")
    hidden_size: int = flag(64, whole(1, 4096), "of the LSTMs")
    embed_dim: int = flag(32, whole(1, 4096), "the size of the sender's symbol embeddings")
    dropout: float = flag(0.0, share, "on the state before each agent's output layer")
    weight_decay: float = flag(0.0, weight, "the optimiser's weight decay")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batch_size < 2:
            raise InputError("--batch_size must be at least 2 for the sender's batch norm")
        if self.dataset != "grid" and (self.n_values or self.n_attributes):
            raise InputError("--n_values and --n_attributes shape the grid, not a --dataset file")
        if self.n_attributes not in (None, len(self.grid)):
            raise InputError(
                f"--n_values lists {len(self.grid)} counts, but --n_attributes is "
                f"{self.n_attributes}: drop one of them"
            )

    @property
    def grid(self) -> list[int]:
        """The number of values of each attribute."""
        n_values = self.n_values or [50]
        return n_values * (self.n_attributes or 2) if len(n_values) == 1 else n_values
