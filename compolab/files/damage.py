"""Finding the damage that a full disk or a bad copy does to a run's folder, and repairing it."""

import itertools
import sys
import zipfile
import zlib
from pathlib import Path

from compolab.files.runs import (
    CHECKPOINT,
    CONFIG,
    COUNTED,
    SAMPLES,
    STATUS,
    TRANSMISSION,
    DamagedError,
    RunFolder,
)

SET_ASIDE = "damaged"


def find_damage(folder: RunFolder, resuming: bool = False) -> DamagedError | None:
    """The checkpoint is slow to check, so that is done only for a run that is `resuming`."""
    try:
        if folder.started:
            folder.config()
        status = folder.status()
        if status["state"] == "finished" and not folder.started:
            raise DamagedError(folder.path / CONFIG, "it is missing")
        folder.results()
        if resuming and (folder.path / CHECKPOINT).is_file():
            check_archive(folder.path / CHECKPOINT)
    except DamagedError as error:
        return error
    return None


def check_archive(path: Path) -> None:
    """torch writes a checksum of each tensor into its zip archives, but never reads them."""
    try:
        with zipfile.ZipFile(path) as archive:
            whole = archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError):
        whole = False
    if not whole:
        raise DamagedError(path, "its checksums don't match")


def repair(folder: RunFolder, damage: DamagedError) -> None:
    """Move what can't be trusted to a subfolder, so that training writes it again.

    A status follows from the checkpoint. Anything else takes training from the start, which gives
    the same numbers. The caller holds the folder's lock.
    """
    if damage.path.name == STATUS:
        names, outcome = [STATUS], "is rebuilt"
    else:
        # The status goes last, so that a repair that is killed is taken up again.
        names = [CHECKPOINT, TRANSMISSION, SAMPLES, *COUNTED, STATUS]
        names += [CONFIG] * (damage.path.name == CONFIG)
        outcome = "is written again, by training the run from the start"
    places = (folder.path / f"{SET_ASIDE}_{number}" for number in itertools.count(1))
    aside = next(place for place in places if not place.exists())
    aside.mkdir()
    for name in names:
        if (folder.path / name).exists():
            (folder.path / name).rename(aside / name)
    print(f"warning: {damage}. It {outcome}. The old files are in {aside}", file=sys.stderr)
