"""Sweeps of real games."""

import json
import subprocess
import sys
from pathlib import Path

STOCK = "egg.zoo.simple_autoenc.train"


def test_a_stock_egg_game_gives_the_numbers_it_gives_alone(egg, sweep):
    flags = ["--n_epochs=2", "--batches_per_epoch=3", "--no_cuda"]
    assert sweep(f"{STOCK} {' '.join(flags)} --seeds 5-5") == 0
    command = [sys.executable, "-m", STOCK, *flags, "--random_seed=5"]
    alone = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    expected = [json.loads(line) for line in alone.splitlines() if line.startswith("{")]
    assert {line["epoch"] for line in expected} == {1, 2}
    assert sweep.folders()[0].lines() == expected


def test_a_stock_egg_game_is_checked_beyond_its_flags(egg, sweep):
    assert sweep(f"{STOCK} --sender_cell gru banana --batches_per_epoch 100000000") == 2
    assert "--sender_cell=banana" in sweep.err
    assert not Path("out").exists()
