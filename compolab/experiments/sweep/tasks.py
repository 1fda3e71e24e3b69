"""What a worker does with a game: describe it, check a run, and train a stack."""

import os
import sys
import traceback
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from compolab.errors import InputError
from compolab.experiments.sweep import plain_game
from compolab.experiments.sweep.game import ATTACH, SweptGame
from compolab.experiments.sweep.grid import Value, Values, as_flags
from compolab.experiments.sweep.plan import Plan
from compolab.experiments.sweep.run import LOG, Stack, SweepRun
from compolab.files.identity import changed_inputs
from compolab.files.records import input_name, source_digests


def describe(game: SweptGame) -> tuple[bool, int]:
    """Whether the game has a `GameSpec`, and how many GPUs it sees."""
    plain_game.watch_stdout()
    has_spec, torch = game.spec() is not None, sys.modules.get("torch")
    return has_spec, torch.cuda.device_count() if torch else 0


def flag_names(game: SweptGame, plugins: Values) -> set[str]:
    """The flags that exist with this channel, loss and metric. A plain game has no plugins."""
    owner = import_module(ATTACH) if game.attached else game.spec()
    return set(owner.flag_names(as_flags(plugins))) if owner else set()


def boolean_spellings(game: SweptGame, name: str, others: Values) -> dict[bool, Value]:
    """The text for false and for true in an option that is not a plain switch."""
    without = try_plan(game, others)
    is_off = without is not None and without.options.get(name) is False
    if game.spec():
        return {} if is_off else {False: "false"}
    takes_false = try_plan(game, others | {name: "false"})
    if not takes_false and (not without or try_plan(game, others | {name: True})):
        return {}  # It is a switch, or another flag is wrong, which `check` will report.
    return {True: "true"} if is_off else {False: "false", True: "true"}


def try_plan(game: SweptGame, options: Values, seed: int = 0) -> Plan | None:
    """The plan of a new run with these options, or None if the game refuses them."""
    with suppress(Exception, SystemExit), TemporaryDirectory() as empty:
        return _plan(game, SweepRun(Path(empty), options, seed))
    return None


def check(game: SweptGame, run: SweepRun) -> Plan:
    plan = _plan(game, run)
    for name, value in run.options.items():
        if (value is False or value == "false") and plan.options.get(name) is True:
            raise InputError(f"false leaves --{name} on, because the game can't read it as false")
    return plan


def train(game: SweptGame, stack: Stack) -> bool:
    """Returns whether this process may train again. A plain game may leave global state behind."""
    first, *others = stack
    first.log(f"# {game.name} {' '.join(as_flags(first.options))} --random_seed={first.seed}")
    for run in others:
        run.log(f"# Trains in a stack: see {os.path.relpath(first.folder / LOG, run.folder)}")
    with (first.folder / LOG).open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    try:
        has_spec, _ = describe(game)
        now = _plan(game, first).inputs if has_spec else source_digests(game.file())
        if edited := changed_inputs(first.plan.inputs, now):  # While the stack was waiting.
            name = input_name(edited[0], first.options)
            raise InputError(f"{name} changed while the sweep was running: start the sweep again")
        if has_spec:
            _train_stack(game, stack)
        else:
            plain_game.train(game, first)
    except Exception as error:
        if not isinstance(error, InputError):
            with suppress(OSError):  # The log may be on a full disk.
                traceback.print_exc()
        raise
    _store_warnings(stack)
    return has_spec


def _plan(game: SweptGame, run: SweepRun) -> Plan:
    if not (spec := game.spec()):
        return plain_game.plan(game, run)
    plan = spec.plan(_params(run), game.defaults.get(run.preset), elsewhere=game.on_cluster)
    return replace(plan, key=f"{run.preset} {plan.key}")  # A stack has one preset's defaults.


def _train_stack(game: SweptGame, stack: Stack) -> None:
    for run in stack:
        run.forget_crash()
    try:
        game.spec().main_many(list(map(_params, stack)), game.defaults.get(stack[0].preset))
    except SystemExit:
        if not all(run.has_ended() for run in stack):  # Otherwise a loss became NaN.
            raise


def _params(run: SweepRun) -> list[str]:
    # The sweep has compared the inputs already, and knows which changes the user accepted.
    own: Values = {"random_seed": run.seed, "out_dir": str(run.folder), "accept_changes": True}
    return as_flags({**run.options, **run.own_folders(), **own})


def _store_warnings(stack: Stack) -> None:
    """Reports read a run's warnings from its config. Add the sweep's own, and those in the log."""
    with (stack[0].folder / LOG).open(encoding="utf-8", errors="replace") as log:
        logged = [x.removeprefix("warning:").strip() for x in log if x.startswith("warning:")]
    stored = [run.on_disk.config().get("warnings", []) for run in stack]
    unclaimed = [text for text in logged if not any(text in warnings for warnings in stored)]
    for run, old in zip(stack, stored, strict=True):
        if (new := list(dict.fromkeys([*old, *run.plan.warnings, *unclaimed]))) != old:
            with run.on_disk.locked():
                run.on_disk.update_config(warnings=new)
