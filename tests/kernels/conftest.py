import pytest
import torch
from torch.nn import functional

from compolab.kernels import conv_features, fused, library


@pytest.fixture(params=["avx512", "avx2", "baseline"])
def variant(request, monkeypatch):
    """Makes the fused kernel use each build that this CPU can run."""
    name = request.param
    if name not in library.variants():
        pytest.skip(f"the {name} kernel isn't built, or this CPU can't run it")
    monkeypatch.setattr(fused, "variants", lambda: {name: library.variants()[name]})


@pytest.fixture(params=["fused", "torch"])
def kernel(request):
    if request.param == "fused" and not library.variants():
        pytest.skip("the fused kernel isn't built")
    return request.param


def nearly_tied(maps):
    """1 for each 2×2 window in which a value is just below the largest, else 0."""
    windows = maps.unfold(2, 2, 2).unfold(3, 2, 2).flatten(4)
    gaps = windows.amax(4, keepdim=True) - windows
    return ((gaps > 0) & (gaps < 1e-5)).any(4).double()


class Layers:
    """A seeded stack of random images and weights, with a gradient for the features."""

    def __init__(self, runs=1, batch=3, shape=(64, 64, 3), filters=8, scale=4.0, shift=0.5):
        torch.manual_seed(0)
        self.images = torch.randint(256, (runs, batch, *shape), dtype=torch.uint8)
        shapes = [(filters, shape[2], 3, 3), (filters,), (filters, filters, 3, 3), (filters,)]
        self.weights = [0.2 * torch.randn(runs, *size) for size in shapes]
        self.pixels = {"scale": scale, "shift": shift}
        self.draw_gradient()

    def _scaled(self, images, dtype):
        pixels = images.permute(0, 3, 1, 2).to(dtype).contiguous() / 255
        return (pixels - self.pixels["shift"]) * self.pixels["scale"]

    def draw_gradient(self):
        """Random, but zero above windows so nearly tied that rounding could change the choice."""
        clear = []
        for images, *weights in zip(self.images, *self.weights, strict=True):
            w1, b1, w2, b2 = (weight.double() for weight in weights)
            first = functional.conv2d(self._scaled(images, torch.float64), w1, b1)
            second = functional.conv2d(functional.elu(functional.max_pool2d(first, 2)), w2, b2)
            below = functional.max_pool2d(nearly_tied(first).amax(1, keepdim=True), 4, stride=2)
            clear.append((nearly_tied(second) + below == 0).permute(0, 2, 3, 1).flatten(1))
        self.gradient = torch.randn(len(clear), *clear[0].shape) * torch.stack(clear)

    def _plain(self, *weights):
        """The paper's layers in the paper's order, one run at a time."""
        features = []
        for images, w1, b1, w2, b2 in zip(self.images, *weights, strict=True):
            x = self._scaled(images, w1.dtype)
            x = functional.max_pool2d(functional.elu(functional.conv2d(x, w1, b1)), 2)
            x = functional.max_pool2d(functional.elu(functional.conv2d(x, w2, b2)), 2)
            features.append(x.permute(0, 2, 3, 1).flatten(1))
        return torch.stack(features)

    def _with_gradients(self, function, dtype):
        weights = [weight.detach().to(dtype).requires_grad_() for weight in self.weights]
        features = function(*weights)
        return features.detach(), *torch.autograd.grad(features, weights, self.gradient.to(dtype))

    def features(self, kernel, *weights):
        return conv_features(self.images, *(weights or self.weights), **self.pixels, kernel=kernel)

    def results(self, kernel, dtype=torch.float32):
        """The features, then the gradients of the four weights."""
        return self._with_gradients(lambda *weights: self.features(kernel, *weights), dtype)

    def check(self, results, tolerance=1e-5):
        """Compare with plain float64 torch, relative to each tensor's largest entry."""
        expected = self._with_gradients(self._plain, torch.float64)
        for got, wanted in zip(results, expected, strict=True):
            bound = tolerance * wanted.abs().max().item()
            torch.testing.assert_close(got.double(), wanted, rtol=0, atol=bound)


@pytest.fixture
def layers():
    return Layers
