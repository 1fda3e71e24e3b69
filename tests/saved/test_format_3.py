"""Sweeps stored in format 3. Every later version must pass on these files: never remake them."""

import shutil
from pathlib import Path

import pytest

import compolab
from compolab.experiments.sweep.manifest import read_manifest
from compolab.files.runs import RunFolder
from games import load_run

FORMAT_3 = Path(__file__).parent / "format_3"


@pytest.fixture(params=["noisy_images", "reconstruction", "referential"])
def saved(request, tmp_path):
    return shutil.copytree(FORMAT_3 / request.param, tmp_path / request.param)


@pytest.mark.parametrize(
    ("game", "agents"), [("referential", {}), *[("reconstruction", {"sender": i}) for i in (0, 1)]]
)
def test_the_senders_still_speak_their_language(game, agents):
    run = load_run(read_manifest(FORMAT_3 / game).runs[0].folder, **agents)
    assert run.describe(run.language) == list(map(list, run.language["message"]))


def test_their_results_are_loaded(saved):
    logged = [RunFolder(run.folder).lines()[-1]["topsim"] for run in read_manifest(saved).runs]
    assert list(compolab.load_results(saved)["topsim"]) == pytest.approx(logged)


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
