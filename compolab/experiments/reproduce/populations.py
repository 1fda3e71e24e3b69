"""Whether larger populations make more compositional languages, and what noise adds to that."""

from compolab.experiments.report.settings import Settings, as_settings
from compolab.experiments.reproduce.claims import Claim, Difference
from compolab.experiments.reproduce.experiment import Experiment, Paper, Scale
from compolab.experiments.sweep.grid import Values

SIZES = ("1", "2", "4", "8", "16")
MARGIN = 0.05
NOISE = "0.1"

HOMOGENEOUS = {"slowest": "1", "partition": "false", "noise": "0"}
VARIED = HOMOGENEOUS | {"slowest": "0.3"}
PARTITIONED = HOMOGENEOUS | {"partition": "true"}

# The test objects are combinations that training never shows, so `acc` is zero-shot accuracy.
GAME: Values = {
    **{"preset": "quick", "n_values": 8, "max_len": 3, "train_fraction": 0.7},
    **{"hidden_size": 16, "embed_dim": 8, "batch_size": 32, "lr": 0.03},
}
PAPER = Paper(
    citation=(
        "Rita et al., “On the role of population heterogeneity in emergent communication”, 2022;"
        " Michel et al., “Revisiting populations in multi-agent communication”, 2023"
    ),
    game="games.reconstruction",
    scales={
        "smoke": Scale(2, GAME | {"n_epochs": 2, "updates_per_epoch": 5}),
        "quick": Scale(20, GAME | {"n_epochs": 2, "updates_per_epoch": 400}),
        "paper": Scale(20, GAME | {"n_epochs": 10, "updates_per_epoch": 1000}),
    },
    settings=as_settings(GAME),
    length=lambda options: int(options["n_epochs"]) * int(options["updates_per_epoch"]),
    best_three=False,
    legend="",
    other_game=(
        "The claims are the papers', and the game is ours, with small agents and Gumbel-Softmax."
        " Its test objects are unseen combinations, so accuracy is zero-shot accuracy."
    ),
)


def _size(text: str, metric: str, kind: Settings, margin: float = 0) -> Difference:
    return Difference(text, metric, kind | {"pairs": SIZES[-1]}, {"pairs": "1"}, margin=margin)


def _claims() -> list[Claim]:
    largest, noisy = {"pairs": SIZES[-1]}, PARTITIONED | {"noise": NOISE}
    return [
        _size(
            "Rita: with equal agents, size leaves topsim as it is", "topsim", HOMOGENEOUS, MARGIN
        ),
        _size("Rita: with varied speeds, size raises topsim", "topsim", VARIED),
        _size("Michel: with partitioning, size raises topsim", "topsim", PARTITIONED),
        Difference(
            "Michel: partitioning raises topsim",
            "topsim",
            PARTITIONED | largest,
            {"partition": "false"},
        ),
        _size("Ours: with equal agents, size raises zero-shot accuracy", "acc", HOMOGENEOUS),
        _size("Ours: with varied speeds, size raises zero-shot accuracy", "acc", VARIED),
        _size("Ours: with partitioning, size raises zero-shot accuracy", "acc", PARTITIONED),
        Difference(
            "Ours: noise raises a pair's topsim", "topsim", noisy | {"pairs": "1"}, {"noise": "0"}
        ),
        Difference(
            "Ours: noise raises a population's topsim", "topsim", noisy | largest, {"noise": "0"}
        ),
        _size("Ours: under noise, size raises topsim", "topsim", noisy),
        Difference(
            "Ours: the effects of noise and of size add up",
            "topsim",
            noisy | largest,
            {"pairs": "1"},
            margin=MARGIN,
            beyond={"noise": "0"},
        ),
    ]


_KINDS = HOMOGENEOUS, VARIED, PARTITIONED, PARTITIONED | {"noise": NOISE}
_CELLS = [kind | {"pairs": size} for kind in _KINDS for size in SIZES]
EXPERIMENTS = [
    Experiment("populations", "Population size, and noise", PAPER, _CELLS, "pairs", [], _claims())
]
