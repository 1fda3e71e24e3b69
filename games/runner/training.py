"""From command lines to finished folders: training stacks of runs, and resuming them."""

import ctypes
import platform
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from callbacks import ProgressDisplay
from compolab.errors import InputError, going_on_with, one_line_errors, print_notes
from compolab.stacked.grouping import Candidate, Member, group_into_stacks
from games.parts.checkpoints import Checkpoint
from games.parts.definition import GameDefinition
from games.runner import display, resuming
from games.runner.dashboards import Dashboards
from games.runner.memory import check_fits, refusing_excess
from games.runner.population.stack import PopulationStack
from games.runner.preparing import Defaults, prepare
from games.runner.recorder import Recorder
from games.runner.run import Run
from games.runner.seeding import Seeding
from games.runner.stack import Stack
from games.runner.stacking import stacking_of

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # As in malloc.h.


def train(
    spec: GameDefinition, commands: Sequence[Sequence[str]], defaults: Defaults = None
) -> None:
    """Train a run for each command line. Exits with status 1 if any has diverged."""
    with one_line_errors(), refusing_excess(), ExitStack() as locks:
        runs = [prepare(spec, params, defaults) for params in commands]
        written = Counter(
            (flag, path.resolve()) for run in runs for flag, path in run.folders.items()
        )
        if shared := [flag for (flag, _), count in written.items() if count > 1]:
            raise InputError(f"two runs have the same {shared[0]}: give each its own")
        if len(runs) == 1:
            locks.enter_context(going_on_with(_command(runs[0], commands[0])))
        for run in runs:
            if run.ended and not resuming.damage_of(run):
                display.say(f"{run.folder.path} has ended already, and is left as it is")
            else:
                locks.enter_context(run.folder.locked())
                resuming.check(run)  # Another process may have started it since it was prepared.
                while damage := resuming.damage_of(run):
                    run.folder.repair(damage)
        pending = [run for run in runs if not run.ended]
        if len(pending) > 1:
            print_notes(dict.fromkeys(x for run in pending for x in stacking_of(run).notes))
        for group in group_into_stacks([_candidate(run, len(pending)) for run in pending]):
            by_slot = {slot: pending[index] for slot, index in group.slots.items()}
            with refusing_excess(list(by_slot.values())):
                _finish(group.members, by_slot, alone=len(runs) == 1)

        failures = [run for run in runs if run.folder.status()["state"] == "failed"]
        for run in failures:
            reason = run.folder.status()["reason"]
            display.say(f"error: {reason}. What was logged is in {run.folder.path}")
        if failures:
            raise SystemExit(1)
        if len(runs) == 1:
            display.show_result(runs[0].folder)


def _command(run: Run, params: Sequence[str]) -> list[str]:
    """The command that resumes `run`, even if it had no --out_dir."""
    start = ["-m", run.spec.name]
    if list(params) == sys.argv[1:]:  # Then it is the user's own command, perhaps of a script.
        start = sys.orig_argv[1 : len(sys.orig_argv) - len(params)]
    folder = [] if "out_dir" in run.given else ["--out_dir", str(run.folder.path)]
    return ["python", *start, *params, *folder]


def _candidate(run: Run, size: int) -> Candidate:
    """The caller has chosen the runs, so stacked layers take all `size` of them at once."""
    recorded = run.folder.config()["execution"] if run.folder.started else None
    if size == 1 and len((recorded or {}).get("stack", ())) < 2:
        return Candidate("", size, run.member, recorded)
    stacking = stacking_of(run)
    if stacking.obstacle and recorded and len(recorded["stack"]) > 1:
        raise InputError(f"{run.folder.path} began in a stack, but now {stacking.obstacle}")
    size = size if run.structure.run_axis else min(size, stacking.size)
    return Candidate(stacking.key, size, run.member, recorded)


def _finish(members: list[Member], by_slot: dict[int, Run], alone: bool) -> None:
    """Train a stack to its end. If a kill left some runs an epoch behind, they train first."""
    while pending := {slot: run for slot, run in by_slot.items() if not run.ended}:
        states = {slot: resuming.starting_point(run) for slot, run in pending.items()}
        epochs = {slot: state["epoch"] if state else 0 for slot, state in states.items()}
        n_epochs = next(iter(pending.values())).options.n_epochs
        start = min(epochs.values())
        behind = {
            slot: run.for_checkpoint(states[slot])
            for slot, run in pending.items()
            if epochs[slot] == start
        }
        pretrained = next(iter(behind.values())).data.pretrained
        behind = {slot: run for slot, run in behind.items() if run.data.pretrained == pretrained}
        known = {slot: state for slot in behind if (state := states[slot]) is not None}
        stopped = any(
            state.get("stopped_early") and behind[slot].folder.started
            for slot, state in known.items()
        )
        if start == n_epochs or stopped:  # Only the status is still to be written.
            for run in behind.values():
                run.folder.finish(start, n_epochs)
            continue
        stop = min((epoch for epoch in epochs.values() if epoch > start), default=n_epochs)
        _train_stack(members, behind, known, range(start, stop), alone)


def _train_stack(
    members: list[Member],
    by_slot: dict[int, Run],
    states: dict[int, Checkpoint],
    epochs: range,
    alone: bool,
) -> None:
    run = next(iter(by_slot.values()))
    live = alone and sys.stdout.isatty()
    with fast_cpu(run.options.threads), ExitStack() as cleanup:
        check_fits(run, len(members))
        stack = (PopulationStack if run.options.is_population else Stack)(run, members)
        cleanup.enter_context(Seeding(stack.streams))
        if states:
            # Runs don't affect each other, so any weights will do for a member that is absent.
            filler = next(iter(states.values()))
            stack.restore([states.get(slot, filler) for slot in range(len(members))])
        display.announce(list(by_slot.values()), epochs.start)

        callbacks: list[Any] = [
            Recorder(each, stack, slot, Dashboards(each, cleanup), echo=alone and not live)
            for slot, each in by_slot.items()
        ]
        if live:
            progress = ProgressDisplay(run.options.n_epochs, next(iter(by_slot)))
            progress.shown = list(dict.fromkeys(["loss", *run.spec.headline, *progress.shown]))
            callbacks.append(progress)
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
    # Otherwise glibc gives each update's memory back to the system, and faults it in again.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 2**25)
        mallopt(M_TRIM_THRESHOLD, 2**29)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(previous)
