"""`--estimator exact`, against enumeration and against the mean of REINFORCE's gradients."""

from itertools import product

import pytest
import torch
from torch import nn

from channels import ErasureNoise, MatrixNoise, NoisySender, PermutationNoise
from compolab.stacked.streams import Streams
from games import Game, Sender
from games.parts.estimators import Exact, Gumbel, Reinforce
from games.parts.exact import expected_loss
from games.parts.tasks import NameAttributes

LABELS = torch.tensor([[0, 1], [1, 2], [1, 0]])
CHANNELS = {
    "none": lambda: MatrixNoise(3, 0.0),
    "matrix": lambda: MatrixNoise(3, 0.3),
    "skewed": lambda: MatrixNoise.from_matrix([[0.5, 0.5, 0], [0, 0.9, 0.1], [0.3, 0, 0.7]]),
    "permutation": lambda: PermutationNoise(3, 0.4),
    "erasure": lambda: ErasureNoise(3, 0.3),
}


class Listener(nn.Module):
    def __init__(self, length):
        super().__init__()
        self.layer = nn.Linear(3 * length, 6)

    def forward(self, symbols, hint, aux_input):
        return 4 * self.layer(symbols.flatten(1)) + (0 if hint is None else hint)


def small_game(kind, channel="none", variable_length=False, loss=None, eos="auto"):
    """Three objects, each with its own logits for two symbols out of three."""
    torch.manual_seed(0)
    estimator = kind(Streams([0], torch.device("cpu")), variable_length)
    sender = Sender(nn.Embedding(3, 6), nn.Unflatten(-1, (2, 3)), estimator)
    sender = NoisySender(sender, CHANNELS[channel](), eos=eos)
    return Game(sender, Listener(2 + variable_length), loss or NameAttributes().loss)


def gradient(loss, game):
    return torch.cat([each.flatten() for each in torch.autograd.grad(loss, [*game.parameters()])])


def test_the_expectation_is_the_sum_over_messages_sent_and_received():
    torch.manual_seed(0)
    logits, losses = torch.randn(2, 4, 3, 2), torch.rand(2, 4, 8)
    matrix, p = torch.rand(2, 2, 2).softmax(-1), logits.softmax(-1)
    expected = torch.zeros(2, 4)
    messages = list(product(range(2), repeat=3))
    for sent, received in product(messages, repeat=2):
        steps = [p[..., i, sent[i]] * matrix[:, None, sent[i], received[i]] for i in range(3)]
        expected += torch.stack(steps).prod(0) * losses[..., messages.index(received)]
    torch.testing.assert_close(expected_loss(logits, matrix, losses), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("channel", "variable_length", "eos", "has_hint"),
    [
        *[(name, False, "auto", False) for name in CHANNELS],
        ("matrix", False, "auto", True),
        ("none", True, "auto", False),
        ("matrix", True, "corrupt", False),
        ("matrix", True, "protect", True),
    ],
)
def test_the_gradient_is_the_mean_of_many_of_reinforces(channel, variable_length, eos, has_hint):
    def mean_gradient(kind, repeats):
        game = small_game(kind, channel, variable_length, eos=eos)
        game.length_cost = 0.5 * variable_length
        objects = torch.arange(3).repeat(repeats)
        loss, _ = game(objects, LABELS[objects], torch.eye(6)[objects] * 3 if has_hint else None)
        return loss, gradient(loss, game)

    exact, sampled = mean_gradient(Exact, 1), mean_gradient(Reinforce, 30_000)
    assert exact[1][:18].abs().max() > 0.03
    torch.testing.assert_close(exact[0], sampled[0], atol=0.02, rtol=0)
    torch.testing.assert_close(exact[1][:18], sampled[1][:18], atol=0.005, rtol=0)
    torch.testing.assert_close(exact[1], sampled[1], atol=0.015, rtol=0)


@pytest.mark.parametrize("summed", [False, True])
def test_the_fast_table_equals_the_tasks_own_loss(summed):
    task, gradients = NameAttributes(summed), []
    for loss in (task.loss, lambda *batch: task.loss(*batch)):
        game = small_game(Exact, "matrix", loss=loss)
        gradients.append(gradient(game(torch.arange(3), LABELS)[0], game))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(("kind", "symbols"), [(Gumbel, 1), (Exact, 1), (Reinforce, 2)])
def test_the_entropy_bonus_adds_the_gradient_of_the_senders_own_entropy(kind, symbols):
    gradients = []
    for bonus in (0.0, 0.7):
        game = small_game(kind, "matrix")
        game.sender.estimator.entropy_bonus = bonus
        gradients.append(gradient(game(torch.arange(3), LABELS)[0], game)[:18])
    logits = game.sender.hidden_layer.weight
    entropy = torch.distributions.Categorical(logits=logits.view(3, 2, 3)).entropy().sum() / 3
    (expected,) = torch.autograd.grad(-0.7 * entropy / symbols, logits)
    torch.testing.assert_close(gradients[1] - gradients[0], expected.flatten())


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["symbolic", "referential"])
def test_a_run_in_a_stack_gets_the_numbers_that_it_gets_alone(lab, setting):
    flags = "--estimator exact --entropy_bonus 0.3 --max_len 2 --vocab_size 4 --batch_size 8"
    runs = [f"{flags} --noise 0.2 --ct 0.1", f"{flags} --random_seed 2"]
    for stacked, alone in zip(lab.train_many(setting, runs, "s"), runs, strict=True):
        loss = lab.train(setting, alone).lines()[-1]["loss"]
        assert stacked.lines()[-1]["loss"] == pytest.approx(loss, rel=1e-3)


@pytest.mark.parametrize(
    ("setting", "flags", "cause"),
    [
        ("symbolic", "--vocab_size 101", "up to 10,000 messages"),
        ("symbolic", "--vocab_size 1000 --max_len 100", "up to 10,000 messages"),
        ("linear", "", "recurrent"),
    ],
)
def test_what_has_no_exact_expectation_is_refused(lab, refused, setting, flags, cause):
    assert cause in refused(lab.train, setting, f"--estimator exact {flags}")


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["quick", "compositional", "zero_shot"])
def test_acc_noisy_is_measured_at_the_noise_flag_whatever_the_schedule(lab, preset):
    flags = f"--preset {preset} --noise 0.5 --noise_warmup 1000 --lr 0.01 --updates_per_epoch 40"
    line = lab.train("symbolic", flags).lines()[-1]
    assert line["noise"] == 0.5
    assert line["acc_noisy"] < 0.7 * line["acc"]
