"""Draw docs/images/results.png from the CSV files beside this one: python docs/results/figure.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from compolab.experiments.report.figures.style import COLOURS, GREY, draw_estimates
from compolab.experiments.reproduce.published import Published, noise_table, pressure_table
from compolab.experiments.statistics import mean_interval

HERE = Path(__file__).parent
BLUE, ORANGE, GREEN = COLOURS[:3]


def curve(axes: Axes, runs: pd.DataFrame, x: str, y: str, colour: str, label: str) -> None:
    means = {str(level): mean_interval(values) for level, values in runs.groupby(x)[y]}
    label = f"{label}, {runs['seed'].nunique()} seeds"
    draw_estimates(axes, list(means), means, colour, markersize=4, label=label)


def published_curve(axes: Axes, rows: list[Published], x: str, label: str) -> None:
    levels = [float(row.options[x]) for row in rows]
    axes.plot(levels, [row.estimate.value for row in rows], "--", color=GREY, label=label)


def noise(axes: Axes) -> None:
    paper = [row for row in noise_table(1) if row.metric == "topsim"]
    published_curve(axes, paper, "noise", "Published, Shapes3D")
    for name, colour, label in [("symbolic", BLUE, "Symbolic"), ("images", ORANGE, "Rendered")]:
        curve(axes, pd.read_csv(HERE / f"noise_{name}.csv"), "noise", "topsim", colour, label)
    axes.set(title="Channel noise", xlabel="noise", ylabel="topsim")


def pressure(axes: Axes) -> None:
    setting = {"receiver": "linear", "n_values": "50", "vocab_size": "10", "max_len": "4"}
    paper = [
        row
        for row in pressure_table(4)
        if setting.items() <= row.options.items() and float(row.options["ct"]) != 1e-6
    ]
    published_curve(axes, paper, "ct", "Published, best 3 of 6")
    ours = pd.read_csv(HERE / "pressure_linear4.csv").query("ct != 1e-6")
    curve(axes, ours, "ct", "acc_attr", BLUE, "X(50, 2), all")
    axes.set(title="Topographic pressure", xlabel="ct", ylabel="test acc_attr")


def recipe(axes: Axes) -> None:
    ours = pd.read_csv(HERE / "recipe_images.csv").query("preset == 'compositional' & holdout == 0")
    plain = pd.read_csv(HERE / "noise_images.csv").query("noise == 0.1")
    for runs, colour, label in [(plain, ORANGE, "Noise 0.1"), (ours, GREEN, "compositional")]:
        ranks = np.arange(1, len(runs) + 1)
        axes.plot(ranks, sorted(runs["topsim"]), "o", color=colour, markersize=4, label=label)
    axes.set(title="Our recipe, on rendered images", xlabel="seeds, sorted", ylabel="topsim")
    axes.set(xticks=[1, 10, 20])


if __name__ == "__main__":
    plt.rcParams.update({"font.size": 9, "axes.spines.top": False, "axes.spines.right": False})
    figure, panels = plt.subplots(1, 3, figsize=(10, 3.1), layout="constrained")
    for draw, axes in zip((noise, pressure, recipe), panels, strict=True):
        draw(axes)
        axes.set_ylim(0.45, 1.01)
        axes.legend(frameon=False, loc="lower right" if draw is recipe else "lower left")
    figure.savefig(HERE.parent / "images" / "results.png", dpi=140)
