"""The image game's default preset, and how it adapts to other flags."""

import numpy as np
import pytest

from compolab.errors import InputError
from games.noisy_images.options import NoisyImageOptions

resolve = NoisyImageOptions.resolve


def differences(first, second):
    return {name for name, value in vars(first).items() if vars(second)[name] != value}


@pytest.mark.parametrize(
    "given", [{}, {"dataset": "symbolic"}, {"estimator": "gumbel"}, {"vision": "timm:resnet18"}]
)
def test_noise_changes_no_other_option_and_is_steady(given):
    noisy = resolve(given | {"noise": 0.1})
    assert differences(noisy, resolve(given)) == {"noise"}
    assert (noisy.noise_warmup, noisy.noise_cycle, noisy.noise_kl) == (0, None, 0)


def test_the_kl_has_fallen_when_the_run_ends():
    options = resolve({})
    assert options.kl_updates == options.n_epochs * options.updates_per_epoch


@pytest.mark.parametrize("estimator", ["gumbel", "reinforce"])
def test_an_estimator_that_samples_gets_the_flags_that_help_names(estimator):
    options = resolve({"estimator": estimator})
    named = f"--kl_start {options.kl_start} --kl {options.kl} --batch_size {options.batch_size}."
    assert named in " ".join(NoisyImageOptions.__doc__.split())


def test_only_three_or_more_features_weaken_the_kl():
    features = ["object_hue", "shape", "floor_hue"]
    assert differences(resolve({"features": features[:2]}), resolve({})) == {"features"}
    assert resolve({"features": features}).kl_start < resolve({}).kl_start


def test_a_flag_wins_over_those_changes():
    options = resolve({"estimator": "gumbel", "kl": 0.1, "batch_size": 8})
    assert (options.kl, options.kl_updates, options.batch_size) == (0.1, 0, 8)


@pytest.mark.parametrize("given", [{"vision": "learned"}, {"tile": 16}])
def test_learned_vision_is_refused_with_a_fix_that_works(given):
    with pytest.raises(InputError, match="add --preset quick"):
        resolve(given)
    assert resolve(given | {"preset": "quick"}).vision == "learned"
    assert resolve(given | {"kl": 0.01}).vision == "learned"


@pytest.mark.parametrize("given", [{}, {"tile": 16}, {"estimator": "reinforce"}])
def test_a_sweep_that_began_with_another_default_keeps_it(given):
    kept = NoisyImageOptions.defaults("cycled") | {"preset": "default"}
    assert differences(resolve(given, kept), resolve(given | {"preset": "cycled"})) == {"preset"}


@pytest.mark.slow
def test_vision_that_cannot_tell_the_meanings_apart_is_refused(lab, tmp_path):
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(400, 10, 10, 3), dtype=np.uint8)
    hue, shape = rng.integers(2, size=(2, 400))
    np.savez(tmp_path / "static.npz", images=images, hue=hue, shape=shape)
    flags = f"--preset default --dataset {tmp_path / 'static.npz'} --train_fraction 0.8"
    with pytest.raises(InputError, match=r"classifies only .* raise --vision_updates from 1000"):
        lab.run("images", flags)
    assert lab.run("images", f"{flags} --min_vision_acc 0").data.vision_acc < 0.6


@pytest.mark.slow
def test_noise_makes_the_language_more_compositional_than_a_control_that_works(lab):
    common = "--preset default --encoding class --updates_per_epoch 1000 --kl_updates 2000"
    flags = [
        f"{common} --noise {noise} --random_seed {seed}" for noise in (0, 0.1) for seed in range(12)
    ]
    finals = [run.lines()[-1] for run in lab.train_many("symbolic", flags, "run")]
    topsim, acc, noise = (
        np.reshape([line[name] for line in finals], (2, -1)).mean(axis=1)
        for name in ("topsim", "acc", "noise")
    )
    assert noise == pytest.approx([0, 0.1])
    assert acc.min() > 0.95
    assert topsim[1] > max(topsim[0] + 0.05, 0.9)
