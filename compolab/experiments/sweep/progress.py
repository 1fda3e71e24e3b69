"""Showing progress and time left: a bar on a terminal, and plain lines elsewhere."""

import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Self

from compolab.experiments.sweep.run import Stack

_QUIET_SECONDS = 60


class SweepProgress:
    def __init__(self, stacks: Sequence[Stack]) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

        self._total = sum(map(len, stacks))
        self._ended = self._failed = 0
        self._head_start = _runs_trained(stacks)
        self._start = self._printed = time.monotonic()
        self._console = Console(
            stderr=True, markup=False, highlight=False, soft_wrap=True, force_jupyter=False
        )
        self._bar = Progress(
            BarColumn(24), TaskProgressColumn(), TextColumn("{task.description}"),
            console=self._console,
        )  # fmt: skip
        self._task = self._bar.add_task("starting", total=self._total)

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def __call__(self, training: Sequence[Stack], ended: Sequence[Stack]) -> None:
        self._ended += sum(map(len, ended))
        self._failed += sum(run.failure() is not None for stack in ended for run in stack)
        trained = self._ended + _runs_trained(training)
        now = time.monotonic()
        text = f"{self._ended}/{self._total} runs"
        if self._failed:
            text += f", {self._failed} failed"
        if self._ended < self._total and trained > self._head_start:
            left = (now - self._start) * (self._total - trained) / (trained - self._head_start)
            text += f", {timedelta(seconds=round(left))} left"
        self._bar.update(self._task, completed=trained, description=text)
        if not self._console.is_terminal and (ended or now - self._printed > _QUIET_SECONDS):
            self._console.print(f"{trained / self._total:4.0%} {text}")
            self._printed = now


def _runs_trained(stacks: Sequence[Stack]) -> float:
    """The runs of a stack train together, so the first one speaks for all."""
    return sum(len(stack) * stack[0].fraction_trained() for stack in stacks)
