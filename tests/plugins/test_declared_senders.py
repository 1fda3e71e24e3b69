"""Senders that declare their parts, alone and in a stack. Nothing here needs EGG."""

from typing import NamedTuple

import pytest
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, pad

from channels import MatrixNoise, NoisySender
from compolab.engine import Interaction
from compolab.errors import InputError
from losses import TopographicPressure, topographic_loss

R, B, L, V = 3, 40, 4, 5


class Message(NamedTuple):
    symbols: Tensor
    logits: Tensor
    lengths: Tensor | None
    log_prob: Tensor | None


class Sender(nn.Module):
    """Samples with fixed Gumbel draws, so that a stack and a single run say the same."""

    eos = 0

    def __init__(self, method, stepwise):
        super().__init__()
        self.temperature, self.stepwise = (1.0 if method == "gumbel" else None), stepwise
        self.hidden_layer, self.logits_layer = nn.Linear(6, L * 3), nn.Linear(3, V)

    def preview(self, logits):
        if self.temperature:
            return logits.softmax(-1)
        return one_hot((logits + torch.linspace(1, -1, V)).argmax(-1), V).float()

    def forward(self, objects, aux_input=None):
        states = 4 * self.hidden_layer(objects).unflatten(-1, (L, 3))
        if self.stepwise:
            logits = torch.stack([self.logits_layer(step) for step in states.unbind(-2)], -2)
        else:
            logits = self.logits_layer(states)
        symbols = pad(self.preview(logits), (0, 0, 0, 1))
        symbols[..., -1, 0] = 1
        return Message(symbols, logits, None, None if self.temperature else logits.sum(-1))


class Game(nn.Module):
    def __init__(self, sender):
        super().__init__()
        self.sender = sender

    def forward(self, sender_input, labels, receiver_input=None, aux_input=None):
        self.message = self.sender(sender_input)
        return 0, Interaction(None, None, None, None, self.message.symbols, None, None, {})


@pytest.fixture(params=["gumbel", "reinforce"])
def method(request):
    return request.param


@pytest.mark.parametrize("stepwise", [False, True])
@pytest.mark.parametrize("eos", ["protect", "corrupt"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_stack_with_an_eos_gives_what_its_runs_give_alone(method, stepwise, when, eos):
    sender, objects = Sender(method, stepwise), torch.randn(R, B, 6)
    noises, cts, draws = [0.3, 0.6, 0.9], [0.1, 0.5, 1.0], torch.rand(R, B * (L + 1) * V)

    def play(run, noise, ct):
        def draw(shape):
            return draws[run][..., : shape.numel() // len(draws[run].view(-1, draws.shape[1]))]

        channel = MatrixNoise(V, noise, draws=lambda shape: draw(shape).reshape(shape))
        game = Game(NoisySender(sender, channel, when=when, eos=eos))
        loss, logs = TopographicPressure(game, ct)(objects[run], None)
        assert type(game.message) is Message
        torch.testing.assert_close(game.message.logits, sender(objects[run]).logits)
        gradient = torch.autograd.grad(loss, sender.logits_layer.weight)[0]
        return logs.message, logs.aux_input["sent_message"], loss, gradient

    received, sent, loss, gradient = play(slice(None), noises, cts)
    alone = [torch.stack(each) for each in zip(*map(play, range(R), noises, cts), strict=True)]
    torch.testing.assert_close([received, sent], alone[:2])
    torch.testing.assert_close([loss, gradient], [alone[2].sum(), alone[3].sum(0)])
    torch.testing.assert_close(sent, sender(objects).symbols)
    assert not torch.allclose(received, sent) and (received[..., -1, 0] == 1).all()
    assert gradient.any()


def test_reinforce_one_hots_are_pressed_through_their_probabilities_up_to_eos():
    sender, objects = Sender("reinforce", stepwise=True), torch.randn(B, 6)
    message = sender(objects)
    steps = message.logits.softmax(-1).detach()
    for row, ids in zip(steps, message.symbols.argmax(-1).tolist(), strict=True):
        row[ids.index(0) + 1 :] = torch.eye(V)[0]
    assert message.symbols[:, : L - 1, 0].any()
    loss, _ = TopographicPressure(Game(sender), 1)(objects, None)
    torch.testing.assert_close(loss, topographic_loss(sender.hidden_layer(objects), steps))


@pytest.mark.parametrize("stepwise", [False, True])
def test_the_defaults_follow_the_declarations(method, stepwise):
    noisy = NoisySender(Sender(method, stepwise), MatrixNoise(V, 0.1))
    assert noisy.when == ("before" if method == "gumbel" and not stepwise else "after")
    assert noisy.eos == "corrupt"


@pytest.mark.parametrize("name", ["hidden_to_output", "embedding_to_vocab", "agent"])
def test_a_layers_name_means_nothing_outside_eggs_classes(name):
    sender = nn.Sequential()
    sender.add_module(name, nn.Identity())
    sender.temperature = 1.0
    sent = torch.randint(V, (2000, L))
    assert (NoisySender(sender, MatrixNoise(V, 0.3))(sent) != sent).float().mean() > 0.28


def test_only_symbol_0_can_be_the_eos():
    (sender := Sender("gumbel", True)).eos = 2
    with pytest.raises(InputError, match="`eos` must be 0 or None"):
        NoisySender(sender, MatrixNoise(V, 0.1))
