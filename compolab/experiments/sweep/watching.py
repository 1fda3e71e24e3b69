"""Learning what a stock game uses, by watching it parse its flags and open its files."""

import argparse
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

_READ_IN_C = (".h5", ".hdf5")  # Python doesn't see these being opened.
_listeners: list[set[str]] = []


@contextmanager
def parsed_options() -> Iterator[dict[str, Any]]:
    """Fills with the values that the game's argparse parsers arrive at, defaults included."""
    options: dict[str, Any] = {}
    parse = argparse.ArgumentParser.parse_known_args

    def parse_and_keep(*args: Any, **kwargs: Any) -> Any:
        namespace, rest = parse(*args, **kwargs)
        options.update({name: _as_json(value) for name, value in vars(namespace).items()})
        return namespace, rest

    with patch.object(argparse.ArgumentParser, "parse_known_args", parse_and_keep):
        yield options


def _as_json(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    return value if isinstance(value, int | float | str | None) else str(value)


@contextmanager
def paths_read() -> Iterator[set[str]]:
    """Fills with the files that are opened for reading, and the folders that are listed."""
    _listen()
    _listeners.append(paths := set[str]())
    try:
        yield paths
    finally:
        _listeners.pop()


@cache  # An audit hook can't be removed, so one serves for all.
def _listen() -> None:
    def hook(event: str, args: tuple[Any, ...]) -> None:
        if _listeners and event in ("open", "os.listdir", "os.scandir"):
            writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
            if not writes and isinstance(args[0], str | bytes | os.PathLike):
                _listeners[-1].add(os.fsdecode(args[0]))

    sys.addaudithook(hook)


def input_files(options: Mapping[str, Any], read: set[str]) -> dict[str, str]:
    """The options that name something that was read. Other paths may be the game's outputs."""
    opened = [Path(path).resolve() for path in read]
    files = {}
    for name, value in options.items():
        if not (isinstance(value, str) and value and os.path.exists(value)):  # noqa: PTH110
            continue
        path = Path(value).resolve()
        holds_outputs = Path.cwd().is_relative_to(path)
        was_read = path.suffix in _READ_IN_C or any(file.is_relative_to(path) for file in opened)
        if was_read and not holds_outputs:
            files[name] = value
    return files
