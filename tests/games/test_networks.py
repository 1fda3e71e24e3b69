"""The stacked networks against the same ones in torch's own modules."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from compolab.stacked.streams import generator


def first_batch(stack):
    return next(iter(stack.batches.training(1)))


def dense(x, layer):
    return F.linear(x, layer.weight[0].T, layer.bias[0, 0])


def torch_cell(ours):
    n_in, size = ours.input_weight.shape[1], ours.hidden_weight.shape[1]
    cell = nn.LSTMCell(n_in, size)

    def reordered(weight):
        write, keep, show, candidate = weight[0].T.chunk(4)
        return torch.cat([write, keep, candidate, show])

    cell.load_state_dict(
        {
            "weight_ih": reordered(ours.input_weight),
            "weight_hh": reordered(ours.hidden_weight),
            "bias_ih": reordered(ours.bias)[:, 0],
            "bias_hh": torch.zeros(4 * size),
        }
    )
    return cell


def first_draws(*shape):
    return torch.from_numpy(generator(1, "setup/gumbel").random(shape, dtype="float32"))


def gumbel_softmax(logits, uniform, temperature, hard):
    soft = ((logits - (-uniform.log()).log()) / temperature).softmax(-1)
    return soft + (F.one_hot(soft.argmax(-1), soft.shape[-1]) - soft).detach() if hard else soft


@pytest.mark.slow
@pytest.mark.parametrize("hard", [0, 1])
def test_the_image_games_loss_and_step_follow_the_paper(lab, hard):
    flags = f"--noise 0.2 --temperature 0.7 --straight_through {hard} --optimizer sgd --lr 1"
    stack = lab.stack("images", flags)
    images, labels, *_ = batch = first_batch(stack)
    (vision, hidden), (output, _) = stack.game.sender.hidden_layer, stack.game.sender.logits_layer
    receiver, weights = stack.game.receiver, list(stack.game.parameters())

    x = (images[0].permute(0, 3, 1, 2) / 255 - 0.5) * 4
    for weight, bias in [(vision.w1, vision.b1), (vision.w2, vision.b2)]:
        x = F.max_pool2d(F.elu(F.conv2d(x, weight[0], bias[0])), 2)
    x = F.elu(dense(F.elu(dense(x.permute(0, 2, 3, 1).flatten(1), hidden[0])), hidden[1]))
    p = dense(x, output).view(64, 2, 5).softmax(-1)
    w = torch.full((5, 5), 0.2 / 4).fill_diagonal_(0.8)
    draws = first_draws(64, 2, 5)
    s = gumbel_softmax((p @ w).log(), draws, 0.7, hard).flatten(1)
    x = F.elu(dense(s, receiver.present) + dense(1 - s, receiver.absent))
    x = F.elu(dense(F.elu(dense(x, receiver.layers[0])), receiver.layers[1]))
    guesses = dense(x, receiver.output.dense).view(64, 2, 4)
    cross_entropy = sum(F.cross_entropy(guesses[:, i], labels[0, :, i]) for i in range(2))
    kl = (0.2 * (0.2 / p).log()).sum((1, 2)).mean()
    l2 = sum(weight.square().sum() for weight in weights)
    gradients = torch.autograd.grad(cross_entropy + 0.01 * kl + 0.0003 * l2, weights)
    expected = [
        weight.detach() - gradient for weight, gradient in zip(weights, gradients, strict=True)
    ]

    loss, _ = stack.game(*batch)
    torch.testing.assert_close(loss, cross_entropy + 0.01 * kl)
    loss.backward()
    stack.optimizer.step()
    torch.testing.assert_close(weights, expected, atol=2e-5, rtol=0)


def test_the_logged_loss_has_the_l2_term_and_the_pressure(lab):
    def logged(flags):
        stack = lab.stack("symbolic", flags)
        stack.game.eval()(*first_batch(stack))
        logs = stack.game.means.take()
        norm = sum(weight.square().sum() for weight in stack.game.parameters())
        return logs["loss"].mean().item(), logs["topo_pearson"].item(), norm.item()

    bare, rho, norm = logged("--l2 0")
    assert logged("--l2 0.5 --ct 2")[0] == pytest.approx(bare + 0.5 * norm + 2 * (1 - rho))


@pytest.mark.parametrize("listener", ["linear", "recurrent"])
def test_the_reconstruction_game_follows_algorithm_1(lab, listener):
    stack = lab.stack("linear", f"--receiver {listener} --ct 0.3 --kl 0.2 --preset paper")
    codes, labels, *_ = batch = first_batch(stack)
    sender, receiver = stack.game.sender, stack.game.receiver
    assert torch.equal(codes[0], F.one_hot(labels[0], 8).flatten(1).float())

    draws = first_draws(4, 64, 10)
    first = hidden = cell = nn.BatchNorm1d(64)(dense(codes[0], sender.hidden_layer[0]))
    lstm, ids, symbols = torch_cell(sender.lstm), torch.zeros(64, dtype=torch.long), []
    kl = 0
    for uniform in draws:
        hidden, cell = lstm(F.embedding(ids, sender.embedding[0]), (hidden, cell))
        logits = dense(hidden, sender.logits_layer)
        kl += F.kl_div(logits.log_softmax(-1), torch.full((64, 10), 0.1), reduction="batchmean")
        symbols.append(gumbel_softmax(logits, uniform, 1, hard=True))
        ids = symbols[-1].argmax(-1)
    heard = message = torch.cat(symbols, dim=1)
    if listener == "recurrent":
        state = None
        for symbol in symbols:
            state = torch_cell(receiver.lstm)(symbol, state)
        heard = state[0]
    guesses = dense(heard, receiver.output.dense).view(128, 8)
    a, b = torch.triu_indices(64, 64, 1)
    distances = torch.stack([1 - F.cosine_similarity(x[a], x[b]) for x in (first, message)])
    expected = F.cross_entropy(guesses, labels.flatten()) + 0.3 * (1 - distances.corrcoef()[0, 1])
    expected += 0.2 * kl

    loss, _ = stack.game(*batch)
    torch.testing.assert_close(loss, expected)
    shared = [sender.hidden_layer[0].weight, sender.embedding, sender.logits_layer.weight]
    torch.testing.assert_close(
        torch.autograd.grad(loss, shared), torch.autograd.grad(expected, shared)
    )


def test_a_value_that_an_attribute_lacks_gets_no_probability(lab):
    logits = lab.stack("recurrent").game.receiver(torch.rand(1, 3, 4, 10))
    assert (logits.softmax(-1) > 0).sum(-1)[0].tolist() == [[4, 5, 6]] * 3


def test_half_of_the_updates_are_straight_through_as_a_whole(lab):
    sender = lab.stack("symbolic").game.sender
    one_hot = [
        sender.estimator.sample(torch.zeros(1, 8, 2, 5)).symbols.amax(-1) > 1 - 1e-6
        for _ in range(400)
    ]
    assert all(update.all() or not update.any() for update in one_hot)
    assert sum(update.all() for update in one_hot) / 400 == pytest.approx(0.5, abs=0.08)


def test_evaluation_samples_from_the_softmax_or_takes_the_argmax(lab):
    p = torch.tensor([0.5, 0.3, 0.1, 0.07, 0.03])
    for how, expected in [("sample", p), ("argmax", torch.eye(5)[0])]:
        sender = lab.stack("symbolic", f"--eval_messages {how}").game.eval().sender
        shares = sender.estimator.sample(p.log().expand(1, 20_000, 5)).symbols.mean((0, 1))
        torch.testing.assert_close(shares, expected, atol=0.01, rtol=0)


def test_dropout_zeroes_its_share_in_training_only(lab):
    dropout = lab.stack("recurrent", "--dropout 0.25").game.sender.dropout
    kept = dropout(torch.ones(1, 500, 64))
    assert (kept == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert kept.mean() == pytest.approx(1, abs=0.02)
    assert dropout.eval()(torch.ones(1, 500, 64)).eq(1).all()


def test_sizes_follow_the_flags(lab):
    flags = "--features object_hue,shape,floor_hue --vocab_size 7 --filters 16 --receiver_layers 3"
    stack = lab.stack("images", flags)
    assert stack.game.sender(first_batch(stack)[0]).symbols.shape == (1, 64, 3, 7)
    assert stack.game.sender.hidden_layer[0].w2.shape == (1, 16, 16, 3, 3)
    assert [layer.elu for layer in stack.game.receiver.layers] == [True] * 3
