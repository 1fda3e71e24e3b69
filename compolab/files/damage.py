"""The damage that a full disk or a bad copy does to a file."""

import zipfile
import zlib
from pathlib import Path

from compolab.errors import InputError


class DamagedError(InputError):
    def __init__(self, path: Path, why: object) -> None:
        super().__init__(path, why)
        self.path = path

    def __str__(self) -> str:
        return f"{self.path} is damaged: {self.args[1]}"


def check_archive(path: Path) -> None:
    """torch writes a checksum of each tensor into its zip archives, but never reads them."""
    try:
        with zipfile.ZipFile(path) as archive:
            whole = archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError):
        whole = False
    if not whole:
        raise DamagedError(path, "its checksums don't match")
