"""Help and mistakes are answered before any slow library loads."""

import subprocess
import sys

import pytest

from compolab.cli import COMMANDS

SCRIPT = """
import atexit, sys
slow = {"torch", "pandas", "matplotlib", "scipy.stats", "egg", "wandb"}
atexit.register(lambda: print("loaded:", sorted(slow & sys.modules.keys())))
# A sweep's worker would load torch, so starting one is a failure too.
sys.addaudithook(lambda event, args: event == "subprocess.Popen" and sys.exit(9))
import compolab.cli
compolab.cli.main(sys.argv[1:])
"""


@pytest.mark.parametrize(
    ("line", "status", "text"),
    [
        ("--help", 0, "train a grid of runs"),
        *((f"{name} --help", 0, f"usage: compolab {name}") for name in COMMANDS),
        ("sweep referential --help", 0, "--n_distractors"),
        ("sweep noisy_images --nosie 0.1 --out_dir out", 2, "--nosie"),
        ("sweep reconstruction --noise 0 2 --out_dir out", 2, "from 0 to 1, not '2'"),
        ("report . --width wide", 2, "--width"),
        ("reproduce noise99", 2, "no experiment noise99"),
        ("data shapes3d --out sheet.jpg", 2, ".png"),
    ],
)
@pytest.mark.slow
def test_the_answer_needs_no_slow_library_and_fits_80_columns(
    tmp_path, monkeypatch, line, status, text
):
    monkeypatch.setenv("COLUMNS", "80")
    command = [sys.executable, "-c", SCRIPT, *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == status, done.stderr
    assert text in done.stdout + done.stderr
    assert done.stdout.endswith("loaded: []\n")
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert not list(tmp_path.iterdir())
