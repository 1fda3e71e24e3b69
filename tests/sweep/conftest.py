import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from compolab import cli
from compolab.experiments.sweep.manifest import read_manifest
from compolab.files.runs import RunFolder


class Sweeps:
    """Runs `compolab sweep ... --out_dir out` in the test's own folder, and reads the result."""

    def __init__(self, capsys):
        self.capsys = capsys
        self.started = []

    def __call__(self, line):
        status = 0
        try:
            cli.main(self._params(line))
        except SystemExit as stopped:
            status = stopped.code
        self.out, self.err = self.capsys.readouterr()
        return status

    def start(self, line):
        command = [sys.executable, "-m", "compolab", *self._params(line)]
        self.started.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        return self.started[-1]

    def runs(self):
        return read_manifest(Path("out")).runs

    def folders(self):
        return [RunFolder(run.folder) for run in self.runs()]

    def states(self):
        return [folder.status()["state"] for folder in self.folders()]

    def epochs(self):
        return [[line["epoch"] for line in folder.lines()] for folder in self.folders()]

    def calls(self):
        """What the fake games have been asked to train since this was last called."""
        path = Path("calls.jsonl")
        lines = path.read_text().splitlines() if path.exists() else []
        path.unlink(missing_ok=True)
        return [json.loads(line) for line in lines]

    def stacks(self):
        return sorted(call["seeds"] for call in self.calls())

    @staticmethod
    def wait_until(condition):
        deadline = time.monotonic() + 180
        while not condition():
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.1)

    @staticmethod
    def is_alive(pid):
        try:
            return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    @staticmethod
    def _params(line):
        return ["sweep", *shlex.split(line), "--out_dir", "out"]


@pytest.fixture
def sweep(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fakes = str(Path(__file__).parent / "fakes")
    monkeypatch.syspath_prepend(fakes)
    monkeypatch.setenv("PYTHONPATH", fakes, prepend=os.pathsep)
    sweeps = Sweeps(capsys)
    yield sweeps
    for process in sweeps.started:
        process.kill()
        process.communicate()
