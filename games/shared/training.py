"""From command lines to finished folders: training stacks of runs, and resuming them."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from callbacks import ProgressDisplay, checkpoints
from callbacks.checkpoints import Checkpoint
from compolab.errors import InputError, one_line_errors
from games.shared import display
from games.shared.definition import Definition
from games.shared.recorder import Recorder
from games.shared.run import Run
from games.shared.seating import Members, into_stacks
from games.shared.stack import Stack


def train(definition: Definition[Any], commands: Sequence[Sequence[str]]) -> None:
    """Train a run for each command line. Exits with status 1 if any has diverged."""
    with one_line_errors(), ExitStack() as locks:
        runs = [Run.prepare(definition, params) for params in commands]
        written = Counter(
            (flag, path.resolve()) for run in runs for flag, path in run.folders.items()
        )
        if shared := [flag for (flag, _), count in written.items() if count > 1]:
            raise InputError(f"two runs have the same {shared[0]}: give each its own")
        for run in runs:
            if run.ended:
                display.say(f"{run.folder.path} has ended already, and is left as it is")
            else:
                locks.enter_context(run.folder.locked())
                run.check_folder()  # Another process may have started it since it was prepared.
        for members, seated in into_stacks([run for run in runs if not run.ended]):
            _finish(members, seated, alone=len(runs) == 1)

        failures = [run for run in runs if run.folder.status()["state"] == "failed"]
        for run in failures:
            reason = run.folder.status()["reason"]
            display.say(f"error: {reason}. What was logged is in {run.folder.path}")
        if failures:
            raise SystemExit(1)
        if len(runs) == 1:
            display.show_result(runs[0].folder)


def _finish(members: Members, seated: dict[int, Run], alone: bool) -> None:
    """Train a stack to its end. Runs that a kill left an epoch behind the others catch up first."""
    while pending := {slot: run for slot, run in seated.items() if not run.ended}:
        states = {slot: run.starting_point() for slot, run in pending.items()}
        epochs = {slot: state["epoch"] if state else 0 for slot, state in states.items()}
        n_epochs = next(iter(pending.values())).options.n_epochs
        start = min(epochs.values())
        behind = {slot: run for slot, run in pending.items() if epochs[slot] == start}
        if start == n_epochs:  # Killed between the last checkpoint and the status.
            for run in behind.values():
                run.folder.set_status("finished", epoch=n_epochs)
            continue
        stop = min((epoch for epoch in epochs.values() if epoch > start), default=n_epochs)
        known = {slot: state for slot in behind if (state := states[slot]) is not None}
        _train_stack(members, behind, known, range(start, stop), alone)


def _train_stack(
    members: Members,
    seated: dict[int, Run],
    states: dict[int, Checkpoint],
    epochs: range,
    alone: bool,
) -> None:
    run = next(iter(seated.values()))
    live = alone and sys.stdout.isatty()
    with fast_cpu(run.options.threads), ExitStack() as cleanup:
        stack = Stack(run, members)
        if states:
            # Runs don't affect each other, so any weights will do for a member that is absent.
            filler = next(iter(states.values()))
            by_slot = [states.get(slot, filler) for slot in range(len(members))]
            checkpoints.restore_weights(stack.game, by_slot)
            checkpoints.restore_optimizer(stack.game, stack.optimizer, by_slot)
        display.announce(list(seated.values()), epochs.start)
        for slot, state in states.items():
            display.warn_of_leak(seated[slot], state["split"])

        callbacks: list[Any] = [
            Recorder(each, members, slot, echo=alone and not live) for slot, each in seated.items()
        ]
        if live:
            callbacks.append(progress := ProgressDisplay(run.options.n_epochs, next(iter(seated))))
            cleanup.callback(progress.on_train_end)  # Gives the cursor back after Ctrl-C too.
        trainer = stack.trainer(callbacks)
        trainer.start_epoch = epochs.start
        trainer.train(epochs.stop)


@contextmanager
def fast_cpu(threads: int) -> Iterator[None]:
    """Use `threads`, and flush denormals, which decayed weights would make many times slower."""
    previous = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(previous)


class Commands:
    """A game module's three functions."""

    def __init__(self, definition: Definition[Any]) -> None:
        self.definition = definition

    def main(self, params: Sequence[str]) -> None:
        """Train one run, as EGG's launchers expect."""
        train(self.definition, [params])

    def main_many(self, list_of_params: Sequence[Sequence[str]]) -> None:
        """Train several runs. Those that differ only in seed, noise or ct share one model."""
        train(self.definition, list_of_params)

    def plan(self, params: Sequence[str]) -> tuple[str, int]:
        """Check a run without training: a key shared by runs that stack, and the best size."""
        run = Run.prepare(self.definition, params)
        return run.stack_key, run.stack_size
