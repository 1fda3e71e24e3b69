"""Sweeps stored in each format. Every later version must pass on these files: never remake them."""

import json
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch

import compolab
from compolab import cli
from compolab.datasets.catalog import open_images
from compolab.experiments.sweep.grid import as_flags
from compolab.experiments.sweep.manifest import read_manifest
from compolab.files.identity import INCIDENTAL
from compolab.files.runs import RunFolder
from games import Data, load_run

HERE = Path(__file__).parent

# Reports warn that these sweeps mix versions of compolab, and keep their old defaults.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def stored(formats):
    """Run a test on a copy of each sweep in these formats."""
    names = sorted(str(path.relative_to(HERE)) for path in HERE.glob(f"format_[{formats}]/*"))
    assert names
    return pytest.mark.parametrize("saved", names, indirect=True)


@pytest.fixture
def saved(request, tmp_path):
    return shutil.copytree(HERE / request.param, tmp_path / request.param)


def logged(saved, metric):
    return [run.on_disk.lines()[-1][metric] for run in read_manifest(saved).runs]


@stored("12")
def test_the_senders_still_speak_their_language(saved):
    run = load_run(read_manifest(saved).runs[-1].folder)
    things = run.language
    if run.config["input"] == "images":
        images, options = open_images(run.options.dataset), run.options
        seed = options.vision_seed if options.vision == "pretrained" else options.random_seed
        test = Data(images.world, images).split(options, seed).test
        things = images.images(torch.from_numpy(test)).numpy()
    messages = np.repeat(run.language["message"], run.language["count"])
    assert sorted(run.describe(things)) == sorted(map(list, messages))


@pytest.mark.parametrize(
    ("game", "agents"), [("referential", {}), *[("reconstruction", {"sender": i}) for i in (0, 1)]]
)
def test_the_senders_of_format_3_still_speak_their_language(game, agents):
    run = load_run(read_manifest(HERE / "format_3" / game).runs[0].folder, **agents)
    assert run.describe(run.language) == list(map(list, run.language["message"]))


@stored("1")
def test_the_receivers_still_understand_it(saved):
    run = load_run(read_manifest(saved).runs[-1].folder)
    right = [
        np.mean([value == row[name] for name, value in run.read(list(row["message"])).items()])
        for row in run.language.to_dict("records")
    ]
    accuracy = np.average(right, weights=run.language["count"])
    assert accuracy == pytest.approx(logged(saved, "acc_attr")[-1])


@stored("123")
def test_their_results_are_loaded(saved):
    results = compolab.load_results(saved)
    assert set(results["state"]) == {"finished"}
    assert list(results["topsim"]) == pytest.approx(logged(saved, "topsim"))


@pytest.mark.slow
@stored("1")
def test_they_are_measured_and_reported(saved, capsys):
    topsims = logged(saved, "topsim")
    cli.main(["measure", str(read_manifest(saved).runs[0].folder), "--json", "--permutations", "1"])
    measured = json.loads(capsys.readouterr().out)["metrics"]["topsim"]["value"]
    assert measured == pytest.approx(topsims[0])
    cli.main(["report", str(saved), "--metrics", "topsim"])
    reported = compolab.load_results(saved / "report/runs.csv")["topsim"]
    assert list(reported) == pytest.approx(topsims, abs=1e-4)


@pytest.mark.slow
@stored("123")
def test_they_train_on(saved):
    manifest = read_manifest(saved)
    options, folder = manifest.runs[0].options, manifest.runs[0].on_disk
    before = folder.lines()
    compolab.sweep(manifest.game, saved, seeds=1, **{**options, "n_epochs": 3})
    *kept, added = folder.lines()
    assert kept == before
    assert (added["epoch"], folder.status()["state"]) == (3, "finished")
    assert not list(saved.rglob("damaged_*"))
    if saved.parent.name == "format_1":  # Its weights and Adam's moments have been renamed.
        assert added["train_acc_attr"] >= before[-1]["train_acc_attr"] - 0.05


@pytest.mark.slow
@stored("1")
def test_a_seed_added_later_gets_the_preset_that_was_the_default(saved):
    manifest = read_manifest(saved)
    old = manifest.runs[0]
    compolab.sweep(manifest.game, saved, seeds=[7], **old.options)
    (new,) = (run for run in read_manifest(saved).runs if run.seed == 7)
    before, after = (run.on_disk.config()["options"] for run in (old, new))
    assert after["noise_kl"] == 0  # Only the newer default has one.
    for name in ("preset", "lr", "batch_size", "temperature", "straight_through"):
        assert after[name] == before[name]


@stored("2")
def test_stored_runs_and_added_seeds_keep_what_their_flags_meant(saved):
    manifest = read_manifest(saved)
    run, game = manifest.runs[0], import_module(manifest.game).GAME
    old = RunFolder(run.folder).config()["options"]
    flags = [*as_flags(run.options), "--random_seed", "7", "--out_dir", str(saved / "new")]
    new = game.plan(flags, manifest.defaults[""]).options
    is_reinforce = saved.name == "referential"
    for options in (old, new):
        assert options["entropy_bonus"] == 0.05 * is_reinforce
        assert options["noise_eos"] == ("protect" if options["variable_length"] else "corrupt")
    assert {name for name in old if old[name] != new[name]} <= INCIDENTAL


def test_a_checkpoint_of_the_image_games_old_default_goes_on_with_that_preset(tmp_path):
    (checkpoint,) = (HERE / "format_2/noisy_images").rglob("checkpoint.pt")
    flags = f"--dataset symbolic --load_from_checkpoint {checkpoint} --out_dir {tmp_path}"
    options = import_module("games.noisy_images").GAME.plan(flags.split()).options
    assert (options["preset"], options["estimator"]) == ("cycled", "gumbel")
