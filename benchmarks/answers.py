"""How long the commands take to answer --help or a mistake, beside the time to import torch.

python benchmarks/answers.py
"""

import resource
import subprocess
import sys

from compolab.experiments.sweep.game import packaged_games

LINES = [
    "--help",
    *(f"{command} --help" for command in ("measure", "data", "sweep", "report", "reproduce")),
    "sweep noisy_images --help",
    "sweep noisy_images --nosie 0.1 --out_dir never_made",
    "sweep noisy_images --noise 2 --out_dir never_made",
]


def cpu_seconds(*arguments: str, repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        answer = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
        if answer.returncode not in (0, 2):  # A crash would pass for a fast answer.
            sys.exit(answer.stderr)
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return min(times)


if __name__ == "__main__":
    yardstick = cpu_seconds("-c", "import torch", repeats=1)
    print(f"{yardstick:.2f} s  import torch")
    for line in LINES:
        seconds = cpu_seconds("-m", "compolab", *line.split())
        print(f"{seconds:.2f} s  compolab {line}  ({seconds / yardstick:.0%})")
    for game in packaged_games():
        for flags in ("--help", "--nosie 0.1", "--noise 2"):
            seconds = cpu_seconds("-m", f"games.{game}", *flags.split())
            print(f"{seconds:.2f} s  games.{game} {flags}  ({seconds / yardstick:.0%})")
