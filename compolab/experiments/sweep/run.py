"""One run of a sweep: its flags, and how far its folder says it has come."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from compolab.errors import InputError
from compolab.experiments.sweep.plan import Plan
from compolab.files.damage import DamagedError
from compolab.files.identity import changed_inputs
from compolab.files.records import input_name
from compolab.files.runs import Record, RunFolder

LOG = "log.txt"


@dataclass(frozen=True)
class SweepRun:
    folder: Path
    options: dict[str, Any]
    """Those that the user gave, without the seed."""
    seed: int
    stack: int | None = field(default=None, compare=False)
    """The number of the stack that it trains in."""
    plan: Plan = field(default_factory=Plan, compare=False, repr=False)
    """The game's answer when the run was checked. It is not stored."""

    @property
    def on_disk(self) -> RunFolder:
        return RunFolder(self.folder)

    @property
    def preset(self) -> str:
        return str(self.options.get("preset", ""))

    def own_folders(self) -> dict[str, str]:
        """A subfolder of each folder that EGG's flags name, or runs would overwrite each other."""
        options = {"tensorboard_dir": "runs"} if self.options.get("tensorboard") else {}
        return {
            name: str(Path(str(value), *self.folder.parts[-2:]))
            for name, value in (options | self.options).items()
            if name in ("checkpoint_dir", "tensorboard_dir")
        }

    def stored_config(self) -> Record | None:
        """Its config, if it has a checkpoint or a result that new runs must be comparable to."""
        with suppress(InputError):  # A damaged run trains again.
            return self.on_disk.config() if self.on_disk.has_progress() else None
        return None

    def check_inputs(self, now: dict[str, str]) -> None:
        """A file may have been edited while the run was waiting for a worker."""
        if edited := changed_inputs(self.plan.inputs, now):
            name = input_name(edited[0], self.options)
            raise InputError(f"{name} changed while the sweep was running: start the sweep again")

    def has_ended(self) -> bool:
        """Whether it is as long as the sweep asks, or its loss became NaN."""
        asked = str(self.options.get("n_epochs", 0))
        return asked.isdecimal() and self.on_disk.has_ended(int(asked))

    def damage(self) -> DamagedError | None:
        return self.on_disk.damage(resuming=not self.has_ended())

    def failure(self) -> str | None:
        """Why the run has no result, or None if it has one."""
        status = self._status()
        if status["state"] == "failed":
            return str(status.get("reason", "it failed"))
        return None if self.has_ended() else "it did not finish"

    def log(self, text: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / LOG).open("a", encoding="utf-8", errors="backslashreplace") as file:
            print(text, file=file)

    def record_crash(self, reason: str) -> None:
        """Mark the run as failed, unless it has ended or another process is training it."""
        if not self.has_ended() and not self._status().get("crashed"):  # The first reason stays.
            self.log(f"Failed: {reason}")
            with suppress(InputError), self.on_disk.locked():
                self.on_disk.fail(self.on_disk.last_epoch(), reason, crashed=True)

    def forget_crash(self) -> None:
        if self._status().get("crashed"):
            with self.on_disk.locked():
                self.on_disk.set_status("unfinished")

    def _status(self) -> Record:
        try:
            return self.on_disk.status()
        except DamagedError as error:  # It must not stop the other runs. The next sweep repairs it.
            return {"state": "failed", "reason": str(error), "crashed": True}


Stack = list[SweepRun]
"""Runs that train as one model. A game that can't stack has stacks of one run."""
