import os
import shutil
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from compolab.errors import InputError
from compolab.kernels import fused, library, scratch


def test_the_kernel_is_built_wherever_there_is_a_compiler():
    compiler = os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc"
    if not shutil.which(compiler.split()[0]):
        pytest.skip("needs a C compiler")
    wide = {"AVX512": 2, "AVX2": 1}.get(torch.backends.cpu.get_cpu_capability(), 0)
    assert len(library.variants()) == 1 + wide, "rebuild it: pip install -e ."


@pytest.mark.parametrize(
    ("capability", "allowed"), [("AVX2", {"avx2", "baseline"}), ("DEFAULT", {"baseline"})]
)
def test_an_older_cpu_gets_no_newer_instructions(monkeypatch, capability, allowed):
    built = set(library.variants())
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    assert built & allowed <= set(library.variants.__wrapped__()) <= allowed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("batch", "side", "filters"),
    [(1, 64, 8), (16, 64, 8), (35, 64, 8), (17, 64, 16), (5, 128, 8), (2, 128, 16)],
)
def test_values_and_gradients_match_float64(variant, layers, batch, side, filters):
    case = layers(batch=batch, shape=(side, side, 3), filters=filters)
    case.check(case.results("fused"))


@pytest.mark.parametrize("patch", [(64, 64), (8, 8), (1, 64), (64, 1), (7, 5)])
def test_flat_colour_ties_count_once(variant, layers, patch):
    case = layers(scale=1.0, shift=0.0)
    rows, columns = (torch.arange(64) // size for size in patch)
    case.images = case.images[:, :, rows][:, :, :, columns]
    case.draw_gradient()
    assert case.gradient.count_nonzero() > 0.9 * case.gradient.numel()
    case.check(case.results("fused"), tolerance=3e-5)


@pytest.mark.parametrize("zeroed", [0, 2])
def test_the_first_of_equal_values_wins_the_pool(variant, layers, zeroed):
    """Under zero weights different patches tie, so the gradient shows which one was chosen."""
    case = layers()
    case.weights[zeroed].zero_()
    case.check(case.results("fused"))


def test_ties_between_two_or_three_different_patches_go_as_in_torch(variant, layers):
    case = layers(scale=255.0, shift=0.0)
    case.images %= 2
    case.weights[0] = torch.randint_like(case.weights[0], -1, 2)
    case.weights[1].fill_(8)  # small integers, above the ELU's bend: the first layer is exact
    case.check(case.results("fused"))


@pytest.mark.slow
def test_elu_is_accurate_over_its_whole_range(variant, layers):
    case = layers(runs=40, batch=1, filters=16)
    values = torch.logspace(-8, 3, 320)
    case.weights[2].zero_()
    case.weights[3] = torch.cat([-values, values]).reshape(40, 16)
    expected = torch.nn.functional.elu(case.weights[3].double())
    got = case.features("fused")[:, 0, :16].double()
    torch.testing.assert_close(got, expected, rtol=5e-7, atol=0)


def test_stale_memory_never_reaches_the_results(variant, layers, monkeypatch):
    case = layers(batch=5)
    monkeypatch.setattr(fused, "borrow", lambda size: scratch.borrow(size).fill_(255))  # NaNs
    case.check(case.results("fused"))


def test_no_grad_gives_the_same_values_from_memory_that_does_not_grow(variant, layers, monkeypatch):
    sizes = []
    monkeypatch.setattr(fused, "borrow", lambda size: sizes.append(size) or scratch.borrow(size))
    layers(batch=1).features("fused")
    case = layers(runs=2, batch=20)
    with torch.no_grad():
        features = case.features("fused", *(w.clone().requires_grad_() for w in case.weights))
    assert torch.equal(features, case.results("fused")[0])
    assert sizes[0] == sizes[1] < sizes[2]


def test_several_forwards_may_precede_several_backwards(variant, layers):
    cases = [layers(shift=shift) for shift in (0.0, 0.3, 0.6)]
    weights = [weight.clone().requires_grad_() for weight in cases[0].weights]
    outputs = [case.features("fused", *weights) for case in cases]
    for case, output in 2 * list(zip(cases, outputs, strict=True)):
        gradients = torch.autograd.grad(output, weights, case.gradient, retain_graph=True)
        case.check([output, *gradients])


@pytest.mark.slow
def test_threads_share_no_memory(variant, layers):
    cases = [layers(batch=16, shift=shift) for shift in (0.0, 0.5)] * 4
    with ThreadPoolExecutor(2) as threads:
        together = list(threads.map(lambda case: case.results("fused"), cases))
    torch.testing.assert_close(together, [case.results("fused") for case in cases], rtol=0, atol=0)


def test_strided_arguments_are_read_correctly(variant, layers):
    case = layers(runs=2)
    case.images = case.images.transpose(2, 3)
    case.weights[0] = case.weights[0].transpose(3, 4)
    case.draw_gradient()
    case.gradient = case.gradient.mT.contiguous().mT
    case.check(case.results("fused"))


def test_an_empty_batch_has_zero_gradients(variant, layers):
    features, *gradients = layers(batch=0).results("fused")
    assert features.shape == (1, 0, 1568)
    assert not any(gradient.any() for gradient in gradients)


def test_denormals_work_again_after_a_call(variant, layers):
    layers().results("fused")
    assert (torch.tensor(1e-38) / 100).item() > 0


def test_memory_is_lent_again_only_after_its_last_use():
    first = scratch.borrow(1000)
    address, view = first.data_ptr(), first.detach()[10:]
    del first
    second = scratch.borrow(1000)
    assert second.data_ptr() != address
    del view
    assert scratch.borrow(1000).data_ptr() == address
    assert address % 64 == 0


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda case: setattr(case, "images", case.images.float()), "uint8"),
        (lambda case: setattr(case, "images", case.images[:, :, :32]), "32×64×3"),
        (lambda case: case.weights.append(case.weights.pop().double()), "b2 as float32"),
        (lambda case: case.weights.append(case.weights.pop()[:1]), r"b2 as float32 \(2, 8\)"),
    ],
)
def test_arguments_that_c_would_misread_are_refused(variant, layers, spoil, message):
    case = layers(runs=2)
    spoil(case)
    with pytest.raises(InputError, match=message):
        case.features("fused")
