"""Sweeps stored in format 1. Every later version must pass on these files: never remake them."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from compolab.cli import main as compolab
from compolab.datasets.catalog import open_images
from compolab.experiments.sweep.manifest import read_manifest
from compolab.files.runs import RunFolder
from games import Data, load_run


@pytest.fixture(params=["noisy_images", "reconstruction"])
def saved(request, tmp_path):
    source = Path(__file__).parent / "format_1" / request.param
    return shutil.copytree(source, tmp_path / request.param)


def rows_of(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_agents_still_speak_their_language(saved):
    folder = RunFolder(read_manifest(saved).runs[-1].folder)
    config, run = folder.config(), load_run(folder.path)
    rows = rows_of(folder.path / "language.csv")
    logged = sorted(row["message"] for row in rows for _ in range(int(row["count"])))
    if config["game"] == "games.reconstruction":
        things = [[row["a0"], row["a1"]] for row in rows]
    else:
        images = open_images(config["dataset"])
        test = Data(images.world, images).split(run.options, run.options.random_seed).test
        things = images.images(torch.from_numpy(test)).numpy()
    assert sorted(" ".join(map(str, run.describe(thing))) for thing in things) == logged

    right = [
        [
            value == row[name]
            for name, value in run.read(list(map(int, row["message"].split()))).items()
        ]
        for row in rows
    ]
    accuracy = np.average(np.mean(right, axis=1), weights=[int(row["count"]) for row in rows])
    assert accuracy == pytest.approx(folder.lines()[-1]["acc_attr"])


@pytest.mark.slow
def test_they_are_measured_and_reported(saved, capsys):
    folders = [RunFolder(run.folder) for run in read_manifest(saved).runs]
    logged = [folder.lines()[-1]["topsim"] for folder in folders]
    compolab(["measure", str(folders[0].path), "--json", "--permutations", "1"])
    measured = json.loads(capsys.readouterr().out)["metrics"]["topsim"]["value"]
    assert measured == pytest.approx(logged[0])
    compolab(["report", str(saved), "--metrics", "topsim"])
    reported = [float(row["topsim"]) for row in rows_of(saved / "report/runs.csv")]
    assert reported == pytest.approx(logged, abs=1e-4)


@pytest.mark.slow
def test_they_train_on(saved):
    manifest = read_manifest(saved)
    options, folder = manifest.runs[0].options, RunFolder(manifest.runs[0].folder)
    before = folder.lines()
    flags = [
        f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()
    ]
    compolab(
        [
            "sweep",
            manifest.game,
            *(f for f in flags if "n_epochs" not in f),
            "--n_epochs=3",
            f"--out_dir={saved}",
        ]
    )
    *kept, added = folder.lines()
    assert kept == before
    assert (added["epoch"], folder.status()["state"]) == (3, "finished")
    assert added["train_acc_attr"] >= before[-1]["train_acc_attr"] - 0.05


@pytest.mark.slow
def test_a_seed_added_later_gets_the_preset_that_was_the_default(saved):
    manifest = read_manifest(saved)
    old = manifest.runs[0]
    flags = [
        f"--{name}" if value is True else f"--{name}={value}" for name, value in old.options.items()
    ]
    compolab(["sweep", manifest.game, *flags, "--seeds=7-7", f"--out_dir={saved}"])
    (new,) = (run for run in read_manifest(saved).runs if run.seed == 7)
    before, after = (RunFolder(run.folder).config()["options"] for run in (old, new))
    assert after["noise_kl"] == 0  # Only the newer default has one.
    for name in ("preset", "lr", "batch_size", "temperature", "straight_through"):
        assert after[name] == before[name]
