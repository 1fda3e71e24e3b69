"""The sixteen tables of the noise paper's appendix."""

from typing import NamedTuple

from compolab.experiments.report.settings import Settings, as_text, distinct
from compolab.experiments.reproduce.claims import Claim, Difference
from compolab.experiments.reproduce.experiment import Experiment, Paper, Scale, published_difference
from compolab.experiments.reproduce.published import noise_table

# The paper's accuracy stops at 0.98, which suggests that it samples messages in evaluation.
_SAMPLED = {"eval_messages": "sample"}
PAPER = Paper(
    citation=(
        "Kuciński, Korbak, Kołodziej and Miłoś, “Catalytic Role of Noise and Necessity of Inductive"
        " Biases in the Emergence of Compositional Communication”, NeurIPS 2021"
    ),
    game="games.noisy_images",
    scales={
        "smoke": Scale(2, {"preset": "paper", "n_epochs": 2, "updates_per_epoch": 5, **_SAMPLED}),
        "quick": Scale(
            20, {"preset": "quick", "n_epochs": 12, "updates_per_epoch": 500, **_SAMPLED}
        ),
        "paper": Scale(
            100, {"preset": "paper", "n_epochs": 100, "updates_per_epoch": 2000, **_SAMPLED}
        ),
    },
    settings={
        **{"preset": "paper", "lr": "0.0001", "batch_size": "64", "vocab_size": "5", "ct": "0"},
        **{"filters": "8", "receiver_layers": "2", "kl": "0.01", "l2": "0.0003"},
        **{"channel": "matrix", "noise_warmup": "0", **_SAMPLED},
    },
    length=lambda options: int(options["n_epochs"]) * int(options["updates_per_epoch"]),
    best_three=False,
    legend="100 seeds, 95% interval",
)


class _Finding(NamedTuple):
    """The paper finds that `metric` at `level` differs from `metric` at the level `against`.

    With a margin, it finds instead that the two differ by less than that margin.
    """

    text: str
    level: float
    against: float = 0
    metric: str = "topsim"
    margin: float = 0


def _table(number: int, title: str, findings: list[_Finding], **settings: object) -> Experiment:
    table = noise_table(number)
    (x,) = table[0].options
    dataset = "obverter" if number == 2 else "shapes3d"
    options: Settings = {"dataset": f"rendered_{dataset}"}
    options |= {name: as_text(value) for name, value in settings.items()}
    cells = [options | {x: level} for level in distinct(row.options[x] for row in table)]
    claims: list[Claim] = []
    for text, level, against, metric, margin in findings:
        treated, control = {x: as_text(level)}, {x: as_text(against)}
        effect = published_difference(table, metric, treated, control)
        claims.append(Difference(text, metric, treated, control, effect, margin))
    return Experiment(f"noise{number}", title, PAPER, cells, x, table, claims, dataset)


def _topsim_rises(peak: float) -> list[_Finding]:
    return [_Finding("Some noise raises topsim", peak)]


def _topsim_peaks(peak: float) -> list[_Finding]:
    return [*_topsim_rises(peak), _Finding("More noise lowers topsim again", 0.3, peak)]


def _main_findings(peak: float) -> list[_Finding]:
    return [
        *_topsim_peaks(peak),
        _Finding("Some noise raises posdis", peak, metric="posdis"),
        _Finding("Some noise raises context independence", peak, metric="context_independence"),
        _Finding("Noise costs accuracy", peak, metric="acc"),
    ]


_LATER_NOISE_HELPS = [_Finding("Noise that starts later raises topsim", 2700, 200)]
_THREE_FEATURES = "object_hue,shape,floor_hue"

EXPERIMENTS = [
    _table(1, "Noise and compositionality", _main_findings(0.1)),
    _table(2, "Noise on the obverter images", _main_findings(0.12)),
    _table(
        3,
        "A vocabulary of 4",
        [
            _Finding("Some noise leaves topsim alone", 0.1, margin=0.05),
            _Finding("Much noise lowers topsim", 0.3),
        ],
        vocab_size=4,
    ),
    _table(
        4,
        "A vocabulary of 8",
        [
            _Finding("Much noise raises topsim", 0.24),
            _Finding("A little noise leaves topsim alone", 0.08, margin=0.05),
        ],
        vocab_size=8,
    ),
    _table(5, "Noise 0, then 0.15", _LATER_NOISE_HELPS, noise_start=0, noise=0.15),
    _table(6, "Noise 0, then 0.1", _LATER_NOISE_HELPS, noise_start=0, noise=0.1),
    _table(
        7,
        "Noise 0.15, then 0.1",
        [_Finding("When the noise drops doesn't matter", 2700, 200, margin=0.05)],
        noise_start=0.15,
        noise=0.1,
    ),
    _table(8, "16 filters", _topsim_peaks(0.14), filters=16),
    _table(9, "A deeper receiver", _topsim_peaks(0.12), receiver_layers=3),
    _table(
        10,
        "Permutation noise",
        [*_topsim_rises(0.002), _Finding("More noise lowers topsim", 0.015)],
        channel="permutation",
    ),
    _table(11, "Three features", _topsim_peaks(0.1), features=_THREE_FEATURES),
    _table(12, "Four features", _topsim_peaks(0.06), features=f"{_THREE_FEATURES},wall_hue"),
    _table(13, "Shuffled tiles of 32 pixels", _topsim_peaks(0.08), tile=32),
    _table(14, "Shuffled tiles of 16 pixels", _topsim_peaks(0.02), tile=16),
    _table(15, "Shuffled tiles of 8 pixels", _topsim_peaks(0.08), tile=8),
    _table(16, "Scrambled features", _topsim_peaks(0.12), scramble_features=True),
]
