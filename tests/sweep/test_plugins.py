"""Sweeping a user's channel, loss and metric."""

import json
from pathlib import Path

import pytest

import compolab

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


MINE = """
def constant(meanings, messages, value: float = 1.0):
    return value
"""


@pytest.mark.fresh_workers
def test_a_real_game_takes_plugins_from_the_current_folder(sweep):
    Path("mine.py").write_text(MINE)
    line = "reconstruction --n_values 5 --hidden_size 8 --n_epochs 1 --updates_per_epoch 2"
    line += " --no_cuda --engine builtin --jobs 1 --noise 0.1 --channel matrix burst"
    line += " --burst_length 2 4 --metric mine:constant --value 7"
    assert sweep(line) == 0, sweep.err
    names = ["channel=matrix", "channel=burst,burst_length=2", "channel=burst,burst_length=4"]
    assert [run.folder.parent.name for run in sweep.runs()] == names
    assert list(compolab.load_results("out")["constant"]) == [7] * 3
    assert "mine.py" in sweep.folders()[0].config()["inputs"]
