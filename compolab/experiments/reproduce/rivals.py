"""What `compolab reproduce methods` compares: the games, budgets and candidates."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from compolab.experiments.sweep.grid import Values


class Budget(NamedTuple):
    updates: int
    """Of each run, including those of imitation."""
    tuning_seeds: int
    seeds: int


BUDGETS = {"smoke": Budget(60, 1, 2), "quick": Budget(3000, 3, 20), "paper": Budget(15_000, 10, 50)}

_EVERY_GAME: Values = {"holdout": 0.25, "kl": 0.01, "noise_warmup": 0, "n_epochs": 1}
GAMES: dict[str, Values] = {
    "noisy_images": _EVERY_GAME | {"preset": "quick", "vision": "pretrained"},
    "reconstruction": _EVERY_GAME | {"preset": "quick", "n_values": 16, "train_fraction": 0.75},
    "referential": _EVERY_GAME | {"preset": "default", "train_fraction": 1, "max_len": 2},
}
# At these rates a new receiver is still learning for at least half of its first 100 updates.
NEW_RECEIVER_RATES = {"noisy_images": 0.0003, "reconstruction": 0.03, "referential": 0.0003}

PLAIN, COMBINED = "no pressure", "best combination"
RESETS, ITERATED = "receiver resets", "iterated learning"
RATES: list[Values] = [{"lr": lr} for lr in (0.001, 0.003, 0.01)]


def candidates(updates: int) -> dict[str, list[Values]]:
    """The flags that each method may add to the plain game."""
    return {
        "stronger KL": [{"kl": kl} for kl in (0.03, 0.1, 0.3)],
        "noise": [{"noise": noise} for noise in (0.05, 0.1, 0.2)],
        "topographic pressure": [{"ct": ct} for ct in (0.1, 0.3, 1)],
        RESETS: [{"receiver_reset": updates // receivers} for receivers in (3, 10, 30)],
        ITERATED: [_iterated(updates, generations) for generations in (3, 6, 12)],
    }


def _iterated(updates: int, generations: int) -> Values:
    """Imitation takes a sixth of a generation's share of the budget, and the game the rest."""
    imitation = math.ceil(updates / generations / 6)
    played = updates - (generations - 1) * imitation
    return {
        "updates_per_epoch": played,
        "generation_updates": math.ceil(played / generations),
        "imitation_updates": imitation,
        "receiver_updates": imitation,
    }


def combinations(ranked: Mapping[str, Values]) -> list[Values]:
    """The best two, three and four of the methods, which come best first."""
    # Each generation has a new receiver already, so only the better of these two takes part.
    worse = max(RESETS, ITERATED, key=list(ranked).index)
    flags = [each for method, each in ranked.items() if method != worse]
    return [{k: v for each in flags[:n] for k, v in each.items()} for n in (2, 3, 4)]
