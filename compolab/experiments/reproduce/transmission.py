"""Training new receivers on the languages of a sweep's runs."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from compolab.experiments.report.study import read_study


def transmit(sweep: Path, flags: Sequence[str]) -> bool:
    """Run `games.transmit` on each finished run that needs it, and return whether that worked."""
    runs = read_study(sweep).finished
    waiting = [str(Path(path).resolve()) for path in runs["folder"][runs["transmission"].isna()]]
    command = [sys.executable, "-m", "games.transmit", *waiting, *flags]
    return not waiting or subprocess.run(command, stdout=subprocess.DEVNULL).returncode == 0
