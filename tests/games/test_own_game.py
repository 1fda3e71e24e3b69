"""Games from outside the project, built on the public names alone."""

import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import torch
from torch import nn

from compolab.cli import main as compolab
from compolab.engine import Callback
from compolab.errors import InputError
from compolab.files.runs import RunFolder
from compolab.stacked.layers import AttributeLogits, Dense
from games import Data, Game, GameSpec, Options, Sender, SenderOptions, flag, load_run, transmit

EXAMPLE = Path(__file__).parents[2] / "examples/my_game.py"
SHORT = "--random_seed 1 --n_epochs 2 --updates_per_epoch 8 --no_cuda"


@pytest.fixture
def my_game(tmp_path, monkeypatch):
    """The example, copied into a folder of its own."""
    shutil.copy(EXAMPLE, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield import_module("my_game")
    sys.modules.pop("my_game", None)


def train(spec, folder, flags=""):
    spec.main([*f"{SHORT} {flags}".split(), "--out_dir", str(folder)])
    return RunFolder(Path(folder))


def test_the_example_is_short_and_uses_only_public_names():
    lines = EXAMPLE.read_text().splitlines()
    assert len(lines) <= 70
    assert {line.split()[1] for line in lines if line.startswith(("from games", "from comp"))} == {
        "games"
    }


@pytest.mark.slow
def test_the_example_resumes_exactly_after_a_kill(my_game, lab):
    flags = "--n_epochs 30 --noise 0.1 --ct 0.1 --hours 3"
    command = [sys.executable, "my_game.py", *f"{SHORT} {flags} --out_dir cut".split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() and process.stdout.readline()
        process.send_signal(signal.SIGKILL)
    assert RunFolder(Path("cut")).status()["state"] == "unfinished"
    resumed, whole = (train(my_game.GAME, folder, flags) for folder in ("cut", "whole"))
    assert lab.results(resumed) == lab.results(whole)
    assert whole.config()["attributes"]["hour"] == ["0", "1", "2"]
    for other in ("--noise 0", "--ct 0"):
        changed = train(my_game.GAME, other[2:4], f"{flags} --n_epochs 1 {other}")
        assert changed.lines()[0]["loss"] != whole.lines()[0]["loss"]


@pytest.mark.slow
def test_the_example_is_swept_reported_transmitted_and_loaded(my_game, refused):
    grid = "--noise 0 0.1 --seeds 2 --n_epochs 1 --jobs 1 --out_dir study"
    compolab(["sweep", "my_game", *grid.split()])
    compolab(["report", "study"])
    assert list(Path("study/report").rglob("languages*"))
    folder = RunFolder(Path("study/noise=0/seed_1"))
    assert len(folder.config()["execution"]["stack"]) == 4

    sys.modules.pop("my_game")
    with pytest.raises(InputError, match="If you trust that module"):
        load_run(folder.path)
    assert "--game my_game" in refused(transmit.main, [str(folder.path)])
    assert "my_game" not in sys.modules
    transmit.main([str(folder.path), "--game=my_game", "--updates=20", "--receivers=2"])
    assert len(folder.lines("transmission.jsonl")) == 2

    run = load_run(folder.path, "my_game")
    data = run.spec.data(run.options)
    test = data.split(run.options, 1).test
    heard = [list(map(int, run.read(run.describe(data.inputs[row])).values())) for row in test]
    assert np.mean(heard == data.world.meanings[test]) == pytest.approx(
        folder.lines()[-1]["acc_attr"]
    )


@dataclass(frozen=True, kw_only=True)
class EggOptions(Options):
    PRESETS: ClassVar = {"default": {"max_len": 3, "vocab_size": 6, "train_fraction": 0.75}}
    mode: str = flag("gs", ("gs", "rf"), "how the sender learns")


def grid(options):
    first, second = np.indices((4, 4)).reshape(2, -1)
    return Data.from_columns("grid", {"first": first, "second": second})


class Linear(nn.Linear):
    def forward(self, x, *_others):
        return super().forward(x)


def recurrent_egg_game(options, setup):
    from egg import core

    sizes = options.vocab_size, 8, 16
    if options.mode == "gs":
        sender = core.RnnSenderGS(Linear(8, 16), *sizes, options.max_len, 1.0, cell="gru")
        receiver = core.RnnReceiverGS(Linear(16, 8), *sizes, cell="gru")
        return core.SenderReceiverRnnGS(sender, receiver, setup.task.loss)
    sender = core.RnnSenderReinforce(Linear(8, 16), *sizes, options.max_len, cell="gru")
    receiver = core.RnnReceiverDeterministic(Linear(16, 8), *sizes, cell="gru")
    return core.SenderReceiverRnnReinforce(sender, receiver, setup.task.loss, 0.05)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["gs", "rf"])
def test_eggs_recurrent_agents_get_it_all_too(egg, lab, mode):
    def callbacks(options, game):
        return [egg.TemperatureUpdater(game.sender, decay=0.5)] if mode == "gs" else []

    spec = GameSpec(EggOptions, grid, recurrent_egg_game, callbacks=callbacks)
    flags = f"--mode {mode} --noise 0.1 --ct 0.1 --updates_per_epoch 25 --n_epochs 3"
    whole = train(spec, lab.root / "whole", flags)
    train(spec, lab.root / "parts", f"{flags} --n_epochs 2")
    assert lab.results(train(spec, lab.root / "parts", flags)) == lab.results(whole)

    run, data = load_run(whole.path, spec), grid(None)
    meanings = data.world.meanings[data.split(run.options, 1).train]
    heard = [list(map(int, run.read(run.describe(meaning)).values())) for meaning in meanings]
    assert 0.3 < np.mean(heard == meanings) == pytest.approx(whole.lines()[-1]["train_acc_attr"])


@dataclass(frozen=True, kw_only=True)
class StackedOptions(SenderOptions):
    PRESETS: ClassVar = {"default": {"vocab_size": 4, "train_fraction": 0.75}}
    plain: bool = flag(False, bool, "share one plain layer")


class StackedReceiver(AttributeLogits):
    def forward(self, message, receiver_input=None, aux_input=None):
        return super().forward(message.flatten(-2))


def stacked_game(options, setup):
    rngs = setup.rngs("sender")
    hidden = nn.Linear(8, 16) if options.plain else Dense(rngs, 8, 16)
    logits = nn.Sequential(Dense(rngs, 16, 8), nn.Unflatten(-1, (2, 4)))
    receiver = StackedReceiver(setup.rngs("receiver"), setup.message_size, setup.n_values)
    receiver.idle = Dense(rngs, 1, 1)
    return Game(Sender(hidden, logits, setup.estimator()), receiver, setup.task.loss)


STACKED = GameSpec(StackedOptions, grid, stacked_game)


def train_seeds(spec, root, flags=""):
    spec.main_many(
        [f"{SHORT} {flags} --random_seed {seed} --out_dir {root}/{seed}".split() for seed in (1, 2)]
    )
    return [RunFolder(root / str(seed)) for seed in (1, 2)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "optimizer", "size"),
    [
        ("", None, 2),
        ("--plain", None, 1),
        ("", lambda options, weights: torch.optim.Adafactor(weights), 1),
    ],
)
def test_only_what_keeps_runs_apart_is_stacked(lab, flags, optimizer, size):
    spec = replace(STACKED, optimizer=optimizer)
    for seed, folder in enumerate(train_seeds(spec, lab.root, flags), start=1):
        assert len(folder.config()["execution"]["stack"]) == size
        alone = train(spec, lab.root / f"alone{seed}", f"{flags} --random_seed {seed}")
        assert folder.lines()[-1]["loss"] == pytest.approx(alone.lines()[-1]["loss"], abs=1e-4)
        assert len(load_run(folder.path, spec).describe([0, 1])) == 2


