"""Mistakes of the user's, and how a command reports them."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn


class InputError(ValueError):
    """A bad flag, argument or file. The message is one line that names it and the fix."""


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
        _exit(2, f"error: {error}")
    except OSError as error:
        _exit(1, f"error: {error}")
    except KeyboardInterrupt:
        _exit(130, "interrupted")


def _exit(status: int, message: str) -> NoReturn:
    print(" ".join(message.splitlines()), file=sys.stderr)
    raise SystemExit(status) from None
