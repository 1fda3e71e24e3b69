"""Channels that act along a message, ours and a user's, against their definitions."""

from collections import Counter
from itertools import groupby, product

import pytest
import torch
from scipy.stats import chisquare
from torch import nn
from torch.nn.functional import one_hot

from channels import (
    CHANNELS,
    BurstNoise,
    Channel,
    DeletionNoise,
    InsertionNoise,
    MatrixNoise,
    NoisySender,
    build_channel,
)
from compolab.errors import InputError
from compolab.stacked.streams import Streams
from games.parts.estimators import Reinforce

V, N = 3, 20_000
each_kind = pytest.mark.parametrize("make", [DeletionNoise, InsertionNoise, BurstNoise])


def deletions(sent, noise):
    for dropped in product([True, False], repeat=len(sent)):
        kept = [symbol for symbol, gone in zip(sent, dropped, strict=True) if not gone]
        yield kept + [0] * sum(dropped), noise ** sum(dropped) * (1 - noise) ** len(kept)


def insertions(sent, noise):
    for added in product([None, *range(V)], repeat=len(sent)):
        longer = [x for pair in zip(sent, added, strict=True) for x in pair if x is not None]
        chance = (1 - noise) ** added.count(None) * (noise / V) ** (len(longer) - len(sent))
        yield longer[: len(sent)], chance


def bursts(sent, noise, length=3):
    to_bad = {None: noise, False: noise / (1 - noise) / length, True: 1 - 1 / length}
    for received in product(range(V), repeat=len(sent)):
        chance, was_bad = 1, None
        for bad in map(int.__ne__, sent, received):
            chance *= to_bad[was_bad] / (V - 1) if bad else 1 - to_bad[was_bad]
            was_bad = bad
        yield received, chance


def substitutions(sent, noise):
    return bursts(sent, noise, length=1 / (1 - noise))


DEFINITIONS = {DeletionNoise: deletions, InsertionNoise: insertions, BurstNoise: bursts}


@each_kind
@pytest.mark.slow
def test_each_run_receives_messages_as_often_as_the_definition_says(make):
    sent, levels = [1, 2, 1, 0], [0.1, 0.4]
    runs = make(V, levels)(torch.tensor(sent).expand(2, N, 4))
    for received, noise in zip(runs, levels, strict=True):
        expected = Counter()
        for message, chance in DEFINITIONS[make](sent, noise):
            expected[tuple(message)] += N * chance
        counts = Counter(map(tuple, received.tolist()))
        assert set(counts) <= set(expected)
        assert chisquare([counts[key] for key in expected], list(expected.values())).pvalue > 1e-3


@pytest.mark.parametrize(("noise", "asked", "length"), [(0.1, 4, 4), (0.3, 1, 1), (0.9, 2, 9)])
def test_bursts_have_their_rate_and_mean_length(noise, asked, length):
    wrong = BurstNoise(V, noise, asked)(torch.zeros(100, 1000, dtype=torch.long)) != 0
    lengths = [len(list(run)) for row in wrong.tolist() for bad, run in groupby(row) if bad]
    assert wrong.float().mean() == pytest.approx(noise, abs=0.01)
    assert sum(lengths) / len(lengths) == pytest.approx(length, rel=0.05)


def test_bursts_at_the_limits():
    received = BurstNoise(V, [0, 1])(torch.zeros(2, 50, 9, dtype=torch.long))
    assert not received[0].any() and received[1].all()
    with pytest.raises(InputError, match="burst_length must be"):
        BurstNoise(V, 0.1, 0.5)


@each_kind
def test_relaxed_symbols_meet_the_errors_that_ids_meet_and_keep_their_gradient(make):
    ids = torch.randint(V, (50, 5))
    relaxed = (3.0 * one_hot(ids, V)).softmax(-1).requires_grad_()
    torch.manual_seed(1)
    received = make(V, 0.4)(relaxed)
    torch.manual_seed(1)
    assert torch.equal(received.argmax(-1), make(V, 0.4)(ids))
    torch.testing.assert_close(received.sum(-1), torch.ones(50, 5))
    arrived = torch.autograd.grad(received.sum(), relaxed)[0]
    assert arrived[..., 0].sum() == (received.amax(-1) < 1).sum() > 100


