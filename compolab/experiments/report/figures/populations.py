"""Who understands whom in a population, and how its senders come to agree."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from compolab.errors import InputError
from compolab.experiments.report.figures import curves, style
from compolab.experiments.report.figures.rendering import Plot
from compolab.experiments.report.view import View
from compolab.files.runs import RunFolder

MOST_MATRICES = 20
ACROSS = 4


def agreement(view: View, runs: pd.DataFrame) -> Plot | None:
    if "agreement" not in view.study.defined:
        return None
    return curves.learning(view, runs, ["agreement", f"strangers_{view.accuracy}"])


def understanding(view: View) -> Plot | None:
    if not (matrices := list(_median_runs(view))):
        return None
    caption = (
        f"Who understands whom: the {view.label(view.accuracy, capital=False)} of each sender with"
        " each receiver, in each cell's median run. Dots mark pairs that never trained together."
    )
    if len(matrices) > MOST_MATRICES:
        caption += f" These are {MOST_MATRICES} of {len(matrices)} cells. --where picks others."
    matrices = matrices[:MOST_MATRICES]
    columns = min(ACROSS, style.panels_across(view), len(matrices))
    figure, axes = style.panels(math.ceil(len(matrices) / columns), columns, 1.9, view.width)
    for ax, (title, accuracy, plays_with) in zip(axes.flat, matrices, strict=False):
        image = ax.imshow(accuracy, vmin=0, vmax=1, interpolation="nearest", aspect="auto")
        size = min(3, 30 / max(accuracy.shape))
        ax.plot(*np.nonzero(~plays_with)[::-1], "o", ms=size, mfc="white", mec="black", mew=0.3)
        ax.set(xlabel="Receiver", ylabel="Sender")
        ax.grid(False)
        for axis in ax.xaxis, ax.yaxis:
            axis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
        style.title(ax, title, columns)
    figure.colorbar(image, ax=axes[0], label=view.label(view.accuracy))
    for ax in axes.flat[len(matrices) :]:
        ax.set_visible(False)
    return Plot(figure, caption)


def _median_runs(view: View) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """For each cell of populations: a title, the accuracies (N, M), and the graph (N, M)."""
    if "agreement" not in view.study.metrics:
        return
    runs = style.having(view.finished, [view.accuracy])
    for cell, seeds in runs[runs["folder"].astype(bool)].groupby("cell", sort=False):
        run = seeds.sort_values([view.accuracy, "seed"]).iloc[(len(seeds) - 1) // 2]
        with suppress(InputError, KeyError):  # A lone pair, or an accuracy that is no pair's.
            stored = RunFolder(Path(run["folder"])).population()
            accuracy = np.array(stored["by_pair"][view.accuracy], dtype=float)
            title = ", ".join(
                filter(None, (view.describe(view.cells.loc[cell]), f"seed {run['seed']}"))
            )
            if accuracy.size > 1:
                yield title, accuracy, np.array(stored["plays_with"])
