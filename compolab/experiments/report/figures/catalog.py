"""Which figures a report has, and drawing them all."""

import gc
import math
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, TypeVar

import pandas as pd

from compolab.experiments.report.document import Part, Picture
from compolab.experiments.report.figures import (
    curves,
    languages,
    levels,
    populations,
    relations,
    style,
)
from compolab.experiments.report.figures.language_grids import median_grids
from compolab.experiments.report.figures.rendering import Plot, house_style, render
from compolab.experiments.report.figures.thresholds import given_accuracy
from compolab.experiments.report.view import View

MOST_SERIES = 24
MOST_OTHER_METRICS = 20
MANY_CELLS = 24
"""From so many cells on, the command draws on several cores."""
MOST_WORKERS = 8

T = TypeVar("T")
Drawing = Callable[[], Picture | None]


def _sections(view: View) -> dict[str, list[str | Drawing]]:
    """The figures and remarks under each heading of the page."""

    def each(
        name: str, draw: Callable[..., Plot | None], *choices: Sequence[Any]
    ) -> Iterator[Drawing]:
        """A figure for each combination of arguments, named `name`, `name_2` and so on."""
        for number, arguments in enumerate(product(*choices), 1):
            numbered = f"{name}_{number}" if number > 1 else name
            yield partial(render, view, numbered, partial(draw, view, *arguments))

    def across(metrics: Sequence[str]) -> list[Sequence[str]]:
        defined = [name for name in metrics if name in view.study.defined]
        return _chunks(defined, style.panels_across(view))

    series = view.finished["series"].unique()
    shown = _runs_of(view, series[:MOST_SERIES])
    groups = [_runs_of(view, some) for some in _chunks(series[:MOST_SERIES], len(style.COLOURS))]
    compared = groups if len(view.runs) > 1 else []  # A lone dot says no more than the table.
    is_small = sum(levels.density_rows(view, runs) for runs in groups) <= 2
    others = across(view.other_metrics[:MOST_OTHER_METRICS]) if is_small else []
    too_many = f"The figures show {MOST_SERIES} of {len(series)} series. --where picks others."
    grids, remarks = median_grids(view)
    sheets = _chunks(grids, languages.per_sheet(view, grids)) if grids else []
    return {
        "Results": [
            *[too_many] * (len(series) > MOST_SERIES),
            *each("metrics", levels.metrics, compared, across(view.metrics)),
            *each("heat_map", levels.heat_map, [shown] * (len(series) > 1)),
        ],
        "Learning": [*each("learning", curves.learning, groups, across(view.metrics))],
        "Populations": [
            *each("understanding", populations.understanding),
            *each("agreement", populations.agreement, groups),
        ],
        "Transmission": [*each("transmission", curves.transmission, groups)],
        "Accuracy and compositionality": [
            *each("given_accuracy", given_accuracy, groups),
            *each("generalisation", relations.generalisation, groups),
            *each("pair_plot", relations.pair_plot, groups),
        ],
        "Languages": [*remarks, *each("languages", languages.sheet, sheets)],
        "Other metrics": [*each("other_metrics", levels.metrics, compared, others)],
    }


def _runs_of(view: View, series: Sequence[int]) -> pd.DataFrame:
    return view.finished[view.finished["series"].isin(series)]


def _chunks(items: Sequence[T], most: int) -> list[Sequence[T]]:
    """As few chunks as hold the items, of nearly equal size."""
    size = math.ceil(len(items) / math.ceil(len(items) / most)) if len(items) else 1
    return [items[start : start + size] for start in range(0, len(items), size)]


def draw_all(view: View, keep_figures: bool) -> dict[str, list[Part]]:
    """Without `keep_figures`, a large report is drawn on several cores, and keeps only files."""
    sections = _sections(view)
    drawings = [part for parts in sections.values() for part in parts if callable(part)]
    # Forked workers share the study without a copy. Only Linux forks safely.
    may_fork = sys.platform == "linux" and not keep_figures and len(view.cells) >= MANY_CELLS
    workers = min(len(os.sched_getaffinity(0)), MOST_WORKERS) if may_fork else 1
    usual = gc.get_threshold()
    gc.set_threshold(200_000)  # Figures are many small objects, and searching them is slow.
    try:
        with house_style(view.font):
            pictures = iter(
                _in_workers(drawings, workers) if workers > 1 else [d() for d in drawings]
            )
    finally:
        gc.set_threshold(*usual)
    return {
        heading: list(filter(None, (next(pictures) if callable(p) else p for p in parts)))
        for heading, parts in sections.items()
    }


_drawings: list[Drawing] = []


def _in_workers(drawings: Sequence[Drawing], workers: int) -> list[Picture | None]:
    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(workers, fork, _start_worker, (drawings,)) as pool:
        return list(pool.map(_draw, range(len(drawings))))


def _start_worker(drawings: Sequence[Drawing]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it without a traceback.
    _drawings[:] = drawings


def _draw(index: int) -> Picture | None:
    picture = _drawings[index]()
    return picture and replace(picture, figure=None)  # A figure is slow to send back.
