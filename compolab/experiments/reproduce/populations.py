"""Whether larger populations make more compositional languages, and what noise adds to that."""

from dataclasses import replace

from compolab.experiments.reproduce.experiment import Difference, Experiment, Paper
from compolab.experiments.sweep.grid import Values

MARGIN = 0.05
EQUAL: Values = {"slowest": 1, "partition": False, "noise": 0}
VARIED, PARTITIONED = EQUAL | {"slowest": 0.3}, EQUAL | {"partition": True}
NOISY = PARTITIONED | {"noise": 0.1}

# The test objects are combinations that training never shows, so `acc` is zero-shot accuracy.
GAME: Values = {
    **{"preset": "quick", "n_values": 8, "max_len": 3, "train_fraction": 0.7},
    **{"hidden_size": 16, "embed_dim": 8, "batch_size": 32, "lr": 0.03},
}
PAPER = Paper(
    "Rita et al., “On the role of population heterogeneity in emergent communication”, 2022;"
    " Michel et al., “Revisiting populations in multi-agent communication”, 2023",
    "games.reconstruction",
    scales={
        "smoke": (2, GAME | {"n_epochs": 2, "updates_per_epoch": 5}),
        "quick": (20, GAME | {"n_epochs": 2, "updates_per_epoch": 400}),
        "paper": (20, GAME | {"n_epochs": 10, "updates_per_epoch": 1000}),
    },
    settings=GAME,
    remark="The claims are the papers', and the game is ours, with small agents and Gumbel-Softmax."
    " Its test objects are unseen combinations, so accuracy is zero-shot accuracy.",
)


def _claim(text: str, kind: Values, metric: str = "topsim", **control: bool | int) -> Difference:
    """About 16 pairs, and by default against one pair."""
    return Difference(text, metric, {"pairs": 16} | kind, dict(control or {"pairs": 1}))


CLAIMS = [
    replace(_claim("Rita: with equal agents, size leaves topsim as it is", EQUAL), margin=MARGIN),
    _claim("Rita: with varied speeds, size raises topsim", VARIED),
    _claim("Michel: with partitioning, size raises topsim", PARTITIONED),
    _claim("Michel: partitioning raises topsim", PARTITIONED, partition=False),
    _claim("Ours: with equal agents, size raises zero-shot accuracy", EQUAL, "acc"),
    _claim("Ours: with varied speeds, size raises zero-shot accuracy", VARIED, "acc"),
    _claim("Ours: with partitioning, size raises zero-shot accuracy", PARTITIONED, "acc"),
    _claim("Ours: noise raises a pair's topsim", NOISY | {"pairs": 1}, noise=0),
    _claim("Ours: noise raises a population's topsim", NOISY, noise=0),
    _claim("Ours: under noise, size raises topsim", NOISY),
    replace(
        _claim("Ours: the effects of noise and of size add up", NOISY),
        margin=MARGIN,
        beyond={"noise": 0},
    ),
]
KINDS = EQUAL, VARIED, PARTITIONED, NOISY
CELLS = [kind | {"pairs": size} for kind in KINDS for size in (1, 2, 4, 8, 16)]
EXPERIMENTS = [
    Experiment("populations", "Population size, and noise", PAPER, CELLS, "pairs", [], CLAIMS)
]
