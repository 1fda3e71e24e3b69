"""A run's folder: its files, and reading them without torch. docs/runs.md gives the format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from compolab.errors import InputError
from compolab.files import write_json

FORMAT_VERSION = 1

CONFIG = "config.json"
METRICS = "metrics.jsonl"
STATUS = "status.json"
LANGUAGE = "language.csv"
CHECKPOINT = "checkpoint.pt"
SAMPLES = "samples.npz"
TRANSMISSION = "transmission.jsonl"
LOCK = ".lock"

State = Literal["finished", "failed", "unfinished"]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def started(self) -> bool:
        return (self.path / CONFIG).is_file()

    def config(self) -> dict[str, Any]:
        if not self.started:
            raise InputError(f"{self.path} is not a run's folder: it has no {CONFIG}")
        config = _parse(self.path / CONFIG, (self.path / CONFIG).read_bytes())
        check_version(self.path / CONFIG, config.get("format_version"))
        return config

    def status(self) -> dict[str, Any]:
        """The run's `state`. One that has ended has its `epoch`, and one that failed a `reason`."""
        path = self.path / STATUS
        return _parse(path, path.read_bytes()) if path.is_file() else {"state": "unfinished"}

    def set_status(self, state: State, **details: Any) -> None:
        write_json(self.path / STATUS, {"state": state, **details})

    def lines(self, name: str = METRICS) -> list[dict[str, Any]]:
        """The records of a JSON Lines file, less a last line that a crash cut short."""
        path = self.path / name
        whole_lines = path.read_bytes().split(b"\n")[:-1] if path.is_file() else []
        return [_parse(path, line) for line in whole_lines if line.strip()]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the folder's only writer. The system frees the lock of a process that is killed."""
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


def check_version(path: Path, version: object) -> None:
    if not isinstance(version, int):
        raise InputError(f"{path} was not written by compolab: it has no format_version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this compolab reads up to {FORMAT_VERSION}: upgrade"
        )


def _parse(path: Path, content: bytes) -> dict[str, Any]:
    try:
        record = json.loads(content)
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from None
    if not isinstance(record, dict):
        raise InputError(f"{path} is damaged: expected a JSON object")
    return record
