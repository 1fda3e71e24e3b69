"""The sixteen tables of the noise paper's appendix, and Figure 2 of its workshop version."""

from pathlib import Path

from compolab.experiments.reproduce.experiment import Difference, Experiment, Paper, published
from compolab.experiments.sweep.grid import Value, Values, distinct_cells
from compolab.files.runs import RunFolder

# The paper's accuracy stops at 0.98, which suggests that it samples messages in evaluation.
_PRINTED: Values = {"preset": "paper", "eval_messages": "sample"}
PAPER = Paper(
    "Kuciński, Korbak, Kołodziej and Miłoś, “Catalytic Role of Noise and Necessity of Inductive"
    " Biases in the Emergence of Compositional Communication”, NeurIPS 2021",
    "games.noisy_images",
    scales={
        "smoke": (2, _PRINTED | {"n_epochs": 2, "updates_per_epoch": 5}),
        "quick": (20, _PRINTED | {"preset": "quick", "n_epochs": 12, "updates_per_epoch": 500}),
        "paper": (100, _PRINTED | {"n_epochs": 100, "updates_per_epoch": 2000}),
    },
    settings=_PRINTED
    | {"lr": 0.0001, "batch_size": 64, "vocab_size": 5, "ct": 0, "filters": 8, "kl": 0.01}
    | {"receiver_layers": 2, "l2": 0.0003, "channel": "matrix", "noise_warmup": 0},
    legend="100 seeds, 95% interval",
)

_WORKSHOP: Values = {
    **{"preset": "paper", "pixels": "centred", "vision": "pretrained"},
    **{"images_per_combination": 100, "test_images": "training", "lr": 0.001, "l2": 0.001},
}
WORKSHOP = Paper(
    "Kuciński, Kołodziej and Miłoś, “Emergence of compositional language in communication"
    " through noisy channel”, ICML 2020 workshop on Language in Reinforcement Learning",
    "games.noisy_images",
    scales={
        "smoke": (2, _WORKSHOP | {"n_epochs": 2, "updates_per_epoch": 5, "vision_updates": 5}),
        "quick": (10, _WORKSHOP | {"n_epochs": 6, "updates_per_epoch": 1000}),
        "paper": (10, _WORKSHOP | {"n_epochs": 20, "updates_per_epoch": 2000}),
    },
    settings=PAPER.settings | _WORKSHOP,
    legend="means of 10 seeds",
    remark="The paper doesn't say how long it trained.",
)
TOPSIM = "topsim_per_meaning"
TABLES = published("noise_tables.csv")


def score_language(folder: Path) -> dict[str, float]:
    """Topsim on one row per meaning, with its commonest message, as the workshop paper has it."""
    from compolab.metrics import topsim

    language = RunFolder(folder).language().commonest()
    return {TOPSIM: topsim(language.meanings, list(map(language.symbols, range(len(language)))))}


def _claim(
    text: str, noise: float, against: float = 0, metric: str = "topsim", margin: float = 0
) -> Difference:
    return Difference(text, metric, {"noise": noise}, {"noise": against}, margin)


def _peak(noise: float, metric: str = "topsim") -> list[Difference]:
    return [
        _claim("Some noise raises topsim", noise, 0, metric),
        _claim("More noise lowers topsim again", 0.3, noise, metric),
    ]


def _main_claims(noise: float) -> list[Difference]:
    return [
        *_peak(noise),
        _claim("Some noise raises posdis", noise, metric="posdis"),
        _claim("Some noise raises context independence", noise, metric="context_independence"),
        _claim("Noise costs accuracy", noise, metric="acc"),
    ]


def _later(text: str = "Noise that starts later raises topsim", margin: float = 0) -> Difference:
    return Difference(text, "topsim", {"noise_warmup": 2700}, {"noise_warmup": 200}, margin)


def _table(number: int, title: str, claims: list[Difference], **options: Value) -> Experiment:
    table = TABLES[number]
    dataset, (x,) = "obverter" if number == 2 else "shapes3d", table[0].options
    cells = distinct_cells({"dataset": f"rendered_{dataset}"} | options | r.options for r in table)
    return Experiment(f"noise{number}", title, PAPER, cells, x, table, claims, dataset)


def _workshop() -> Experiment:
    figure, title = published("workshop_figure2.csv")[2], "Noise with pretrained vision"
    cells = distinct_cells({"dataset": "rendered_obverter"} | row.options for row in figure)
    claims = _peak(0.1, TOPSIM)
    claims.insert(1, _claim("Some noise removes conflicts", 0.1, metric="conflict_count"))
    return Experiment(
        "workshop", title, WORKSHOP, cells, "noise", figure, claims, "obverter", score_language
    )


_FEW_SYMBOLS = [
    _claim("Some noise leaves topsim alone", 0.1, margin=0.05),
    _claim("Much noise lowers topsim", 0.3),
]
_MANY_SYMBOLS = [
    _claim("Much noise raises topsim", 0.24),
    _claim("A little noise leaves topsim alone", 0.08, margin=0.05),
]
_NO_MATTER = _later("When the noise drops doesn't matter", margin=0.05)
_PERMUTED = [_claim("Some noise raises topsim", 0.002), _claim("More noise lowers topsim", 0.015)]

EXPERIMENTS = [
    _table(1, "Noise and compositionality", _main_claims(0.1)),
    _table(2, "Noise on the obverter images", _main_claims(0.12)),
    _table(3, "A vocabulary of 4", _FEW_SYMBOLS, vocab_size=4),
    _table(4, "A vocabulary of 8", _MANY_SYMBOLS, vocab_size=8),
    _table(5, "Noise 0, then 0.15", [_later()], noise_start=0, noise=0.15),
    _table(6, "Noise 0, then 0.1", [_later()], noise_start=0, noise=0.1),
    _table(7, "Noise 0.15, then 0.1", [_NO_MATTER], noise_start=0.15, noise=0.1),
    _table(8, "16 filters", _peak(0.14), filters=16),
    _table(9, "A deeper receiver", _peak(0.12), receiver_layers=3),
    _table(10, "Permutation noise", _PERMUTED, channel="permutation"),
    _table(11, "Three features", _peak(0.1), features="object_hue,shape,floor_hue"),
    _table(12, "Four features", _peak(0.06), features="object_hue,shape,floor_hue,wall_hue"),
    _table(13, "Shuffled tiles of 32 pixels", _peak(0.08), tile=32),
    _table(14, "Shuffled tiles of 16 pixels", _peak(0.02), tile=16),
    _table(15, "Shuffled tiles of 8 pixels", _peak(0.08), tile=8),
    _table(16, "Scrambled features", _peak(0.12), scramble_features=True),
    _workshop(),
]
