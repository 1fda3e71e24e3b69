"""Training new receivers on the languages of a sweep's runs."""

import subprocess
import sys
from collections.abc import Iterable, Sequence

from compolab.experiments.sweep.manifest import SweepRun
from compolab.files.runs import TRANSMISSION, RunFolder


def transmit(runs: Iterable[SweepRun], flags: Sequence[str]) -> bool:
    """Run `games.transmit` on each finished run that lacks it, and say whether that worked."""
    waiting = [
        str(run.folder.resolve())
        for run in runs
        if RunFolder(run.folder).status().get("state") == "finished"
        and not (run.folder / TRANSMISSION).is_file()
    ]
    command = [sys.executable, "-m", "games.transmit", *waiting, *flags]
    return not waiting or subprocess.run(command, stdout=subprocess.DEVNULL).returncode == 0
