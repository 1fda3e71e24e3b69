"""Who understands whom in a population."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from compolab.errors import InputError
from compolab.experiments.report.figures import style
from compolab.experiments.report.figures.rendering import ReportFigure
from compolab.experiments.report.view import View
from compolab.files.runs import RunFolder

MOST_MATRICES = 20


def understanding(view: View) -> ReportFigure | None:
    matrices = []
    for run in style.median_runs(view.finished[view.finished["folder"] != ""], view.accuracy):
        with suppress(InputError, KeyError):  # A lone pair, or an accuracy that is no pair's.
            stored = RunFolder(Path(run["folder"])).population()
            if (accuracy := np.array(stored["by_pair"][view.accuracy], dtype=float)).size > 1:
                matrices.append((run, accuracy, np.array(stored["plays_with"])))
    if not matrices:
        return None
    caption = (
        f"Who understands whom: the {view.label(view.accuracy, capital=False)} of each sender with"
        " each receiver, in each cell's median run. Dots mark pairs that never trained together."
    )
    if len(matrices) > MOST_MATRICES:
        caption += f" These are {MOST_MATRICES} of {len(matrices)} cells. --where picks others."
    count, across = min(len(matrices), MOST_MATRICES), style.panels_across(view, 1.7)
    figure, axes = style.flowing_panels(view, caption, count, across, 1.9)
    for ax, (run, accuracy, plays_with) in zip(axes, matrices, strict=False):
        image = ax.imshow(accuracy, vmin=0, vmax=1, interpolation="nearest", aspect="auto")
        size = min(3, 30 / max(accuracy.shape))
        ax.plot(*np.nonzero(~plays_with)[::-1], "o", ms=size, mfc="white", mec="black", mew=0.3)
        ax.set(xlabel="Receiver", ylabel="Sender")
        ax.locator_params(integer=True, min_n_ticks=1)
        style.set_title(ax, view.describe({**view.cells.loc[run["cell"]], "seed": run["seed"]}))
    figure.colorbar(image, ax=axes[:across], label=view.label(view.accuracy))
    return figure