@pytest.mark.parametrize("make", CHANNELS.values())
def test_a_run_draws_the_same_alone_as_in_a_stack(make):
    sent = one_hot(torch.randint(V, (2, 30, 4)), V).float()

    def received(seeds, levels):
        draws = Streams(seeds, torch.device("cpu"))["channel"]
        return build_channel(make, V, levels, draws)(sent[seeds])

    assert make.can_stack() and torch.equal(received([0, 1], [0.2, 0.5])[1:], received([1], [0.5]))


class Table(nn.Module):
    """A REINFORCE sender of three symbols and an EOS, in our form or in EGG's."""

    eos = 0

    def __init__(self, form):
        super().__init__()
        self.table, self.logits_layer = nn.Parameter(torch.randn(3, V)), nn.Identity()
        self.estimator, self.form = Reinforce(Streams([0], torch.device("cpu")), True), form

    def forward(self, count):
        message = self.estimator.sample(self.table.expand(count, 3, V))
        steps = (message.logits.log_softmax(-1) * message.symbols[:, :3]).sum(-1)
        steps = nn.functional.pad(steps, (0, 1))
        return message if self.form == "ours" else (message.symbols.argmax(-1), steps, steps)


@pytest.mark.parametrize("form", ["ours", "egg"])
@pytest.mark.parametrize(
    ("make", "law"), [(MatrixNoise, substitutions), (DeletionNoise, deletions)]
)
@pytest.mark.slow
def test_reinforce_stays_unbiased_when_noise_moves_the_eos(form, make, law):
    sender, exact = Table(form), 0
    p = sender.table.softmax(-1)
    for sent in product(range(V), repeat=3):
        heard = (([*x, 0][: [*x, 0].index(0)], chance) for x, chance in law(sent, 0.5))
        exact += p[range(3), sent].prod() * sum(x.count(2) * chance for x, chance in heard)

    output = NoisySender(sender, make(V, 0.5))(100_000)
    ids = output[0] if form == "egg" else output.symbols.argmax(-1)
    lengths = (ids != 0).cumprod(-1).sum(-1) + 1
    heard = torch.arange(4) < lengths[:, None]
    assert form == "egg" or torch.equal(output.lengths, lengths)
    log_prob = (output[1] * heard).sum(-1) if form == "egg" else output.log_prob
    costs = ((ids == 2) & heard).sum(-1).float()
    estimate = ((costs - costs.mean()) * log_prob).mean()
    ours, exact = (torch.autograd.grad(each, sender.table)[0] for each in (estimate, exact))
    torch.testing.assert_close(ours, exact, atol=0.004, rtol=0)


class Sticky(Channel):
    def forward(self, message):
        batch, length, _ = message.shape
        stuck = torch.rand(batch, length, 1) < self.noise
        message[:, 1:] = torch.where(stuck[:, 1:], message[:, :-1], message[:, 1:])
        return message


def test_a_users_channel_always_gets_one_runs_symbols():
    class Mine(MatrixNoise): ...

    channel, ids = build_channel(Sticky, V, [1.0]), torch.tensor([[[1, 2, 0], [2, 0, 1]]])
    assert channel.noise == 1 and not Sticky.can_stack() and not Mine.can_stack()
    expected = ids[..., [0, 0, 1]]
    assert torch.equal(channel.transmit(ids), expected)
    assert torch.equal(channel.transmit(sent := one_hot(ids).float()).argmax(-1), expected)
    assert torch.equal(sent.argmax(-1), ids)


def test_every_channel_works_in_eggs_games(egg_games, kind, ids):
    for make in (Sticky, DeletionNoise, InsertionNoise, BurstNoise):
        game = egg_games.game(kind)
        game.sender = NoisySender(game.sender, make(8, 0.5))
        loss, logs = game(*egg_games.batch())
        assert torch.autograd.grad(loss, game.sender.agent.layer[0].weight)[0].any()
        assert kind.startswith("symbol") or not ids(logs.message)[:, -1].any()


@pytest.mark.parametrize(
    ("forward", "cause"),
    [
        (lambda _, message: message[:, 1:], "must return the shape"),
        (lambda _, message: message.argmax(-1), "must return the shape"),
        (lambda _, message: one_hot(message.argmax(-1), V).float(), "loses the gradient"),
        (Channel.forward, "must define"),
    ],
)
def test_a_users_channel_that_cannot_work_is_refused(forward, cause):
    channel = type("Mine", (Channel,), {"forward": forward})(V, 0.1)
    with pytest.raises(InputError, match=cause):
        channel.transmit(torch.rand(4, 2, V, requires_grad=True))
