"""A run's folder: its files, and reading them without torch. docs/runs.md gives the format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from compolab.errors import InputError
from compolab.files.migrations import migrate
from compolab.files.writing import write_json, write_json_lines

CONFIG = "config.json"
METRICS = "metrics.jsonl"
STATUS = "status.json"
LANGUAGE = "language.csv"
CHECKPOINT = "checkpoint.pt"
HELD_OUT = "held_out.csv"
SAMPLES = "samples.npz"
TRANSMISSION = "transmission.jsonl"
LOCK = ".lock"

COUNTED = (METRICS, LANGUAGE, HELD_OUT)
"""A finished run's status holds the number of lines of these, which shows if one was cut."""

State = Literal["finished", "failed", "unfinished"]


class DamagedError(InputError):
    def __init__(self, path: Path, why: object) -> None:
        super().__init__(path, why)
        self.path = path

    def __str__(self) -> str:
        return f"{self.path} is damaged: {self.args[1]}"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def started(self) -> bool:
        return (self.path / CONFIG).is_file()

    def config(self) -> dict[str, Any]:
        if not self.started:
            raise InputError(f"{self.path} is not a run's folder: it has no {CONFIG}")
        path = self.path / CONFIG
        return migrate(path, "config", _parse(path, path.read_bytes()))

    def status(self) -> dict[str, Any]:
        """The run's `state`. One that has ended has its `epoch`, and one that failed a `reason`."""
        path = self.path / STATUS
        status = _parse(path, path.read_bytes()) if path.is_file() else {"state": "unfinished"}
        if status.get("state") not in get_args(State):
            raise DamagedError(path, "it names no state")
        return status

    def set_status(self, state: State, **details: Any) -> None:
        if state == "finished":
            present = (name for name in COUNTED if (self.path / name).is_file())
            details["lines"] = {name: self._read(name).count(b"\n") for name in present}
        write_json(self.path / STATUS, {"state": state, **details})

    def lines(self, name: str = METRICS) -> list[dict[str, Any]]:
        """The records of a JSON Lines file, less a last line that a crash cut short."""
        whole_lines = self._read(name).split(b"\n")[:-1]
        return [_parse(self.path / name, line) for line in whole_lines if line.strip()]

    def rewind(self, epoch: int) -> list[dict[str, Any]]:
        """Drop the log's lines after `epoch`, which resuming will repeat. Returns the others."""
        kept = [line for line in self.lines() if line["epoch"] <= epoch]
        write_json_lines(self.path / METRICS, kept)
        return kept

    def results(self) -> list[dict[str, Any]]:
        """The log's records. If the run finished, its log and language must be whole."""
        status, lines = self.status(), self.lines()
        if status["state"] != "finished":
            return lines
        logged = [line["epoch"] for line in lines if isinstance(line.get("epoch"), int | float)]
        if not lines or (logged and logged[-1] < status.get("epoch", 0)):
            found = f"it ends at epoch {logged[-1]}" if logged else "it has no lines"
            why = f"{found}, but the run finished epoch {status.get('epoch')}"
            raise DamagedError(self.path / METRICS, why)
        self._check_length(*COUNTED)
        return lines

    def language_file(self) -> Path:
        """Refused unless it is whole, and from the run's last epoch."""
        path, state = self.path / LANGUAGE, self.status()["state"]
        if state != "finished":
            stale = (
                f"only the {LANGUAGE} of an earlier epoch" if path.exists() else f"no {LANGUAGE}"
            )
            raise InputError(f"{self.path} has {stale}: the run is {state}")
        self._check_length(LANGUAGE, HELD_OUT)
        return path

    def _check_length(self, *names: str) -> None:
        for name, written in self.status().get("lines", {}).items():
            if name in names and (left := self._read(name).count(b"\n")) < written:
                raise DamagedError(self.path / name, f"it has {left} of its {written} lines")

    def _read(self, name: str) -> bytes:
        path = self.path / name
        return path.read_bytes() if path.is_file() else b""

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the folder's only writer. The system frees the lock of a process that is killed."""
        from filelock import FileLock, Timeout  # It loads asyncio, which --help needn't wait for.

        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / LOCK)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"{self.path} is being written by another process") from None
        try:
            yield
        finally:
            lock.release()


def _parse(path: Path, content: bytes) -> dict[str, Any]:
    try:
        record = json.loads(content)
    except ValueError as error:
        raise DamagedError(path, error if content.strip() else "it is empty") from None
    if not isinstance(record, dict):
        raise DamagedError(path, "expected a JSON object")
    return record
