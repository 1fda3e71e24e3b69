"""Sweeping a user's channel, loss and metric."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def test_a_cell_gets_only_the_flags_of_its_own_plugins(sweep):
    Path("mine.py").touch()
    assert sweep("stacked_game --loss none mine:short --weight 0 0.5 --jobs 1") == 0
    assert {run.folder.parent.name: run.options for run in sweep.runs()} == {
        "loss=none": {"loss": "none"},
        "loss=short,weight=0": {"loss": "mine:short", "weight": 0},
        "loss=short,weight=0.5": {"loss": "mine:short", "weight": 0.5},
    }
    assert "--weight is not a flag of --loss=none" in sweep.err
    assert sweep("stacked_game --loss none mine:short --wieght 1") == 2
    assert "--wieght" in sweep.err


def test_a_sweeps_folder_imports_nothing(sweep):
    Path("planted.py").write_text("open('imported', 'w')")
    assert sweep("stacked_game --loss planted:f --jobs 1") == 0
    Path("imported").unlink()
    stored = json.loads(Path("out/sweep.json").read_text())
    stored["defaults"][""]["loss"] = "planted:f"
    Path("out/sweep.json").write_text(json.dumps(stored))
    assert sweep("stacked_game --noise 0.5") == 0
    assert not Path("imported").exists()
