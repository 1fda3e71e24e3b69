"""Drawing a large report's figures on several cores."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

from compolab.experiments.report.document import Picture

Drawing = Callable[[], Picture | None]
MOST_WORKERS = 8

_drawings: list[Drawing] = []


def draw_in_workers(drawings: Sequence[Drawing]) -> list[Picture | None]:
    """The pictures come back as files alone, since copying a figure costs much of the gain."""
    # Forked workers share the study without a copy. Only Linux forks safely.
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
    workers = min(cores, len(drawings), MOST_WORKERS)
    if workers < 2:
        return [draw() for draw in drawings]
    with ProcessPoolExecutor(
        workers, multiprocessing.get_context("fork"), _start_worker, (drawings,)
    ) as pool:
        return list(pool.map(_draw, range(len(drawings))))


def _start_worker(drawings: Sequence[Drawing]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it without a traceback.
    _drawings[:] = drawings


def _draw(index: int) -> Picture | None:
    picture = _drawings[index]()
    return picture and replace(picture, figure=None)
