"""A user's mistakes, and how a command prints errors and notes."""

import argparse
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn


class InputError(ValueError):
    """A bad flag, argument or file. The message is one line that names it and the fix."""


class SweepError(RuntimeError):
    """Some runs of a sweep crashed. The others have been trained."""


class Parser(argparse.ArgumentParser):
    """Raises `InputError` in place of printing the usage, and takes no abbreviated flags."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(allow_abbrev=False, **kwargs)

    def error(self, message: str) -> NoReturn:
        raise InputError(message)


@contextmanager
def one_line_errors() -> Iterator[None]:
    """End a command with one line: status 2 for bad input, 1 for the system, 130 for Ctrl-C."""
    try:
        yield
    except InputError as error:
        _exit(2, error)
    except OSError as error:
        _exit(1, error)
    except KeyboardInterrupt as interrupt:
        print("interrupted", *getattr(interrupt, "__notes__", []), sep="\n", file=sys.stderr)
        raise SystemExit(130) from None


@contextmanager
def going_on_with(command: Sequence[str]) -> Iterator[None]:
    """Have Ctrl-C print the command that resumes the work."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"To go on, run:\n{shlex.join(command)}")
        raise


def say(text: str) -> None:
    """Print a line for the user, on stderr."""
    print(printable(text), file=sys.stderr, flush=True)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"note: {note}")


def printable(text: str) -> str:
    """`text` with its control characters spelt out, so that a file can't drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _exit(status: int, error: Exception) -> NoReturn:
    say(" ".join(f"error: {error}".splitlines()))
    raise SystemExit(status) from None
