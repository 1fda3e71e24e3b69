"""REINFORCE and variable length, against enumeration and against EGG's recurrent games."""

from itertools import product

import numpy as np
import pytest
import torch
from torch import nn

from compolab.stacked.streams import Streams
from games import Game, Message, Sender
from games.parts.estimators import Reinforce


class Table(nn.Module):
    """Two objects, each with its own logits for two symbols out of three."""

    def __init__(self):
        super().__init__()
        self.logits = nn.Parameter(torch.randn(2, 2, 3, dtype=torch.float64))

    def forward(self, objects):
        return self.logits[objects]


class FirstTwoSymbols(nn.Module):
    def forward(self, symbols, receiver_input, aux_input):
        return symbols[..., :2, :].argmax(-1)


@pytest.mark.parametrize("variable_length", [False, True])
def test_reinforce_has_the_exact_gradient_as_its_mean(variable_length):
    torch.manual_seed(0)
    table, costs, objects = Table(), torch.rand(2, 3, 3, dtype=torch.float64), torch.tensor([0, 1])
    estimator = Reinforce(Streams([0], torch.device("cpu")), variable_length)

    def loss(sender_input, message, receiver_input, heard, labels, aux_input):
        return costs[labels, heard[:, 0], heard[:, 1]], {}

    game = Game(Sender(nn.Identity(), table, estimator), FirstTwoSymbols(), loss)
    game.length_cost = 0.3 * variable_length
    p, messages = table.logits.softmax(-1), list(product(range(3), repeat=2))

    def chance(thing, message):
        return p[thing, 0, message[0]] * p[thing, 1, message[1]]

    def cost(thing, message):
        if not variable_length:
            return costs[thing, *message]
        length = [*message, 0].index(0) + 1
        return costs[thing, message[0], message[1] * (length > 1)] + 0.3 * length

    expected = sum(chance(x, m) * cost(x, m) for x in range(2) for m in messages) / 2
    # Every pair of messages that a batch of two can hold, weighed by its probability.
    estimated = 0
    for pair in product(messages, repeat=2):
        estimator.noise = lambda shape, pair=pair: 1e3 * torch.eye(3)[torch.tensor(pair)]
        weight = (chance(0, pair[0]) * chance(1, pair[1])).detach()
        estimated = estimated + weight * game(objects, objects)[0]
    torch.testing.assert_close(estimated, expected)
    gradients = [torch.autograd.grad(each, table.logits)[0] for each in (estimated, expected)]
    assert gradients[1].abs().max() > 0.01
    torch.testing.assert_close(*gradients)


def test_a_runs_baseline_ignores_the_other_runs_and_any_constant():
    def gradient(losses):
        torch.manual_seed(0)
        logits = torch.randn(2, 8, 2, 3, requires_grad=True)
        estimator = Reinforce(Streams([0, 1], torch.device("cpu")))
        estimator.surrogate(losses, estimator.sample(logits)).sum().backward()
        return logits.grad

    losses = torch.arange(16.0).view(2, 8)
    torch.testing.assert_close(gradient(losses), gradient(losses + torch.tensor([[5], [-40]])))


def copy_cell(ours, cell, suffix=""):
    for name, weight in [("weight_ih", ours.input_weight), ("weight_hh", ours.hidden_weight)]:
        write, keep, show, candidate = weight[0].T.chunk(4)
        getattr(cell, name + suffix).data = torch.cat([write, keep, candidate, show]).detach()
    write, keep, show, candidate = ours.bias[0, 0].chunk(4)
    getattr(cell, f"bias_ih{suffix}").data = torch.cat([write, keep, candidate, show]).detach()
    getattr(cell, f"bias_hh{suffix}").data.zero_()


