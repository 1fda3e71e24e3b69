"""`compolab.sweep` and `compolab.load_results`."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import compolab

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:a fake")]


def test_importing_compolab_loads_no_large_library():
    script = "import sys, compolab; print(*{'numpy', 'pandas', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"


def test_a_sweep_returns_a_row_per_run_and_is_the_commands_sweep(sweep):
    rates = np.array([0.1, 2], np.float32)
    results = compolab.sweep("plain_game", "out", seeds=[3, 5], lr=rates, name=("a", "b"))
    assert results[["lr", "name", "seed"]].to_numpy().tolist() == [
        [lr, "a,b", seed] for lr in (0.1, 2) for seed in (3, 5)
    ]
    assert list(results["loss"]) == [3.05, 5.05, 4, 6]
    validations = compolab.load_results("out", per="validation")
    assert validations[["epoch", "loss"]].to_numpy().tolist()[-2:] == [[1, 7], [2, 6]]
    assert compolab.load_results("out", last=2)["loss"].iloc[-1] == 6.5

    sweep.calls()
    assert sweep("plain_game --lr 0.1 2 --name a,b --seeds 3,5") == 0
    assert sweep.calls() == []


def test_a_crash_raises_after_the_other_runs_and_a_nan_is_a_failed_row(sweep):
    Path("crash-0").touch()
    Path("nan-1").touch()
    with pytest.raises(compolab.SweepError, match=r"out of luck.*seed_0/log\.txt"):
        compolab.sweep("plain_game", "out", seeds=3)
    Path("crash-0").unlink()
    results = compolab.sweep("plain_game", "out", seeds=3)
    assert list(results["state"]) == ["finished", "failed", "finished"]
    assert list(results["loss"].isna()) == [False, True, False]


@pytest.mark.parametrize(
    ("game", "options", "cause"),
    [
        ("noisy_images", {"nosie": 0.1}, "--nosie"),
        ("noisy_images", {"help": True}, "--help"),
        ("plain_game", {"lr": "fast"}, "invalid float"),
        ("plain_game", {"lr": []}, "lr has no values"),
        ("plain_game", {"lr": None}, "lr must be"),
        ("plain_game", {"seeds": 0}, "no seed"),
        ("plain_game", {"jobs": 0}, "jobs must be"),
        ("plain_game", {"slurm": {"queue": "a"}}, "slurm has no queue"),
        (len, {}, "put it in a module"),
    ],
)
def test_a_mistake_raises_and_writes_nothing(sweep, game, options, cause):
    with pytest.raises(compolab.InputError, match=cause):
        compolab.sweep(game, "out", **options)
    assert not Path("out").exists()


def test_any_folder_of_runs_loads_and_a_copy_is_no_new_seed(sweep):
    sweep("plain_game --lr 1 2")
    for source, place in [("lr=1", "a"), ("lr=2", "b/deep/er"), ("lr=2", "copy")]:
        shutil.copytree(f"out/{source}/seed_0", f"gathered/{place}")
    results = compolab.load_results("gathered")
    assert results[["lr", "state"]].to_numpy().tolist() == [
        [1, "finished"],
        [2, "finished"],
        [2, "duplicate"],
    ]
    assert results["reason"].iloc[-1] == "the same options and seed as gathered/b/deep/er"
