"""One run of a sweep: its flags, and how far its folder says it has come."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from compolab.errors import InputError
from compolab.experiments.sweep.plan import Plan
from compolab.files.damage import DamagedError
from compolab.files.runs import RunFolder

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

    def fraction_trained(self) -> float:
        if self.has_ended():
            return 1.0
        total = (self.plan.options | self.options).get("n_epochs")
        return min(self.on_disk.last_epoch() / total, 1) if type(total) is int and total else 0

    def log(self, text: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / LOG).open("a", encoding="utf-8", errors="backslashreplace") as file:
            print(text, file=file)

    def has_crashed(self) -> bool:
        return bool(self._status().get("crashed"))

    def record_crash(self, reason: str) -> None:
        """Mark the run as failed, unless it has ended or another process is training it."""
        if not self.has_ended():
            self.log(f"Failed: {reason}")
            with suppress(InputError), self.on_disk.locked():
                self.on_disk.fail(self.on_disk.last_epoch(), reason, crashed=True)

    def forget_crash(self) -> None:
        if self.has_crashed():
            with self.on_disk.locked():
                self.on_disk.set_status("unfinished")

    def _status(self) -> dict[str, Any]:
        try:
            return self.on_disk.status()
        except DamagedError as error:  # It must not stop the other runs. The next sweep repairs it.
            return {"state": "failed", "reason": str(error), "crashed": True}


Stack = list[SweepRun]
"""Runs that train as one model. A game that can't stack has stacks of one run."""