class OneRun(nn.Module):
    """A stacked layer as one of EGG's agents."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, *_others):
        return self.layer(x[None])[0]


def our_game(lab, flags):
    stack = lab.stack("linear", f"--receiver recurrent --variable_length --vocab_size 4 {flags}")
    return stack.game.unpressed, next(iter(stack.batches.training(1)))


def test_reinforce_gives_the_gradients_of_eggs_recurrent_game(egg, lab, monkeypatch):
    from egg.core.baselines import BuiltInBaseline

    ours, batch = our_game(lab, "--estimator reinforce --entropy_bonus 0.3 --length_cost 0.2")
    speaker, listener = ours.sender.wrapped, ours.receiver
    speaker.starts_cell = False  # As in EGG.
    sender = egg.RnnSenderReinforce(OneRun(speaker.hidden_layer), 4, 32, 64, 4, cell="lstm")
    copy_cell(speaker.lstm, sender.cells[0])
    sender.embedding.weight.data = speaker.embedding[0].detach()
    sender.sos_embedding.data = speaker.embedding[0, 0].detach()
    sender.hidden_to_output = OneRun(speaker.logits_layer)
    receiver = egg.RnnReceiverDeterministic(OneRun(listener.output), 4, 4, 64, cell="lstm")
    receiver.encoder.embedding.weight.data = torch.eye(4)
    copy_cell(listener.lstm, receiver.encoder.cell, "_l0")
    theirs = egg.SenderReceiverRnnReinforce(
        sender, receiver, ours.loss, 0.3, length_cost=0.2, baseline_type=BuiltInBaseline
    )

    loss, logs = ours(*batch)
    symbols = iter(logs.message[0].argmax(-1).T)
    monkeypatch.setattr(torch.distributions.Categorical, "sample", lambda self: next(symbols))
    their_loss, their_logs = theirs(batch.sender_input[0], batch.labels[0])
    assert set(their_logs.message_length.tolist()) == {1, 2, 3, 4, 5}
    for name in ("length", "acc_attr"):
        torch.testing.assert_close(logs.aux[name][:, 0], their_logs.aux[name])
    shared = [
        speaker.hidden_layer[0].weight,
        speaker.logits_layer.weight,
        *listener.output.parameters(),
    ]
    torch.testing.assert_close(
        torch.autograd.grad(loss, shared), torch.autograd.grad(their_loss, shared)
    )


@pytest.mark.parametrize("straight_through", [0, 1])
def test_gumbel_gives_the_loss_of_eggs_recurrent_game(egg, lab, straight_through):
    ours, batch = our_game(lab, f"--length_cost 0.2 --straight_through {straight_through}")
    message = ours.sender(batch.sender_input)
    symbols = message.symbols.detach().requires_grad_()
    ours.sender.forward = lambda *_: Message(symbols, message.logits, message.lengths)
    receiver = egg.RnnReceiverGS(OneRun(ours.receiver.output.dense), 4, 4, 64, cell="lstm")
    receiver.embedding = nn.Identity()
    copy_cell(ours.receiver.lstm, receiver.cell)
    theirs = egg.SenderReceiverRnnGS(lambda *_: symbols[0], receiver, ours.loss, length_cost=0.2)

    losses = ours(*batch)[0], theirs(batch.sender_input[0], batch.labels[0])[0]
    torch.testing.assert_close(*losses)
    # The closing EOS is no choice of the sender's.
    gradients = [torch.autograd.grad(x, symbols)[0][:, :, :-1] for x in losses]
    # A symbol's entries sum to 1, so only the differences between their gradients reach a sender.
    torch.testing.assert_close(*(each - each.mean(-1, keepdim=True) for each in gradients))


@pytest.mark.parametrize(
    "setting", ["symbolic", "linear", "recurrent", "referential", "referential_lstm"]
)
def test_no_receiver_hears_what_follows_the_eos(lab, setting):
    stack = lab.stack(setting, "--variable_length --max_len 3 --vocab_size 4")
    game, batch = stack.game.unpressed.eval(), next(iter(stack.batches.training(1)))

    def answer(ids):
        symbols = torch.eye(4)[ids].expand(1, 64, -1, -1)
        return game.answer(Message(symbols, symbols, torch.ones(1, 64)), batch.receiver_input)

    assert torch.equal(answer([2, 0, 1, 0]), answer([2, 0, 3, 0]))
    assert not torch.equal(answer([2, 0, 1, 0]), answer([2, 1, 0, 0]))


@pytest.mark.slow
@pytest.mark.parametrize("estimator", ["gumbel", "reinforce"])
@pytest.mark.parametrize("setting", ["symbolic", "linear"])
def test_a_length_cost_shortens_messages(lab, setting, estimator):
    flags = f"--estimator {estimator} --variable_length --n_epochs 1 --updates_per_epoch 60"
    free, costly = (
        lab.train(setting, f"{flags} --lr 0.01 --length_cost {cost}").lines()[-1] for cost in (0, 2)
    )
    assert costly["length"] < free["length"] - 0.5


def test_a_power_law_draws_the_kth_meaning_in_proportion_to_its_rank(lab):
    batches = lab.stack("symbolic", "--power_law 1.5 --batch_size 1000").batches
    rows = torch.cat([batch.aux_input["rows"][0] for batch in batches.training(40)])
    odds = np.arange(1, 17) ** -1.5
    np.testing.assert_allclose(rows.bincount() / len(rows), odds / odds.sum(), atol=0.006)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "count", "warns"),
    [("--vocab_size 4", 16, False), ("--vocab_size 4 --variable_length", 1 + 3 + 9, True)],
)
def test_the_first_line_counts_the_possible_messages(lab, capsys, flags, count, warns):
    lab.train("symbolic", f"{flags} --n_epochs 1")
    err = capsys.readouterr().err
    assert f"| {count} messages for 16 meanings" in err.splitlines()[0]
    assert ("can't tell 16 meanings apart" in err) == warns
