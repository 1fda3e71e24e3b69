"""Sweeps stored in format 2. Every later version must pass on these files: never remake them."""

import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch

import compolab
from compolab.datasets.catalog import open_images
from compolab.experiments.sweep.grid import as_flags
from compolab.experiments.sweep.manifest import read_manifest
from compolab.files.identity import INCIDENTAL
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


@pytest.mark.slow
def test_they_train_on(saved):
    manifest = read_manifest(saved)
    options, folder = manifest.runs[0].options, RunFolder(manifest.runs[0].folder)
    before = folder.lines()
    compolab.sweep(manifest.game, saved, seeds=1, **{**options, "n_epochs": 3})
    *kept, added = folder.lines()
    assert kept == before
    assert (added["epoch"], folder.status()["state"]) == (3, "finished")
    assert not list(saved.rglob("damaged_*"))


def test_stored_runs_and_added_seeds_keep_what_their_flags_meant(saved):
    manifest = read_manifest(saved)
    stored, game = manifest.runs[0], import_module(manifest.game).GAME
    old = RunFolder(stored.folder).config()["options"]
    flags = [*as_flags(stored.options), "--random_seed", "7", "--out_dir", str(saved / "new")]
    new = game.plan(flags, manifest.defaults[""]).options
    is_reinforce = saved.name == "referential"
    for options in (old, new):
        assert options["entropy_bonus"] == 0.05 * is_reinforce
        assert options["noise_eos"] == ("protect" if options["variable_length"] else "corrupt")
    assert {name for name in old if old[name] != new[name]} <= INCIDENTAL


def test_a_checkpoint_of_the_image_games_old_default_goes_on_with_that_preset(tmp_path):
    (checkpoint,) = (Path(__file__).parent / "format_2/noisy_images").rglob("checkpoint.pt")
    flags = f"--dataset symbolic --load_from_checkpoint {checkpoint} --out_dir {tmp_path}"
    options = import_module("games.noisy_images").GAME.plan(flags.split()).options
    assert (options["preset"], options["estimator"]) == ("cycled", "gumbel")
