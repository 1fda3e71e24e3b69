"""Which figures a report has, and drawing them all."""

import gc
import math
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import product
from typing import Any

from compolab.experiments.report.document import Part, Picture
from compolab.experiments.report.figures import (
    curves,
    languages,
    levels,
    populations,
    relations,
    style,
)
from compolab.experiments.report.figures.rendering import house_style, render
from compolab.experiments.report.view import View

MOST_SERIES = 24
MOST_OTHER_METRICS = 20
MANY_CELLS = 24
"""From so many cells on, the command draws on several cores."""
MOST_WORKERS = 8
PAGE_HEIGHT = 9.5


def draw_all(view: View, parallel: bool) -> list[tuple[str, Part | None]]:
    """The remarks and figures, each with its heading on the page."""
    grids, remarks = languages.median_grids(view)
    parts: list[tuple[str, Part | None]] = [("Languages", remark) for remark in remarks]
    if (count := view.finished["series"].nunique()) > MOST_SERIES:
        remark = f"The figures show {MOST_SERIES} of {count} series. --where picks others."
        parts.append(("Results", remark))
    headings, drawings = [], []
    for heading, name, draw, *choices in _figures(view, grids):
        for number, arguments in enumerate(product(*choices), 1):
            headings.append(heading)
            numbered = f"{name}_{number}" if number > 1 else name
            drawings.append(partial(_picture, view, numbered, draw, *arguments))
    # Forked workers share the study without a copy. Only Linux forks safely.
    may_fork = parallel and sys.platform == "linux" and len(view.cells) >= MANY_CELLS
    workers = min(len(os.sched_getaffinity(0)), MOST_WORKERS) if may_fork else 1
    with house_style(view.font), ExitStack() as undo:
        undo.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(200_000)  # Figures are many small objects, and searching them is slow.
        pictures = _in_workers(drawings, workers) if workers > 1 else [each() for each in drawings]
    return [*parts, *zip(headings, pictures, strict=True)]


def _figures(view: View, grids: list[languages.Grid]) -> Iterator[tuple]:
    """A heading, a name, a function, and the values of each of its arguments after `view`."""

    def columns(metrics: Sequence[str]) -> list[Sequence[str]]:
        return _chunks([x for x in metrics if x in view.study.defined], style.panels_across(view))

    series = list(view.finished["series"].unique()[:MOST_SERIES])
    shown = view.finished[view.finished["series"].isin(series)]
    groups = [shown[shown["series"].isin(some)] for some in _chunks(series, len(style.LOOKS))]
    if len(view.runs) > 1:  # A lone dot says no more than the table.
        yield "Results", "metrics", levels.metrics, groups, columns(view.metrics)
        if len(series) == 1 or len(series) * len(view.levels) <= levels.MOST_VIOLINS:
            others = columns(view.other_metrics[:MOST_OTHER_METRICS])
            yield "Other metrics", "other_metrics", levels.metrics, groups, others
    yield "Results", "heat_map", levels.heat_map, [shown]
    yield "Learning", "learning", curves.learning, groups, columns(view.metrics)
    if "agreement" in view.study.defined:
        yield "Populations", "understanding", populations.understanding
        metrics = ["agreement", f"strangers_{view.accuracy}"]
        yield "Populations", "agreement", curves.learning, groups, [metrics]
    yield "Transmission", "transmission", curves.transmission, groups
    heading = "Accuracy and compositionality"
    yield heading, "given_accuracy", levels.given_accuracy, groups
    yield heading, "accurate_seeds", levels.accurate_seeds, groups
    yield heading, "generalisation", relations.generalisation, groups
    yield heading, "pair_plot", relations.pair_plot, groups
    if grids:
        across, height = languages.arrangement(view, grids)
        sheets = _chunks(grids, across * max(1, int(PAGE_HEIGHT / height)))
        yield "Languages", "languages", languages.sheet, sheets


def _chunks(items: Sequence[Any], most: int) -> list[Sequence[Any]]:
    """As few chunks as hold the items, of nearly equal size."""
    size = math.ceil(len(items) / math.ceil(len(items) / most)) if items else 1
    return [items[start : start + size] for start in range(0, len(items), size)]


def _picture(view: View, name: str, draw: Callable, *arguments: Any) -> Picture | None:
    figure = draw(view, *arguments)
    return figure and render(view, name, figure)


_drawings: list[Callable] = []


def _in_workers(drawings: Sequence[Callable], workers: int) -> list[Picture | None]:
    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(workers, fork, _start_worker, (drawings,)) as pool:
        return list(pool.map(_draw, range(len(drawings))))


def _start_worker(drawings: Sequence[Callable]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it without a traceback.
    _drawings[:] = drawings


def _draw(index: int) -> Picture | None:
    picture = _drawings[index]()
    return picture and picture._replace(figure=None)  # A figure is slow to send back.
