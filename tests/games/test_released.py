"""What the first release computed, and what its manual lets a program rely on."""

import json
from importlib import import_module
from pathlib import Path

import pytest

from compolab.files.runs import RunFolder
from games.runner.preparing import prepare

# Each command's last logged loss in release 816c849. Never remake them.
LOSSES = json.loads((Path(__file__).parent / "released_losses.json").read_text())
SHORT = "--random_seed 1 --n_epochs 2 --updates_per_epoch 6 --no_cuda"


@pytest.mark.slow
@pytest.mark.parametrize("command", LOSSES)
def test_the_released_presets_keep_their_seeded_losses(tmp_path, command):
    game, *flags = f"{command} {SHORT}".split()
    import_module(f"games.{game}").main([*flags, "--out_dir", str(tmp_path)])
    assert RunFolder(tmp_path).lines()[-1]["loss"] == pytest.approx(LOSSES[command], rel=1e-3)


@pytest.mark.parametrize(
    "flags",
    [
        "--dataset symbolic",  # It refuses any --train_fraction but the field's default.
        "--dataset symbolic --update_freq 8",  # It must divide the epoch.
        "--dataset symbolic --channel permutation --noise 0.1 --ct 0.1 --holdout 0.25",
        "--dataset symbolic --noise 0.2 --noise_cycle 950,450 --noise_start 0.05 --kl 0.01",
    ],
)
def test_the_image_games_default_takes_the_flags_that_quick_took(tmp_path, request, flags):
    if "--update_freq" in flags:
        request.getfixturevalue("egg")
    params = [*flags.split(), "--out_dir", str(tmp_path / "run")]
    assert prepare(import_module("games.noisy_images").GAME, params).options.preset == "default"
