import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from compolab import engine as engine_module
from compolab.engine import Callback, builtin, trainers


@pytest.mark.slow
@pytest.mark.parametrize("channel", ["matrix", "permutation"])
@pytest.mark.parametrize("setting", ["images", "symbolic", "linear", "recurrent"])
def test_one_seed_gives_the_same_run_on_both_engines(egg, lab, setting, channel):
    flags = f"--channel {channel} --noise 0.2 --noise_warmup 5 --ct 0.5"
    on_egg, on_builtin = (lab.train(setting, f"{flags} --engine {e}") for e in ("egg", "builtin"))
    assert on_egg.config()["execution"]["engine"] == "egg"
    assert on_builtin.config()["execution"]["engine"] == "builtin"
    assert lab.results(on_egg) == lab.results(on_builtin)


def test_with_egg_the_classes_are_its_own(egg, lab):
    assert (engine_module.Callback, engine_module.Interaction) == (egg.Callback, egg.Interaction)
    assert type(lab.stack("linear").trainer()) is egg.Trainer


def test_the_builtin_loop_calls_hooks_as_egg_does(egg, lab):
    def calls(engine):
        seen = []

        class Spy(Callback):
            def __getattribute__(self, name):
                def hook(*args, **kwargs):
                    seen.append(
                        (name, [x for x in args if type(x) is int], kwargs.get("is_training", True))
                    )
                    trainer.should_stop = len(seen) > 20

                return hook

        flags = f"--engine {engine} --validation_freq 2 --updates_per_epoch 2 --n_epochs 9"
        trainer = lab.stack("linear", flags).trainer([Spy()])
        trainer.train(9)
        return seen

    on_egg = calls("egg")
    assert on_egg == calls("builtin")
    assert {name for name, *_ in on_egg} == {x for x in vars(builtin.Callback) if x[:3] == "on_"}


def test_a_game_leaves_other_games_options_and_draws_alone(egg, lab):
    theirs = egg.init(params=["--validation_freq=7", "--random_seed=3"])
    state = torch.get_rng_state()
    assert len(lab.train("linear", "--engine egg --noise 0.1").lines()) == 2
    assert egg.get_opts() is theirs and theirs.validation_freq == 7
    assert torch.equal(torch.get_rng_state(), state)


def test_update_freq_accumulates_batches_under_egg(egg, lab):
    folder = lab.train("linear", "--engine egg --update_freq 5")
    state = torch.load(folder.path / "checkpoint.pt", weights_only=True)["optimizer"]
    assert {each["step"].item() for each in state.values()} == {20 / 5}


@pytest.mark.slow
def test_without_egg_the_command_gives_the_same_run(lab):
    hide_egg = (
        "import sys, runpy; sys.modules['egg'] = None;"
        "runpy.run_module('games.reconstruction', run_name='__main__')"
    )
    flags = "--noise 0.1 --ct 0.1"
    done = subprocess.run(
        [sys.executable, "-c", hide_egg, *lab.params("linear", flags, "bare")],
        capture_output=True,
        check=True,
    )
    assert done.stderr.startswith(
        b"engine builtin on cpu | data X(8,2) | seed 1 | matrix noise 0.1"
    )
    assert done.stdout == lab.results(lab.train("linear", flags))["metrics.jsonl"]


@pytest.mark.parametrize("flags", ["--engine egg", "--fp16", "--update_freq 2"])
def test_what_needs_egg_is_refused_without_it(lab, refused, monkeypatch, flags):
    monkeypatch.setattr(trainers, "core", None)
    monkeypatch.setattr(trainers, "_import_failure", "No module named 'egg'", raising=False)
    assert flags.split()[0] in refused(lab.train, "linear", flags)


def test_distributed_training_is_refused(lab, refused, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "4")
    assert "WORLD_SIZE" in refused(lab.train, "linear")


def test_a_resumed_run_keeps_its_loss_scale(lab, monkeypatch):
    """--fp16 needs a GPU, so a trainer gets the CPU's scaler here."""
    scaled = lambda *_, **__: SimpleNamespace(scaler=torch.amp.GradScaler("cpu"))  # noqa: E731
    monkeypatch.setattr("games.runner.stack.make_trainer", scaled)
    first, second = lab.stack("linear"), lab.stack("linear")
    scaler = first.trainer().scaler
    scaler.load_state_dict(scaler.state_dict() | {"scale": 128.0})
    second.restore([first.checkpoint(0, 1)])
    assert second.trainer().scaler.get_scale() == 128
