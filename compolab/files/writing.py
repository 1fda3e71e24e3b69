"""Writing files so that a crash or a full disk leaves the old content whole."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds.

    The scratch name is fixed, so that a killed writer's leftovers are overwritten. Writers that
    may race must hold a lock.
    """
    scratch = path.with_name(f".partial-{path.name}")
    try:
        with _errors_naming(path):
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def _errors_naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:  # A full disk's error names no file.
            error.filename = str(path)
        raise


def append_line(path: Path, line: str) -> None:
    with _errors_naming(path), path.open("ab") as file:
        file.write(f"{line}\n".encode())
        file.flush()
        os.fsync(file.fileno())


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, f"{strict_json(value, indent=2)}\n".encode())


def strict_json(value: Any, indent: int | None = None) -> str:
    """JSON in which NaN and the infinities are null."""
    return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=indent)
