"""A user's channel, loss and metric, named by flags, in each kind of game."""

import json
import sys
from dataclasses import replace

import pytest

from callbacks import CompositionalityLogger
from compolab.metrics import topsim
from games import load_run, transmit

SOURCE = """
import numpy as np
import torch

from channels import Channel


class Sticky(Channel):
    def __init__(self, vocab_size, noise, step: int = 1):
        super().__init__(vocab_size, noise)
        self.step = step

    def forward(self, message):
        sticks = torch.rand(*message.shape[:2], 1) < self.noise
        return torch.where(sticks, message.roll(self.step, dims=1), message)


def fewer_ones(step, weight: float = 0.1):
    return weight * step.sent.symbols[..., 1].mean(-1)


def fewer_twos(step, weight: float = 0.2):
    return weight * step.sent.symbols[..., 2].mean(-1)


def rows(meanings, messages, lr: float = 1) -> float:
    return lr * len(messages)


def acc(meanings, messages):
    return 0
"""


@pytest.fixture(autouse=True)
def mine(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    sys.modules.pop("mine", None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "n_rows"), [("symbolic", 1600), ("linear", 22), ("referential", 64)]
)
def test_a_users_metric_gets_the_rows_that_ours_get(lab, setting, n_rows):
    logger = CompositionalityLogger(metrics={"again": lambda *rows: topsim(*rows)}, echo=False)
    spec = replace(lab.module(setting).GAME, callbacks=lambda options, game: [logger])
    flags = "--metric mine:rows,compolab.metrics:topsim --rows_lr 2 --variable_length"
    spec.main(lab.params(setting, f"{flags} --n_epochs 1", "run"))
    line = json.loads((lab.root / "run/metrics.jsonl").read_text())
    assert line["metrics_topsim"] == line["again"] == pytest.approx(line["topsim"])
    assert line["rows"] == 2 * n_rows


@pytest.mark.slow
def test_a_users_loss_teaches_each_run_of_a_stack(lab):
    def ones(weight):
        flags = f"--loss mine:fewer_ones --weight {weight} --updates_per_epoch 15 --vocab_size 3"
        folders = lab.train_many("referential", [flags, f"{flags} --random_seed 2"], f"w{weight}")
        assert len(folders[0].config()["execution"]["stack"]) == 2
        assert folders[0].config()["options"]["weight"] == weight
        return [(folder.language().messages == 1).mean() for folder in folders]

    assert max(ones(20)) < 0.1 < min(ones(0))


@pytest.mark.slow
def test_a_users_channel_is_logged_resumes_and_trains_a_seed_at_a_time(lab, refused):
    flags = "--channel mine:Sticky --noise 0.5 --step 2"
    whole, _ = lab.train_many("linear", [flags, f"{flags} --random_seed 2"], "whole")
    assert len(whole.config()["execution"]["stack"]) == 1
    assert whole.lines()[-1]["noise"] == 0.5 and 0 < whole.lines()[-1]["symbols_changed"] < 0.6
    lab.train("linear", f"{flags} --n_epochs 1", "parts")
    assert "--step 2 (now 3)" in refused(lab.train, "linear", f"{flags} --step 3", "parts")
    assert lab.results(lab.train("linear", flags, "parts")) == lab.results(whole)


def test_arguments_of_one_name_get_their_plugins_name(lab):
    options = lab.run(
        "linear", "--loss mine:fewer_ones,mine:fewer_twos --fewer_twos_weight 3"
    ).options
    assert (options.fewer_ones_weight, options.fewer_twos_weight) == (0.1, 3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["channel", "loss", "metric"])
def test_a_folder_never_decides_what_code_runs(lab, refused, name):
    folder = lab.train("linear", folder="run")
    (lab.root / "trap.py").write_text("open('sprung', 'w')")
    config = folder.config()
    config["options"][name] = "trap:f" if name == "channel" else ["trap:f"]
    (folder.path / "config.json").write_text(json.dumps(config))
    assert f"--{name}" in refused(lab.train, "linear", "--n_epochs 3", "run")
    assert load_run(folder.path).describe([0, 0])
    transmit.main([str(folder.path), "--updates=2", "--every=2"])
    kept = {name: config["options"][name]}
    assert lab.module("linear").GAME.plan(lab.params("linear"), kept).options[name] != kept[name]
    assert not (lab.root / "sprung").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--channel fog", "choose matrix"),
        ("--channel mine:rows", "subclass of channels.Channel"),
        ("--loss mine.py:f", "write module:name"),
        ("--loss yours:f", "can't import yours"),
        ("--metric mine:nothing", "no function or class named nothing"),
        ("--weight 1", "--weight"),
        ("--channel deletion --estimator exact", "add --estimator gumbel"),
    ],
)
def test_a_bad_plugin_gets_one_line(lab, refused, flags, cause):
    assert cause in refused(lab.train, "symbolic", flags)


@pytest.mark.slow
@pytest.mark.parametrize("channel", ["erasure", "deletion", "insertion", "burst --burst_length 2"])
def test_our_other_channels_stack(lab, channel):
    flags = f"--channel {channel} --n_epochs 1 --optimizer sgd --lr 0.05 --noise"
    _, stacked = lab.train_many("linear", [f"{flags} 0.1", f"{flags} 0.3 --random_seed 2"], "stack")
    alone = lab.train("linear", f"{flags} 0.3 --random_seed 2")
    assert stacked.config()["execution"]["slot"] == 1 and stacked.lines()[0]["symbols_changed"] > 0
    assert stacked.lines()[0] == pytest.approx(alone.lines()[0], abs=1e-4)
