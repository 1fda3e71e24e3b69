"""Sweeps of real games."""

import json
import sys
from importlib import import_module
from pathlib import Path

import pytest

from compolab.experiments.sweep.plain_game import PlainGame
from compolab.experiments.sweep.run import SweepRun
from compolab.files.runs import RunFolder

pytestmark = pytest.mark.slow

ZOO_GAME = "egg.zoo.simple_autoenc.train"


@pytest.fixture
def in_process(egg, sweep, monkeypatch):
    """Plans or trains a run as a worker does."""

    def call(task, **options):
        game, run = (
            PlainGame(ZOO_GAME, {}),
            SweepRun(Path("cell/seed_0"), options | {"no_cuda": True}, 0),
        )
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", [])
            patch.setattr(sys, "stdout", sys.stdout)  # So that it is put back.
            game.plan(run) if task == "plan" else game.train([run])

    return call


def test_an_egg_game_gives_the_numbers_it_gives_alone(egg, sweep, capsys):
    flags = ["--n_epochs=2", "--batches_per_epoch=3", "--no_cuda"]
    assert sweep(f"{ZOO_GAME} {' '.join(flags)} --seeds 5-5") == 0
    import_module(ZOO_GAME).main([*flags, "--random_seed=5"])
    alone = capsys.readouterr().out.splitlines()
    expected = [json.loads(line) for line in alone if line.startswith("{")]
    assert {line["epoch"] for line in expected} == {1, 2}
    assert sweep.folders()[0].lines() == expected


def test_an_egg_game_is_checked_up_to_its_first_update(in_process):
    in_process("plan", batches_per_epoch=10**9, checkpoint_dir="saved")
    assert not list(Path().iterdir())
    with pytest.raises(ValueError, match="banana"):
        in_process("plan", sender_cell="banana")


def test_a_preemptable_egg_game_goes_on_from_its_checkpoint(in_process, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "1")  # EGG keeps checkpoints by job.
    options = {"preemptable": True, "checkpoint_dir": "saved", "checkpoint_freq": 2}
    in_process("train", n_epochs=3, batches_per_epoch=2, **options)
    folder = RunFolder(Path("cell/seed_0"))
    marked = [line | {"earlier": True} for line in folder.lines()]
    (folder.path / "metrics.jsonl").write_text("".join(f"{json.dumps(x)}\n" for x in marked))
    Path("saved/cell/seed_0/1_0/final.tar").unlink()  # As if stopped after epoch 3.

    in_process("train", n_epochs=4, batches_per_epoch=2, **options)
    logged = [(line["epoch"], "earlier" in line) for line in folder.lines()]
    assert logged == [(1, True), (2, True), (3, False), (4, False)]


@pytest.mark.parametrize(
    ("game", "flags", "lengths"),
    [
        ("noisy_images", "--dataset symbolic", [1, 2]),
        ("reconstruction", "--n_values 5 --hidden_size 8", [2]),
    ],
)
def test_a_sweep_equals_one_stack_trained_at_once(sweep, game, flags, lengths):
    flags += " --updates_per_epoch 3 --no_cuda --engine builtin"
    line = f"{game} {flags} --noise 0 0.1 --seeds 2 --jobs 1"
    for n_epochs in lengths:
        assert sweep(f"{line} --n_epochs {n_epochs} --checkpoint_dir saved") == 0
    assert sweep.epochs() == [[1, 2]] * 4
    assert len(list(Path("saved").glob("noise=*/seed_*/**/final.tar"))) == 4

    members = [(noise, seed) for noise in (0, 0.1) for seed in (0, 1)]
    import_module(f"games.{game}").main_many(
        [
            f"{flags} --n_epochs 2 --noise {noise} --random_seed {seed} --out_dir {slot}".split()
            for slot, (noise, seed) in enumerate(members)
        ]
    )
    expected = [RunFolder(Path(str(slot))).lines() for slot in range(4)]
    assert [folder.lines() for folder in sweep.folders()] == expected
    assert expected[0] != expected[1]
