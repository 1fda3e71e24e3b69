import pytest
import torch

from compolab.errors import InputError
from compolab.kernels import choose_kernel, conv_features, fused, n_features
from compolab.kernels.portable import grouped_features


@pytest.mark.parametrize("shape", [(10, 10, 1), (13, 14, 3), (33, 20, 4), (64, 64, 3)])
def test_torch_matches_the_plain_layers_on_any_shape(layers, shape):
    case = layers(runs=2, shape=shape, filters=5)
    results = case.results("torch", torch.float64)
    case.check(results, tolerance=1e-12)
    assert results[0].shape == (2, 3, n_features(shape, 5))


def test_one_grouped_convolution_matches_separate_runs(layers):
    case = layers(runs=3, shape=(20, 17, 3))
    weights = [weight.double().requires_grad_() for weight in case.weights]
    features = grouped_features(case.images, *weights, **case.pixels)
    gradients = torch.autograd.grad(features, weights, case.gradient.double())
    case.check([features, *gradients], tolerance=1e-12)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_matches_the_cpu(layers):
    case = layers(runs=3)
    weights = [weight.double().cuda().requires_grad_() for weight in case.weights]
    features = conv_features(case.images.cuda(), *weights, **case.pixels, kernel="torch")
    gradients = torch.autograd.grad(features, weights, case.gradient.double().cuda())
    case.check([tensor.cpu() for tensor in (features, *gradients)], tolerance=1e-10)


def test_a_run_gets_the_same_bits_alone_as_in_a_stack(layers, kernel):
    case = layers(runs=3, batch=17)
    stacked = case.results(kernel)
    case.images, case.gradient = case.images[1:2], case.gradient[1:2]
    case.weights = [weight[1:2] for weight in case.weights]
    for alone, together in zip(case.results(kernel), stacked, strict=True):
        assert torch.equal(alone, together[1:2])


@pytest.mark.parametrize("spoilt", range(4))
def test_a_nan_weight_shows_in_its_own_run_only(layers, kernel, spoilt):
    case = layers(runs=3)
    healthy = case.results(kernel)
    case.weights[spoilt][1].view(-1)[-1] = torch.nan
    results = case.results(kernel)
    assert results[0][1].isnan().any(dim=1).all()
    for before, after in zip(healthy, results, strict=True):
        assert torch.equal(before[::2], after[::2])


def test_images_too_small_are_refused():
    with pytest.raises(InputError, match=r"9×64 .* at least 10×10"):
        n_features((9, 64, 3), 8)


def test_auto_prefers_the_fused_kernel_and_torch_can_be_demanded(variant):
    assert choose_kernel("auto", (128, 128, 3), 16, "cpu") == ("fused", None)
    assert choose_kernel("fused", (64, 64, 3), 8, torch.device("cpu")) == ("fused", None)
    assert choose_kernel("torch", (32, 32, 3), 8, "cpu") == ("torch", None)


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        (((32, 32, 3), 8, "cpu"), "not 32×32×3"),
        (((64, 64, 1), 8, "cpu"), "not 64×64×1"),
        (((64, 64, 3), 12, "cpu"), "not 12"),
        (((64, 64, 3), 8, "cuda:1"), "not on cuda"),
        (((64, 64, 3), 8, "cpu"), "wasn't built"),
    ],
)
def test_auto_falls_back_with_the_reason_and_fused_is_refused(monkeypatch, network, cause):
    monkeypatch.setattr(fused, "variants", dict)
    kernel, reason = choose_kernel("auto", *network)
    assert kernel == "torch"
    assert cause in reason
    with pytest.raises(InputError, match=f"--kernel fused: .*{cause}"):
        choose_kernel("fused", *network)


def test_unknown_kernels_are_refused(layers):
    with pytest.raises(InputError, match="--kernel must be"):
        choose_kernel("fast", (64, 64, 3), 8, "cpu")
    with pytest.raises(InputError, match="fused or torch"):
        layers().features("auto")
