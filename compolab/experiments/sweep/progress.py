"""Showing progress and time left: a bar on a terminal, and plain lines elsewhere."""

import time
from collections.abc import Generator, Sequence
from contextlib import closing, nullcontext
from datetime import timedelta

from compolab.errors import say
from compolab.experiments.sweep.run import Stack

Updates = Generator[tuple[list[Stack], list[Stack]], None, None]
"""What a launcher yields now and then: the stacks in training, and those that have just ended."""

_QUIET_SECONDS = 60


def follow(updates: Updates, stacks: Sequence[Stack]) -> None:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn

    console = Console(stderr=True, soft_wrap=True, force_jupyter=False)
    bar = Progress(BarColumn(24), TaskProgressColumn(), "{task.description}", console=console)
    total, head_start = sum(map(len, stacks)), _runs_trained(stacks)
    task = bar.add_task("starting", total=total)
    n_ended = n_failed = 0
    start = printed = time.monotonic()
    with closing(updates), bar if console.is_terminal else nullcontext():
        for training, ended in updates:
            n_ended += sum(map(len, ended))
            n_failed += sum(run.failure() is not None for stack in ended for run in stack)
            trained, now = n_ended + _runs_trained(training), time.monotonic()
            text = f"{n_ended}/{total} runs" + (f", {n_failed} failed" if n_failed else "")
            if n_ended < total and trained > head_start:
                left = (now - start) * (total - trained) / (trained - head_start)
                text += f", {timedelta(seconds=round(left))} left"
            bar.update(task, completed=trained, description=text)
            if not console.is_terminal and (ended or now - printed > _QUIET_SECONDS):
                say(f"{trained / total:4.0%} {text}")
                printed = now


def _runs_trained(stacks: Sequence[Stack]) -> float:
    """The runs of a stack train together, so the first one speaks for all."""
    trained = 0.0
    for stack in stacks:
        n_epochs = (stack[0].plan.options | stack[0].options).get("n_epochs")
        if type(n_epochs) is int and n_epochs:
            trained += len(stack) * min(stack[0].on_disk.last_epoch() / n_epochs, 1)
    return trained
