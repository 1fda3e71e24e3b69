"""The reconstruction game's default preset, whose values depend on the listener."""

import pytest
import torch

from compolab.files.runs import RunFolder
from games.reconstruction.game import GAME
from games.runner.preparing import prepare


def options(flags, kept=None):
    return prepare(GAME, f"{flags} --no_cuda".split(), kept).options


@pytest.mark.slow
def test_the_recurrent_pair_learns_both_attributes_and_keeps_them(tmp_path):
    """The whole command, because a collapse comes late. One attribute alone scores 0.51."""
    flags = "--ct 0.1 --receiver recurrent --random_seed 1 --validation_freq 5 --engine builtin"
    GAME.main([*flags.split(), "--no_cuda", "--out_dir", str(tmp_path)])
    scores = [line["acc_attr"] for line in RunFolder(tmp_path).lines()]
    assert scores[-1] > 0.6
    assert scores[-1] > max(scores) - 0.05


@pytest.mark.parametrize(
    ("flags", "lr", "straight_through", "input_gain"),
    [
        ("", 0.02, 1, 1),
        ("--receiver recurrent", 0.01, 0, 8),
        ("--receiver recurrent --preset default --lr 0.02 --input_gain 1", 0.02, 0, 1),
        ("--receiver recurrent --preset compositional", 0.02, 1, 1),
        ("--receiver recurrent --preset quick", 0.01, 1, 1),
    ],
)
def test_only_the_default_preset_adapts_and_flags_win(flags, lr, straight_through, input_gain):
    got = options(flags)
    assert (got.lr, got.straight_through, got.input_gain) == (lr, straight_through, input_gain)


def test_a_sweep_of_both_listeners_gives_each_its_values():
    for first, second in (("recurrent", "linear"), ("linear", "recurrent")):
        kept = GAME.plan(["--receiver", first]).defaults
        flags = f"--receiver {second} --random_seed 1"
        assert options(flags, kept) == options(flags)


@pytest.mark.slow
def test_a_recurrent_run_goes_on_exactly(lab):
    lab.train("recurrent", "--preset default --n_epochs 1", "stopped")
    resumed = lab.train("recurrent", "--preset default", "stopped")
    assert lab.results(resumed) == lab.results(lab.train("recurrent", "--preset default"))


@pytest.mark.parametrize(
    ("flags", "updates"),
    [
        ("", 195),
        ("--n_values 8", 100),
        ("--n_values 10 --update_freq 7", 105),
        ("--n_values 8 --updates_per_epoch 3", 3),
        ("--n_values 8 --preset quick", 5),
    ],
)
def test_a_small_worlds_epoch_is_repeated_whole(flags, updates, request):
    if "--update_freq" in flags:
        request.getfixturevalue("egg")
    assert options(flags).updates_per_epoch == updates


def test_the_listeners_start_changes_its_input_weights_and_forget_gates_alone(lab, refused):
    plain, started = (
        lab.stack("recurrent", flags).game.state_dict()
        for flags in ("", "--input_gain 8 --forget_bias 3")
    )
    plain["receiver.lstm.input_weight"] *= 8
    plain["receiver.lstm.bias"][..., 64:128] += 3
    torch.testing.assert_close(started, plain)
    assert "--receiver recurrent" in refused(lab.train, "linear", "--forget_bias 1")
