"""Having the game check every run before any trains."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from compolab.errors import InputError, print_notes
from compolab.experiments.sweep.game import Game, SpecGame, load_game
from compolab.experiments.sweep.grid import Values, as_flags, cell_key, distinct_cells, plugins_of
from compolab.experiments.sweep.plan import Defaults, Plan
from compolab.experiments.sweep.run import SweepRun
from compolab.experiments.sweep.worker import Worker, WorkerError

_KNOWN_SWITCHES = {"attach", "no_cuda", "fp16", "preemptable", "tensorboard"}


class Planner:
    """Loads the game in `worker`. Its `cells` are the user's, as the game must get them."""

    def __init__(
        self, worker: Worker, name: str, cells: list[Values], defaults: Defaults, on_cluster: bool
    ) -> None:
        self.worker, self.on_cluster = worker, on_cluster
        attached = any(cell.get("attach") for cell in cells)
        try:
            self.game: Game = worker.call(load_game, name, attached, defaults)
        except WorkerError as error:
            raise InputError(f"can't load the game {name}: {error}") from None
        self.has_spec = isinstance(self.game, SpecGame)
        self.cells = distinct_cells(self._with_booleans_spelled(self._with_own_flags(cells)))
        self._flags = {flag for cell in self.cells for flag in as_flags(cell)}

    def plan(self, runs: Sequence[SweepRun]) -> list[SweepRun]:
        """Return the runs with their plans, or refuse the first one that the game refuses."""
        plans: dict[object, Plan] = {}
        planned = []
        for run in runs:
            # Checking a plain game means starting it, so one seed stands for its cell.
            if (key := run.folder if self.has_spec else cell_key(run.options)) not in plans:
                plans[key] = self._ask(run.options, self.game.plan, run, self.on_cluster)
            for name, value in run.options.items():
                if (value is False or value == "false") and plans[key].options.get(name) is True:
                    raise InputError(f"false leaves --{name} on: the game can't read it as false")
            planned.append(replace(run, plan=plans[key]))
        return planned

    def try_plan(self, options: Values, seed: int = 0) -> Plan | None:
        """The plan of a new run with these options, or None if the game refuses them."""
        with suppress(WorkerError), TemporaryDirectory() as empty:
            run = SweepRun(Path(empty), options, seed)
            return self.worker.call(self.game.plan, run, self.on_cluster)
        return None

    def may_load(self, run: SweepRun) -> bool:
        """Options from sweep.json must not run any code that the user didn't name this time."""
        flags = as_flags(run.options | {"n_epochs": False})
        # We can't know what a plain game does with a flag. A GameSpec imports only a module:name.
        return self._flags >= {flag for flag in flags if ":" in flag or not self.has_spec}

    def _with_own_flags(self, cells: list[Values]) -> list[Values]:
        """Drop from each cell the flags that belong only to another cell's plugins."""
        choices = {cell_key(plugins_of(cell)): plugins_of(cell) for cell in cells}
        if len(choices) < 2:
            return cells
        known = {key: self._ask(each, self.game.flag_names, each) for key, each in choices.items()}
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

    def _with_booleans_spelled(self, cells: list[Values]) -> list[Values]:
        """False leaves an option out only where that turns it off. Elsewhere it goes as text."""
        unknown = {k for cell in cells for k, v in cell.items() if v is False} - _KNOWN_SWITCHES
        spellings: dict[tuple[str, object], dict[object, str]] = {}
        spelled = [dict(cell) for cell in cells]
        for cell in spelled:
            others = {name: value for name, value in cell.items() if name not in unknown}
            for name, value in cell.items():
                if name in unknown and isinstance(value, bool):
                    if (key := (name, cell.get("preset"))) not in spellings:
                        spellings[key] = self._spellings(name, others)
                    cell[name] = spellings[key].get(value, value)
        return spelled

    def _spellings(self, name: str, others: Values) -> dict[object, str]:
        """Which of false and true the game must get as text, in the option `name`."""
        without = self.try_plan(others)
        is_off = without is not None and without.options.get(name) is False
        if self.has_spec:
            return {} if is_off else {False: "false"}
        takes_false = self.try_plan(others | {name: "false"})
        if not takes_false and (not without or self.try_plan(others | {name: True})):
            return {}  # It is a switch, or another flag is wrong, which `plan` will report.
        return {True: "true"} if is_off else {False: "false", True: "true"}

    def _ask(self, options: Values, method: Callable[..., Any], *arguments: object) -> Any:
        """`options` are for the error message."""
        try:
            return self.worker.call(method, *arguments)
        except WorkerError as error:
            command = shlex.join([self.game.name, *as_flags(options)])
            raise InputError(f"{command}: {error}") from None
