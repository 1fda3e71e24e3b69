"""Figure 2 of the noise paper's workshop version."""

from dataclasses import replace
from pathlib import Path

from compolab.experiments.reproduce import noise
from compolab.experiments.reproduce.claims import Difference
from compolab.experiments.reproduce.experiment import Experiment, Scale, published_difference
from compolab.experiments.reproduce.published import workshop_figure
from compolab.experiments.sweep.grid import Values
from compolab.files.runs import RunFolder
from compolab.metrics import topsim

TOPSIM = "topsim_per_meaning"

_PROTOCOL: Values = {
    "vision": "pretrained",
    "images_per_combination": 100,
    "test_images": "training",
    "lr": 0.001,
    "l2": 0.001,
}
_OURS: Values = {"preset": "paper", "pixels": "centred", **_PROTOCOL}
PAPER = replace(
    noise.PAPER,
    citation=(
        "Kuciński, Kołodziej and Miłoś, “Emergence of compositional language in communication"
        " through noisy channel”, ICML 2020 workshop on Language in Reinforcement Learning"
    ),
    scales={
        "smoke": Scale(2, _OURS | {"n_epochs": 2, "updates_per_epoch": 5, "vision_updates": 5}),
        "quick": Scale(10, _OURS | {"n_epochs": 6, "updates_per_epoch": 1000}),
        "paper": Scale(10, _OURS | {"n_epochs": 20, "updates_per_epoch": 2000}),
    },
    settings=noise.PAPER.settings | {name: str(value) for name, value in _OURS.items()},
    legend="means of 10 seeds",
    states_length=False,
)


def score_language(folder: Path) -> dict[str, float]:
    """Topsim on one row per meaning, with its commonest message, as the workshop paper has it."""
    language = RunFolder(folder).language().commonest()
    messages = [language.symbols(row) for row in range(len(language))]
    return {TOPSIM: topsim(language.meanings, messages)}


def _experiment() -> Experiment:
    figure = workshop_figure(TOPSIM)

    def claim(text: str, metric: str, level: str, against: str) -> Difference:
        treated, control = {"noise": level}, {"noise": against}
        effect = published_difference(figure, metric, treated, control)
        return Difference(text, metric, treated, control, effect)

    return Experiment(
        "workshop",
        "Noise with pretrained vision",
        PAPER,
        [{"dataset": "rendered_obverter"} | row.options for row in figure if row.metric == TOPSIM],
        "noise",
        figure,
        [
            claim("Some noise raises topsim", TOPSIM, "0.1", "0"),
            claim("Some noise removes conflicts", "conflict_count", "0.1", "0"),
            claim("More noise lowers topsim again", TOPSIM, "0.3", "0.1"),
        ],
        "obverter",
        own_scores=score_language,
    )


EXPERIMENTS = [_experiment()]
