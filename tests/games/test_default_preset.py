"""The image game's default preset, on input that needs no vision."""

import numpy as np


def test_noise_makes_the_language_more_compositional(lab):
    common = "--preset default --encoding class --updates_per_epoch 1000"
    flags = [
        f"{common} --noise {noise} --random_seed {seed}" for noise in (0, 0.2) for seed in range(8)
    ]
    runs = lab.train_many("symbolic", flags, "run")
    calm, noisy = np.reshape([run.lines()[-1]["topsim"] for run in runs], (2, 8)).mean(axis=1)
    assert noisy > max(calm + 0.08, 0.8)
