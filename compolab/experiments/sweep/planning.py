"""From cells and seeds to the stacks that are left to train. The game checks each run first."""

import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from compolab.errors import InputError, print_notes
from compolab.experiments.sweep import tasks
from compolab.experiments.sweep.changed_inputs import (
    accept_or_refuse,
    compare_inputs,
    stored_configs,
)
from compolab.experiments.sweep.game import SweptGame
from compolab.experiments.sweep.grid import Values, as_flags, cell_key, distinct_cells, plugins_of
from compolab.experiments.sweep.manifest import Manifest
from compolab.experiments.sweep.plan import Plan
from compolab.experiments.sweep.run import SweepRun
from compolab.experiments.sweep.worker import Worker, WorkerError
from compolab.files.identity import Config

_KNOWN_SWITCHES = {"attach", "no_cuda", "fp16", "preemptable", "tensorboard"}


class Planner:
    """Asks the game about runs, in a worker that starts with the first question."""

    def __init__(self, earlier: Manifest, cells: Sequence[Values], on_cluster: bool) -> None:
        self.earlier, self.cells = earlier, cells
        self.configs = stored_configs(earlier.runs)
        self.accepted = earlier.accepted
        self.worker: Worker | None = None
        defaults = {preset: _without_code(kept) for preset, kept in earlier.defaults.items()}
        attached = any(cell.get("attach") for cell in cells)
        kept = _attach_defaults(self.configs.values())
        self.game = SweptGame(earlier.game, attached, on_cluster, defaults, kept)
        self.has_spec, self.n_gpus = False, 0

    def close(self) -> None:
        if self.worker:
            self.worker.close()

    def forget_defaults(self) -> None:
        """For a sweep with no results to stay comparable to. It keeps only its presets."""
        for preset, kept in self.game.defaults.items():
            self.game.defaults[preset] = {"preset": kept["preset"]}

    def adapt_cells(self) -> list[Values]:
        """The cells as the game must get them. Those that become equal are one cell."""
        self.cells = distinct_cells(self._with_booleans_spelled(self._with_own_flags(self.cells)))
        return self.cells

    def check(self, missing: Sequence[SweepRun], accept_changes: bool) -> list[SweepRun]:
        """Refuse bad flags and changed inputs, or else return the runs with their plans."""
        plans: dict[Path, Plan] = {}
        planned = []
        for run in missing:
            self._start_worker()
            # Checking a plain game means setting it up, so one seed stands for its cell.
            asked = run.folder if self.has_spec else run.folder.parent
            if asked not in plans:
                plans[asked] = self._ask(tasks.check, run.options, run)
            planned.append(replace(run, plan=plans[asked]))
        # Format 1 has no digests, so the game compares the data of one old run in each cell.
        old = {r.folder.parent: r for r in self.earlier.runs if self._has_no_digests(r)}
        for cell in old.keys() & {run.folder.parent for run in missing}:
            self._ask(tasks.check, old[cell].options, old[cell])

        found = list(compare_inputs(self.earlier.runs, self.configs, planned, self._plan_again))
        self.accepted = accept_or_refuse(found, self.accepted, accept_changes)
        self.game.defaults.update({r.preset: r.plan.defaults for r in planned if r.plan.defaults})
        warnings = []
        if unknown := " and ".join(dict.fromkeys(name for name, _, now in found if now is None)):
            warnings.append(f"can't check whether {unknown} has changed since the sweep began")
        if outdated := ", ".join(dict.fromkeys(x for run in planned for x in run.plan.outdated)):
            warnings.append(f"this sweep keeps the defaults it began with, for {outdated}")
        return [
            replace(run, plan=replace(run.plan, warnings=[*run.plan.warnings, *warnings]))
            for run in planned
        ]

    def _with_own_flags(self, cells: Sequence[Values]) -> Sequence[Values]:
        """Drop from each cell the flags that belong only to another cell's plugins."""
        choices = {cell_key(plugins_of(cell)): plugins_of(cell) for cell in cells}
        if len(choices) < 2:
            return cells
        known = {key: self._ask(tasks.flag_names, each, each) for key, each in choices.items()}
        given = {name for cell in cells for name in cell} & set().union(*known.values())
        foreign = {key: given - names for key, names in known.items()}
        print_notes(
            f"--{name} is not a flag of {shlex.join(as_flags(choices[key]))}, so it is left out"
            for key, names in foreign.items()
            for name in sorted(names)
        )
        return [
            {k: v for k, v in cell.items() if k not in foreign[cell_key(plugins_of(cell))]}
            for cell in cells
        ]

    def _with_booleans_spelled(self, cells: Sequence[Values]) -> list[Values]:
        """False leaves an option out only where that turns it off. Elsewhere it goes as text."""
        unknown = {k for cell in cells for k, v in cell.items() if v is False} - _KNOWN_SWITCHES
        spellings: dict[tuple[str, object], dict[bool, Any]] = {}
        spelled = []
        for cell in cells:
            spelled.append(dict(cell))
            for name, value in cell.items():
                if name in unknown and isinstance(value, bool):
                    if (key := (name, cell.get("preset"))) not in spellings:
                        others = {k: v for k, v in cell.items() if k not in unknown}
                        spellings[key] = self._ask(tasks.boolean_spellings, cell, name, others)
                    spelled[-1][name] = spellings[key].get(value, value)
        return spelled

    def _plan_again(self, run: SweepRun) -> Plan | None:
        """The plan that an earlier run would get today. None if its data is gone, for example."""
        if not self._may_load(run):
            return None
        return self._ask(tasks.try_plan, run.options, run.options, run.seed)

    def _has_no_digests(self, run: SweepRun) -> bool:
        config = self.configs.get(run.folder, {})
        return "execution" in config and "inputs" not in config and self._may_load(run)

    def _may_load(self, run: SweepRun) -> bool:
        """Options from sweep.json must not run any code that the user didn't name this time."""
        self._start_worker()
        flags = as_flags(run.options | {"n_epochs": False})
        # We can't know what a plain game does with a flag. Ours import only a module:name.
        return self._given_flags >= {flag for flag in flags if ":" in flag or not self.has_spec}

    @cached_property
    def _given_flags(self) -> set[str]:
        return {flag for cell in self.cells for flag in as_flags(cell)}

    def _ask(self, task: Callable[..., Any], options: Values, *arguments: object) -> Any:
        """`options` are for the error message."""
        try:
            return self._start_worker().call(task, self.game, *arguments)
        except WorkerError as error:
            command = shlex.join([self.game.name, *as_flags(options)])
            raise InputError(f"{command}: {error}") from None

    def _start_worker(self) -> Worker:
        if self.worker is None:
            self.worker = Worker(self.game.path)
            try:
                self.has_spec, self.n_gpus = self.worker.call(tasks.describe, self.game)
            except WorkerError as error:
                raise InputError(f"can't load the game {self.game.name}: {error}") from None
        return self.worker


def _attach_defaults(configs: Iterable[Config]) -> Values:
    """The default of `--noise_eos` differs between versions, and it changes results."""
    for config in configs:
        given, options = config.get("given", ()), config["options"]
        if "attach" in given and "noise_eos" not in given and "noise_eos" in options:
            return {"noise_eos": options["noise_eos"]}
    return {}


def _without_code(defaults: dict[str, Any]) -> dict[str, Any]:
    """A stored default must not name a module to import."""
    code = {name for name, value in plugins_of(defaults).items() if ":" in str(value)}
    return {name: value for name, value in defaults.items() if name not in code}
