"""A user's own loss: what it sees, and that its gradient is that of its expectation."""

from functools import partial
from itertools import product

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, one_hot

from channels import MatrixNoise, NoisySender
from compolab.errors import InputError
from compolab.stacked.streams import Streams
from games.parts.estimators import Gumbel, Reinforce
from games.parts.game import Game
from losses import LOSSES, ExtraLosses, TopographicPressure

V, L = 3, 2


def short_words(step, weight=0.1):
    return weight * step.sent.lengths.mean(-1)


class Table(nn.Module):
    """Says the same for every object, from a table of logits for each run."""

    def __init__(self, estimator, n_runs):
        super().__init__()
        self.estimator, self.eos = estimator, estimator.eos
        self.table = nn.Parameter(torch.randn(n_runs, 1, L, V))
        self.logits_layer = nn.Identity()

    def forward(self, objects, _aux_input=None):
        logits = self.logits_layer(self.table.expand(-1, objects.shape[1], L, V))
        return self.estimator.sample(logits)


def stack(estimator, losses, n_runs=2, variable_length=True, noise=0.0, size=8):
    """A game without a loss of its own, and a batch."""
    streams = Streams(range(n_runs), torch.device("cpu"))
    sender = Table(estimator(streams, variable_length), n_runs)
    game = Game(sender, lambda symbols, *_: symbols.sum(-2), lambda *x: (0 * x[3].sum(-1), {}))
    game.sender = NoisySender(sender, MatrixNoise(V, [noise] * n_runs), when="after")
    meanings = torch.randint(4, (n_runs, size, 2))
    return ExtraLosses(game, losses), (meanings.float(), meanings, None, {"meanings": meanings})


def length(ids):
    return [*ids, 0].index(0) + 1


def twos(ids):
    return ids[: length(ids)].count(2)


@pytest.mark.parametrize("estimator", [Reinforce, Gumbel])
@pytest.mark.parametrize(
    ("loss", "cost"),
    [
        (lambda step: (step.sent.ids == 2).sum(-1), twos),
        (
            lambda step: (step.sent.ids == 2).sum(-1) + step.sent.lengths,
            lambda x: twos(x) + length(x),
        ),
        (lambda step: step.sent.lengths.detach() ** 2, lambda ids: length(ids) ** 2),
        (partial(short_words, weight=1), length),
        (partial(LOSSES["short_messages"], weight=1), length),
    ],
)
@pytest.mark.slow
def test_the_gradient_is_that_of_the_expectation(estimator, loss, cost):
    game, batch = stack(estimator, {"mine": loss}, size=20_000)
    table = game.sender.table
    p = table[:, 0].softmax(-1)
    mean = sum(p[:, 0, a] * p[:, 1, b] * cost((a, b)) for a, b in product(range(V), repeat=L))
    total, logs = game(*batch)
    torch.testing.assert_close(logs.aux["mine"].mean(0), mean.detach(), rtol=0.02, atol=0.02)
    ours, exact = (torch.autograd.grad(each, table)[0] for each in (total, mean.sum()))
    if estimator is Gumbel and cost is length:  # Gumbel-Softmax's own gradient is biased.
        assert torch.cosine_similarity(ours.flatten(), exact.flatten(), 0) > 0.9
    else:
        assert (ours - exact).norm() < 0.06 * exact.norm()


def test_in_a_stack_a_loss_sees_one_run_at_a_time():
    seen = []

    def spy(step):
        seen.append(step)
        return step.logits.square().mean()

    game, batch = stack(Reinforce, {"spy": spy}, n_runs=3, noise=1.0)
    loss, logs = game(*batch)
    expected = game.sender.table.square().mean((1, 2, 3))
    torch.testing.assert_close((loss, logs.aux["spy"][0]), (expected.sum(), expected))
    torch.testing.assert_close(logs.aux["loss"], logs.aux["spy"])
    assert len(seen) == 3
    for run, step in enumerate(seen):
        assert torch.equal(step.meanings, batch[1][run]) and torch.equal(step.labels, step.meanings)
        assert torch.equal(step.received.ids[:, 0], logs.message[run, :, 0].argmax(-1))
        assert (step.sent.symbols.shape, step.answer.shape) == ((8, L, V), (8, V))


@pytest.mark.parametrize("estimator", [Reinforce, Gumbel])
@pytest.mark.parametrize(
    ("name", "loss", "cause"),
    [
        ("mine", short_words, "all have one length"),
        ("mine", lambda step: step.sent.lengths, "all have one length"),
        ("mine", lambda step: len(step.sent.ids.unique()), "a value for each example"),
        ("mine", lambda step: step.logits, r"not a tensor of shape \(8, 2, 3\)"),
        ("mine", lambda step: None, "must return a tensor"),
        ("mine", lambda step: step.hidden, "no hidden state"),
        ("topsim", lambda step: step.logits.sum(), "another name"),
    ],
)
def test_a_loss_that_cannot_work_is_refused(estimator, name, loss, cause):
    game, batch = stack(estimator, {name: loss}, variable_length=False)
    with pytest.raises(InputError, match=cause):
        game(*batch)


def test_a_loss_sees_the_batch_of_an_egg_game(egg_games, kind, ids):
    seen, (inputs, labels) = [], egg_games.batch()
    game = egg_games.game(kind, **({"straight_through": True} if kind.endswith("gs") else {}))
    game.sender = NoisySender(game.sender, MatrixNoise(8, 0.5))
    logs = ExtraLosses(game, {"spy": lambda step: seen.append(step) or 0})(inputs, labels)[1]
    (step,), size = seen, (len(inputs), 1 if kind.startswith("symbol") else 2)
    assert step.logits.shape == step.sent.symbols.shape == (*size, 8)
    assert torch.equal(step.meanings, labels) and step.sender_input is inputs
    for ours, logged in [
        (step.sent, logs.aux_input["sent_message"]),
        (step.received, logs.message),
    ]:
        assert torch.equal(ours.ids[:, 0], ids(logged).reshape(size[0], -1)[:, 0])
        torch.testing.assert_close(ours.symbols, one_hot(ours.ids, 8).float())
    torch.testing.assert_close(step.received.lengths, logs.message_length.float())
    right = (step.answer.view(-1, 3, 2).argmax(1) == labels).float().mean(1)
    torch.testing.assert_close(right, logs.aux["acc"])
    assert cross_entropy(step.answer.view(-1, 3, 2), labels).requires_grad


@pytest.mark.parametrize("kind", ["lstm_gs", "gru_reinforce"])
@pytest.mark.slow
def test_a_cost_of_length_shortens_an_egg_games_messages(egg_games, kind):
    game = ExtraLosses(egg_games.game(kind), {"short": partial(short_words, weight=3.0)})
    optimizer, lengths = torch.optim.Adam(game.parameters(), lr=0.05), []
    for _ in range(10):
        optimizer.zero_grad()
        loss, logs = game(*egg_games.batch())
        loss.backward()
        optimizer.step()
        lengths.append(logs.aux["short"].mean() / 3)
    assert lengths[0] > 2.3 and lengths[-1] < 1.3


@pytest.mark.parametrize("kind", ["lstm_gs", "gru_reinforce"])
def test_the_pressure_is_one_of_the_named_losses(egg_games, kind):
    named = ExtraLosses(egg_games.game(kind), {"rho": LOSSES["topographic_pressure"]})(
        *egg_games.batch()
    )
    wrapped = TopographicPressure(egg_games.game(kind), 0.1)(*egg_games.batch())
    torch.testing.assert_close(named[0], wrapped[0])
