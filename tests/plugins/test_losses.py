"""The losses against the paper's pairing matrices and SciPy. Nothing here needs EGG."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist
from scipy.special import softmax
from scipy.stats import entropy, pearsonr
from torch import nn
from torch.nn.functional import cosine_similarity, one_hot

from callbacks import CompositionalityLogger
from compolab.engine import Interaction
from compolab.engine.interactions import summarise
from compolab.errors import InputError
from losses import TopographicPressure, kl_to_uniform, topographic_loss
from losses.topographic import topographic_correlation


def scipy_rho(reference, message, distance="cosine"):
    return pearsonr(
        pdist(reference.detach().flatten(1), distance), pdist(message.detach().flatten(1), "cosine")
    ).statistic


@pytest.mark.parametrize("size", [3, 5, 64, 129, 640])
def test_the_loss_is_one_minus_scipys_pearson(size):
    reference, message = torch.randn(size, 7), torch.randn(size, 3, 4).softmax(-1)
    expected = 1 - scipy_rho(reference, message)
    assert topographic_loss(reference, message) == pytest.approx(expected, abs=1e-5)


def test_value_and_gradients_are_those_of_the_pairing_matrices():
    rows = [torch.randn(9, width, dtype=torch.float64, requires_grad=True) for width in (5, 8)]
    left, right = one_hot(torch.tensor(list(combinations(range(9), 2))).T).double()
    distances = torch.stack([1 - cosine_similarity(left @ x, right @ x) for x in rows])
    expected, loss = 1 - distances.corrcoef()[0, 1], topographic_loss(*rows)
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(torch.autograd.grad(loss, rows), torch.autograd.grad(expected, rows))


@pytest.mark.parametrize("spread", [1, 0.02])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_large_batch_gives_the_value_and_gradients_of_all_its_pairs(dtype, spread):
    """A small spread makes all rows nearly alike, as at the start of training."""
    reference = 1 + spread * torch.randn(2, 200, 9, dtype=torch.float64)
    message = (reference[..., :6] + spread * torch.randn(2, 200, 6)).softmax(-1)
    message[0, :3] = 0
    exact = [x.requires_grad_() for x in (reference, message)]
    left, right = torch.triu_indices(200, 200, 1)
    units = [x / (x.square().sum(-1, keepdim=True) + 1e-20).sqrt() for x in exact]
    cosines = torch.stack([(x[:, left] * x[:, right]).sum(-1) for x in units], dim=1)
    expected = torch.stack([1 - run.corrcoef()[0, 1] for run in cosines])
    rows = [x.detach().to(dtype).requires_grad_() for x in exact]
    loss = topographic_loss(*rows, batch_dim=1)
    tolerance = 1e-4 if dtype is torch.float32 else 1e-9
    torch.testing.assert_close(loss.double(), expected, atol=tolerance, rtol=0)
    for ours, theirs in zip(
        *(torch.autograd.grad(*x) for x in [(loss[1], rows), (expected[1], exact)]), strict=True
    ):
        assert (ours - theirs).norm() < 10 * tolerance * theirs.norm()


@pytest.mark.parametrize("shape", [(3, 20), (3, 200), (200,)])
def test_the_fast_form_is_the_textbook_one(shape):
    rows = [torch.randn(*shape, width, requires_grad=True) for width in (5, 8)]
    fast = topographic_loss(*rows, batch_dim=len(shape) - 1).sum()
    textbook = (1 - topographic_correlation(*rows)[0]).sum()
    torch.testing.assert_close(*([x, *torch.autograd.grad(x, rows)] for x in (fast, textbook)))


UNDEFINED = {
    "many equal messages": (
        torch.arange(600.0).view(200, 3),
        torch.tensor([0.1, 0.7]).repeat(200, 1),
    ),
    "equal messages": (torch.eye(6).cumsum(0), torch.tensor([0.1, 0.2, 0.7]).repeat(6, 2, 1)),
    "equal references": (torch.full((6, 4), 0.3), torch.eye(6).cumsum(0)),
    "zero references": (torch.zeros(6, 4), torch.eye(6).cumsum(0)),
    "equally far messages": (torch.eye(6).cumsum(0), torch.eye(6)),
    "two rows": (torch.eye(2).cumsum(0), torch.eye(2).cumsum(1)),
    "one row": (torch.ones(1, 2), torch.ones(1, 2)),
}


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("case", UNDEFINED)
def test_an_undefined_correlation_costs_one_and_has_no_gradient(case, dtype):
    rows = [x.to(dtype, copy=True).requires_grad_() for x in UNDEFINED[case]]
    loss = topographic_loss(*rows)
    assert loss == 1 and not any(grad.any() for grad in torch.autograd.grad(loss, rows))


def test_the_loss_refuses_ids_and_unequal_batches():
    with pytest.raises(InputError, match="ids have no gradient"):
        topographic_loss(torch.rand(4, 2), torch.ones(4, 2, dtype=torch.long))
    with pytest.raises(InputError, match="4 references for 3 messages"):
        topographic_loss(torch.rand(4, 2), torch.rand(3, 2))


def test_kl_is_scipys_from_the_uniform_distribution():
    logits = 3 * torch.randn(6, 2, 5, dtype=torch.float64)
    expected = entropy(np.full(5, 0.2), softmax(logits.numpy(), -1), axis=-1)
    np.testing.assert_allclose(kl_to_uniform(logits), expected)
    assert kl_to_uniform(torch.tensor([1000.0, 0.0])) == pytest.approx(500 - np.log(2))


class Sender(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden_layer, self.head = nn.Linear(6, 10), nn.Linear(10, 6)

    def forward(self, objects):
        return self.head(self.hidden_layer(objects)).unflatten(-1, (2, 3)).softmax(-1)


class Game(nn.Module):
    """Its own loss is 0, whatever either agent does."""

    def __init__(self):
        super().__init__()
        self.sender, self.receiver = Sender(), nn.Linear(3, 1)

    def forward(self, sender_input, labels, receiver_input=None, aux_input=None):
        message = self.sender(sender_input)
        logs = Interaction(None, None, labels, None, message.detach(), None, None, {})
        return 0 * self.receiver(message).sum(), logs


MEANINGS = torch.cartesian_prod(torch.arange(3), torch.arange(3))
INPUTS = one_hot(MEANINGS).flatten(1).float()


def test_each_reference_is_what_it_says():
    game, encoder = Game(), nn.Linear(6, 4)
    hidden, message = game.sender.hidden_layer(INPUTS), game.sender(INPUTS)
    for reference, expected in [
        ("hidden", scipy_rho(hidden, message)),
        ("hidden_detached", scipy_rho(hidden, message)),
        ("meaning", scipy_rho(MEANINGS, message, "hamming")),
        (game.sender.head, scipy_rho(game.sender.head(hidden), message)),
        (encoder, scipy_rho(encoder(INPUTS), message)),
        (lambda objects: objects[:, :3], scipy_rho(INPUTS[:, :3], message)),
    ]:
        pressed = TopographicPressure(game, 0.3, reference)
        loss, logs = pressed(INPUTS, MEANINGS)
        assert logs.aux["topo_pearson"].item() == pytest.approx(expected, abs=1e-4)
        assert loss.item() == pytest.approx(0.3 * (1 - expected), abs=1e-4)
        assert list(pressed.state_dict()) == list(game.state_dict())


@pytest.mark.parametrize("reference", ["hidden", "hidden_detached"])
def test_only_hidden_lets_the_gradient_into_the_reference(reference):
    game = Game()
    hidden, weight = game.sender.hidden_layer(INPUTS), game.sender.hidden_layer.weight
    by_hand = topographic_loss(
        hidden if reference == "hidden" else hidden.detach(), game.sender(INPUTS)
    )
    loss, _ = TopographicPressure(game, 1, reference)(INPUTS, MEANINGS)
    torch.testing.assert_close(*(torch.autograd.grad(each, weight) for each in (loss, by_hand)))


@pytest.mark.parametrize("reference", ["hidden", "hidden_detached", "meaning"])
@pytest.mark.slow
def test_the_pressure_alone_raises_the_correlation_and_moves_only_the_sender(reference):
    game = TopographicPressure(Game(), 1, reference)
    optimizer, rhos = torch.optim.Adam(game.parameters(), lr=0.03), []
    for _ in range(60):
        optimizer.zero_grad()
        loss, logs = game(INPUTS, MEANINGS)
        loss.backward()
        optimizer.step()
        rhos.append(logs.aux["topo_pearson"].item())
    assert rhos[0] < 0.85 and rhos[-1] > 0.95
    assert not game.receiver.weight.grad.any()


def test_a_batch_without_a_correlation_logs_none():
    loss, logs = TopographicPressure(Game(), 0.5)(INPUTS[:2], MEANINGS[:2])
    assert loss == 0.5 and logs.aux["topo_pearson"].shape == (0,)


def test_each_run_of_a_stack_has_its_own_strength_and_correlation():
    game, inputs = Game(), torch.rand(3, 9, 6)
    rhos = [scipy_rho(game.sender.hidden_layer(run), game.sender(run)) for run in inputs]
    loss, logs = TopographicPressure(game, [0, 0.1, 1])(inputs, None)
    assert logs.aux["topo_pearson"][0].tolist() == pytest.approx(rhos, abs=1e-3)
    assert loss.item() == pytest.approx(0.1 * (1 - rhos[1]) + 1 - rhos[2], abs=1e-3)


def test_in_a_stack_a_batch_without_a_correlation_leaves_the_mean_of_the_others():
    game, inputs = TopographicPressure(Game(), [0.1, 1]), torch.rand(2, 9, 6)
    alike = torch.stack([inputs[0, :1].expand(9, 6), inputs[1]])
    whole, partial = (game(batch, None)[1].aux["topo_pearson"] for batch in (inputs, alike))
    logs = replace(Interaction.empty(), aux={"topo_pearson": torch.cat([whole, partial])})
    assert partial[0, 0].isnan()
    means = [summarise(0, logs, 1, run)["topo_pearson"] for run in (0, 1)]
    assert means == pytest.approx(whole[0].tolist())
    CompositionalityLogger().on_epoch_end(0, logs, 1)
    assert logs.aux["topo_pearson"].mean(0).tolist() == pytest.approx(means)


@pytest.mark.parametrize(
    ("ct", "reference", "cause"),
    [
        (-1, "hidden", "ct must be"),
        (float("nan"), "hidden", "ct must be"),
        (1, "labels", "reference must be"),
        (1, "meaning", "must be integer attributes"),
        (1, lambda objects: (objects, objects), "must give a tensor, not a tuple"),
    ],
)
def test_mistakes_are_named(ct, reference, cause):
    with pytest.raises(InputError, match=cause):
        TopographicPressure(Game(), ct, reference)(INPUTS / 3, INPUTS / 3)