@pytest.mark.slow
@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.NAdam, torch.optim.RMSprop])
def test_any_optimiser_and_scheduler_resume_exactly_in_a_stack(lab, engine, kind):
    spec = replace(
        STACKED,
        optimizer=lambda options, weights: kind(weights, options.lr),
        scheduler=lambda options, optimizer: torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.1),
    )
    flags = f"--engine {engine} --updates_per_epoch 3 --n_epochs"
    train_seeds(spec, lab.root / "parts", f"{flags} 3")
    parts, whole = (train_seeds(spec, lab.root / name, f"{flags} 5") for name in ("parts", "whole"))
    assert list(map(lab.results, parts)) == list(map(lab.results, whole))
    settings = torch.load(whole[0].path / "checkpoint.pt", weights_only=True)["settings"]
    assert settings["optimizer.0.lr"] == pytest.approx(1e-4)


@pytest.mark.slow
def test_training_scores_reach_eggs_loggers(egg, lab, capsys):
    class Losses(Callback):
        def on_batch_end(self, logs, loss, batch_id, is_training=True):
            losses.extend([loss.item()] * is_training)

    losses = []
    logger = egg.ConsoleLogger(print_train_loss=True, as_json=True)
    spec = replace(STACKED, callbacks=lambda options, game: [logger, Losses()])
    train(spec, lab.root, "--engine egg --n_epochs 1 --updates_per_epoch 150")
    lines = map(json.loads, capsys.readouterr().out.splitlines())
    trained = next(line for line in lines if line["mode"] == "train")
    assert trained["loss"] == pytest.approx(np.mean(losses))
    assert 0.25 < trained["acc"] < trained["acc_attr"] < 1


@pytest.mark.slow
def test_wandb_gets_each_run_of_a_stack_offline(lab, monkeypatch):
    wandb = pytest.importorskip("wandb")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    wandb.teardown()  # It may have read its mode already.
    try:
        folders = train_seeds(STACKED, lab.root, "--wandb")
    finally:
        wandb.teardown()
    for folder in folders:
        (stored,) = folder.path.glob("wandb/offline-run-*/*.wandb")
        content = stored.read_bytes()
        assert b"train/acc" in content
        losses = [repr(each.lines()[-1]["loss"])[:12].encode() in content for each in folders]
        assert losses == [each is folder for each in folders]


@pytest.mark.slow
@pytest.mark.parametrize("game", ["noisy_images", "reconstruction", "referential"])
@pytest.mark.parametrize(("flags", "status"), [("--help", 0), ("--nosie 1", 2), ("--noise 3", 2)])
def test_help_and_bad_flags_import_nothing_heavy(game, flags, status):
    command = [sys.executable, "-X", "importtime", "-m", f"games.{game}", *flags.split()]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ, check=False)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == status
    assert "games.flags" in imported and not imported & {"torch", "numpy", "egg"}


def test_mistakes_in_a_declaration_are_named(lab, refused):
    class Undecorated(Options):
        size: int = flag(1, int, "")

    @dataclass(frozen=True, kw_only=True)
    class Misspelt(Options):
        PRESETS: ClassVar = {"default": {"n_epoch": 1}}

    for options, cause in [(Undecorated, "@dataclass"), (Misspelt, "n_epoch")]:
        with pytest.raises(InputError, match=cause):
            GameSpec(options, grid, stacked_game)
    no_agents = replace(STACKED, build=lambda options, setup: nn.Linear(1, 1))
    assert "a sender and a receiver" in refused(train, no_agents, lab.root / "run")
