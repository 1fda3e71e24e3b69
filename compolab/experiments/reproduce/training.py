"""What every experiment needs beyond a sweep: fresh seeds, and new receivers."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from compolab.experiments.sweep.grid import parse_seeds
from compolab.experiments.sweep.manifest import read_manifest
from compolab.files.runs import TRANSMISSION

FIRST_SEED = 100  # Lower seeds are for tuning.


def fresh_seeds(text: str) -> list[int]:
    """A count of seeds starts at `FIRST_SEED`. A range or a list is taken as it is."""
    return [FIRST_SEED * text.strip().isdecimal() + seed for seed in parse_seeds(text)]


def transmit(sweep: Path, flags: Sequence[str]) -> bool:
    """Run `games.transmit` on each finished run that needs it, and return whether that worked."""
    finished = (run for run in read_manifest(sweep).runs if not run.failure())
    waiting = [str(x.folder.resolve()) for x in finished if not x.on_disk.lines(TRANSMISSION)]
    command = [sys.executable, "-m", "games.transmit", *waiting, *flags]
    return not waiting or subprocess.run(command, stdout=subprocess.DEVNULL).returncode == 0
