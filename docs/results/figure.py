"""Draw docs/images/results.png from the CSV files beside this one: python docs/results/figure.py"""

from importlib.resources import files
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from compolab.experiments.statistics import mean_interval

HERE = Path(__file__).parent
PUBLISHED = files("compolab.experiments.reproduce") / "reference"
BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#666666"


def curve(axes: Axes, runs: pd.DataFrame, x: str, y: str, colour: str, label: str) -> None:
    levels = sorted(set(runs[x]))
    mean, low, high, seeds = zip(
        *(mean_interval(runs[y][runs[x] == level]) for level in levels), strict=True
    )
    axes.plot(levels, mean, "o-", color=colour, markersize=4, label=f"{label}, {seeds[0]} seeds")
    axes.fill_between(levels, low, high, color=colour, alpha=0.15, linewidth=0)


def noise(axes: Axes) -> None:
    paper = pd.read_csv(PUBLISHED / "noise_tables.csv").query("table == 1 and metric == 'topo'")
    axes.plot(paper["value"], paper["mean"], "--", color=GREY, label="Published, Shapes3D")
    for name, colour, label in [("symbolic", BLUE, "Symbolic"), ("images", ORANGE, "Rendered")]:
        curve(axes, pd.read_csv(HERE / f"noise_{name}.csv"), "noise", "topsim", colour, label)
    axes.set(title="Channel noise", xlabel="noise", ylabel="topsim")


def pressure(axes: Axes) -> None:
    row = "listener == 'linear' and n_values == 50 and vocab_size == 10 and max_len == 4"
    paper = pd.read_csv(PUBLISHED / "pressure_table4.csv").query(f"{row} and ct != 1e-6")
    axes.plot(paper["ct"], paper["test_acc"], "--", color=GREY, label="Published, best 3 of 6")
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
