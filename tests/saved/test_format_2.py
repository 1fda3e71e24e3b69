"""Sweeps stored in format 2. Every later version must pass on these files: never remake them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import compolab
from compolab.datasets.catalog import open_images
from compolab.experiments.sweep.manifest import read_manifest
from compolab.files.runs import RunFolder
from games import Data, load_run


@pytest.fixture(params=["noisy_images", "reconstruction", "referential"])
def saved(request, tmp_path):
    source = Path(__file__).parent / "format_2" / request.param
    return shutil.copytree(source, tmp_path / request.param)


def test_the_senders_still_speak_their_language(saved):
    run = load_run(read_manifest(saved).runs[-1].folder)
    things = run.language
    if run.config["input"] == "images":
        images = open_images(run.options.dataset)
        test = Data(images.world, images).split(run.options, run.options.vision_seed).test
        things = images.images(torch.from_numpy(test)).numpy()
    logged = np.repeat(run.language["message"], run.language["count"])
    assert sorted(run.describe(things)) == sorted(map(list, logged))


def test_their_results_are_loaded(saved):
    logged = [RunFolder(run.folder).lines()[-1]["topsim"] for run in read_manifest(saved).runs]
    results = compolab.load_results(saved)
    assert set(results["state"]) == {"finished"}
    assert list(results["topsim"]) == pytest.approx(logged)


def test_they_train_on(saved):
    manifest = read_manifest(saved)
    options, folder = manifest.runs[0].options, RunFolder(manifest.runs[0].folder)
    before = folder.lines()
    compolab.sweep(manifest.game, saved, seeds=1, **{**options, "n_epochs": 3})
    *kept, added = folder.lines()
    assert kept == before
    assert (added["epoch"], folder.status()["state"]) == (3, "finished")
    assert not list(saved.rglob("damaged_*"))
