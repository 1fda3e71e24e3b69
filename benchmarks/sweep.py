"""The CPU time of a 100-seed sweep of the image game: the default preset against `cycled`.

    python benchmarks/sweep.py

The default's 200 runs all train, and their time includes pretraining the vision. `cycled` learns
its vision in every run, which would take an hour. So one full stack of it is timed, and scaled to
200 runs. Start-up is taken off before scaling, and rendering the images counts for neither.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

SEEDS = 100
TIMED_SEEDS = 4  # At two noise levels, these fill a stack of runs that learn their vision.


def cpu_seconds(root: Path, name: str, flags: str) -> float:
    """User and system time of one sweep, with its worker."""

    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    compolab = Path(sys.executable).with_name("compolab")
    command = f"sweep noisy_images --noise 0 0.1 --jobs 1 --no_cuda {flags}".split()
    before = spent()
    subprocess.run(
        [compolab, *command, "--out_dir", root / name],
        env=os.environ | {"COMPOLAB_CACHE": str(root / "cache")},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return spent() - before


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        one_update = "--preset cycled --seeds 1 --n_epochs 1 --updates_per_epoch 1"
        cpu_seconds(root, "rendering", one_update)
        start_up = cpu_seconds(root, "start_up", one_update)
        stack = cpu_seconds(root, "cycled", f"--preset cycled --seeds {TIMED_SEEDS}") - start_up
        default = cpu_seconds(root, "default", f"--seeds {SEEDS}")
    cycled = start_up + stack * SEEDS / TIMED_SEEDS
    print(f"default  {default:6.0f} s")
    print(f"cycled   {cycled:6.0f} s, from {stack:.0f} s for {2 * TIMED_SEEDS} runs")
    print(f"The default takes {default / cycled:.3f} of the CPU time of cycled")
