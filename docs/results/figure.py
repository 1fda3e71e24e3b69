"""Draw docs/images/results.png from the CSV files beside this one: python docs/results/figure.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes

from compolab.experiments.report.figures.style import COLOURS, MARKERS, draw_estimates
from compolab.experiments.statistics import mean_intervals

HERE = Path(__file__).parent
INPUTS = {
    "class": "One one-hot for the meaning",
    "attributes": "A one-hot for each attribute",
    "pretrained": "Rendered images, pretrained vision",
}
METRICS = {"topsim": ("Topsim", (0.65, 1.0)), "zero_shot_acc": ("Zero-shot accuracy", (-0.03, 1.0))}


def draw(axes: Axes, runs: pd.DataFrame, metric: str) -> None:
    """A line along the noise for each KL weight."""
    for (kl, cells), colour, marker in zip(runs.groupby("kl"), COLOURS, MARKERS, strict=False):
        means = mean_intervals(cells.pivot(index="noise", columns="seed", values=metric)).rename(
            str
        )
        label = f"KL {kl:g}" + (", as printed" if kl == 0.01 else "")
        look = {"color": colour, "marker": marker, "markersize": 4, "label": label}
        draw_estimates(axes, list(means.index), means, **look)
    axes.set_xticks(sorted(set(runs["noise"])))
    axes.grid(axis="y", alpha=0.3)


if __name__ == "__main__":
    plt.rcParams.update({"font.size": 9, "axes.spines.top": False, "axes.spines.right": False})
    figure, panels = plt.subplots(
        2, 3, figsize=(9, 4.8), sharex=True, sharey="row", layout="constrained"
    )
    for column, (name, title) in zip(panels.T, INPUTS.items(), strict=True):
        runs = pd.read_csv(HERE / f"map_{name}.csv")
        for axes, metric in zip(column, METRICS, strict=True):
            draw(axes, runs, metric)
        column[0].set_title(title)
        column[-1].set_xlabel("Channel noise")
    for axes, (label, limits) in zip(panels[:, 0], METRICS.values(), strict=True):
        axes.set(ylabel=label, ylim=limits)
    panels[1, 0].legend(frameon=False, loc="upper left", reverse=True)
    figure.savefig(HERE.parent / "images" / "results.png", dpi=140)
