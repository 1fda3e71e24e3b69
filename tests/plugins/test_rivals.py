"""Receiver resets and iterated learning on EGG's own games."""

import copy
from itertools import product

import pytest
import torch
from torch import nn

from callbacks import IteratedLearning, ReceiverReset
from channels import MatrixNoise, NoisySender
from compolab.errors import InputError
from losses import TopographicPressure, imitation_loss

OBJECTS = torch.eye(6)
BATCH = OBJECTS.repeat(3, 1), torch.arange(6).repeat(3)


class Agent(nn.Linear):
    def forward(self, x, *_others):
        return super().forward(x)


def loss(_input, _message, _receiver_input, output, labels, _aux_input):
    return nn.functional.cross_entropy(output, labels, reduction="none"), {}


def egg_game(egg, mode):
    if mode == "symbol":
        sender = egg.GumbelSoftmaxWrapper(Agent(6, 3))
        receiver = egg.SymbolReceiverWrapper(Agent(16, 6), 3, 16)
        return egg.SymbolGameGS(sender, receiver, loss)
    if mode == "gs":
        sender = egg.RnnSenderGS(Agent(6, 16), 3, 8, 16, 2, temperature=1.0, cell="lstm")
        return egg.SenderReceiverRnnGS(sender, egg.RnnReceiverGS(Agent(16, 6), 3, 8, 16), loss)
    sender = egg.RnnSenderReinforce(Agent(6, 16), 3, 8, 16, 2, cell="gru")
    receiver = egg.RnnReceiverDeterministic(Agent(16, 6), 3, 8, 16)
    return egg.SenderReceiverRnnReinforce(sender, receiver, loss)


def weights_by_update(egg, game, optimizer, callback, updates):
    """Each agent's weights, joined, after each update."""

    class Watch(egg.Callback):
        def on_batch_end(self, *_args, **_kwargs):
            for name, history in histories.items():
                history.append(nn.utils.parameters_to_vector(getattr(game, name).parameters()))

    histories = {"sender": [], "receiver": []}
    egg.Trainer(game, optimizer, [BATCH] * updates, callbacks=[callback, Watch()]).train(1)
    return {name: torch.stack(history).detach() for name, history in histories.items()}


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.Adagrad, torch.optim.NAdam])
@pytest.mark.slow
def test_after_a_reset_training_goes_on_as_with_a_new_receiver_and_optimiser(egg, kind):
    game, fresh = egg_game(egg, "gs"), egg_game(egg, "gs")
    by_hand = copy.deepcopy(game)
    torch.manual_seed(1)
    reset = ReceiverReset(4, new_game=lambda: fresh)
    egg.Trainer(game, kind(game.parameters(), 0.05), [BATCH] * 7, callbacks=[reset]).train(1)

    torch.manual_seed(1)
    for updates in (4, 3):
        egg.Trainer(by_hand, kind(by_hand.parameters(), 0.05), [BATCH] * updates).train(1)
        by_hand.receiver = fresh.receiver
    torch.testing.assert_close(game.state_dict(), by_hand.state_dict())


@pytest.mark.parametrize("start_epoch", [0, 1])
@pytest.mark.parametrize(
    ("update_freq", "expected"), [(1, [4, 8, 12, 16, 20]), (2, [9, 18]), (3, [14])]
)
def test_resets_count_updates_and_not_batches(egg, update_freq, expected, start_epoch):
    """An epoch has 7 batches, of which EGG drops those that fill no whole update."""
    game, played, resets = egg_game(egg, "symbol"), [None] * 7 * start_epoch, []
    game.register_forward_hook(lambda *_: played.append(None))
    reset = ReceiverReset(4, new_game=lambda: resets.append(len(played)) or game)
    trainer = egg.Trainer(game, torch.optim.Adam(game.parameters()), [BATCH] * 7, callbacks=[reset])
    trainer.update_freq, trainer.start_epoch = update_freq, start_epoch
    trainer.train(3)
    assert resets == [batch for batch in expected if batch >= 7 * start_epoch]


def test_the_senders_optimiser_state_can_be_kept(egg):
    game = egg_game(egg, "rf")
    adam = torch.optim.Adam(game.parameters())
    weights_by_update(egg, game, adam, ReceiverReset(4, restart_sender=False), 6)
    for agent, steps in [(game.sender, 6), (game.receiver, 2)]:
        assert {adam.state[weight]["step"].item() for weight in agent.parameters()} == {steps}


@pytest.mark.parametrize("mode", ["symbol", "gs", "rf"])
@pytest.mark.slow
def test_a_generation_has_new_agents_and_a_receiver_that_first_learns_alone(egg, mode):
    game = egg_game(egg, mode)
    game.sender = NoisySender(game.sender, MatrixNoise(3, 0.1))
    game = TopographicPressure(game, 0.1, reference="meaning")
    iterated = IteratedLearning(4, pairs=30, imitation_updates=2, receiver_updates=2)
    history = weights_by_update(egg, game, torch.optim.Adam(game.parameters(), 1e-3), iterated, 9)
    moves = {name: steps.diff(dim=0).abs().amax(1).tolist() for name, steps in history.items()}
    kinds = {name: "".join("_.X"[(x > 0) + (x > 0.1)] for x in xs) for name, xs in moves.items()}
    assert kinds == {"sender": "...X_..X", "receiver": "...X...X"}
    assert all(weight.requires_grad for weight in game.parameters())


@pytest.mark.parametrize("mode", ["symbol", "gs", "rf"])
@pytest.mark.slow
def test_a_new_sender_inherits_the_language(egg, mode):
    def language():
        ids = game.sender.eval()(OBJECTS)
        ids = (ids[0] if mode == "rf" else ids.argmax(-1)).view(6, -1)
        return ids if mode == "symbol" else ids * (ids != 0).cumprod(1)

    game = egg_game(egg, mode)
    wanted = torch.tensor([[1, 2], [2, 1], [0, 0], [1, 0], [2, 2], [1, 1]])
    adam = torch.optim.Adam(game.parameters(), 0.05)
    for _ in range(80):
        imitation_loss(game.sender, OBJECTS, wanted).mean().backward()
        adam.step()
        adam.zero_grad()
    before = language()
    assert torch.equal(before[:, :2], wanted[:, : before.shape[1]])
    weights_by_update(egg, game, adam, IteratedLearning(2, receiver_updates=1), 3)
    assert torch.equal(language(), before)


def test_the_imitation_loss_is_minus_the_log_probability_that_egg_reports(egg):
    sender = egg_game(egg, "rf").sender
    messages, log_probs, _ = sender(BATCH[0])
    counted = torch.arange(3) < egg.find_lengths(messages)[:, None]
    nats = imitation_loss(sender, BATCH[0], messages)
    torch.testing.assert_close(nats, -(log_probs * counted).sum(1))
    every_message = torch.tensor([[0, 0], *product((1, 2), range(3))])
    total = (-imitation_loss(sender, OBJECTS[[0] * 7], every_message)).exp().sum()
    assert total.item() == pytest.approx(1)


@pytest.mark.parametrize("noisy", [False, True])
def test_raised_ids_are_imitated_whole(egg, noisy):
    from egg.zoo.compo_vs_generalization.archs import PlusOneWrapper

    sender = PlusOneWrapper(egg_game(egg, "rf").sender)
    messages, log_probs, _ = sender(BATCH[0])
    assert (messages[:, 0] == 1).any()  # The inner sender's 0, which ends nothing here.
    if noisy:
        sender = NoisySender(sender, MatrixNoise(3, 0.5))
    torch.testing.assert_close(imitation_loss(sender, BATCH[0], messages), -log_probs.sum(1))
    with pytest.raises(InputError, match="symbols 1 to 3"):
        imitation_loss(sender, BATCH[0], messages - 1)


def test_single_symbols_are_imitated_as_the_sender_gives_them(egg):
    sender = egg_game(egg, "symbol").sender
    symbols = sender(OBJECTS)
    expected = nn.functional.cross_entropy(
        sender.agent(OBJECTS), symbols.argmax(1), reduction="none"
    )
    for messages in (symbols, symbols.argmax(1), symbols.argmax(1, keepdim=True)):
        torch.testing.assert_close(imitation_loss(sender, OBJECTS, messages), expected)


@pytest.mark.parametrize(("shape", "cause"), [((6, 1), "pad the messages"), ((4, 2), "shape")])
def test_messages_that_the_sender_cannot_say_are_refused(egg, shape, cause):
    with pytest.raises(InputError, match=cause):
        imitation_loss(egg_game(egg, "rf").sender, OBJECTS, torch.ones(shape, dtype=torch.long))


def test_frozen_and_shared_weights_outlive_a_reset(egg):
    game = egg_game(egg, "gs")
    game.receiver.embedding.requires_grad_(False)
    game.receiver.eyes = game.sender.eyes = nn.Linear(2, 2)
    before = copy.deepcopy(game.receiver.state_dict())
    weights_by_update(egg, game, torch.optim.SGD(game.parameters(), 0), ReceiverReset(1), 2)
    after = game.receiver.state_dict()
    kept = {name.split(".")[0] for name in before if torch.equal(before[name], after[name])}
    assert kept == {"embedding", "eyes"}


def test_a_weight_that_nothing_resets_is_refused_before_training(egg):
    game = egg_game(egg, "gs")
    game.receiver.scale = nn.Parameter(torch.ones(1))
    before = copy.deepcopy(game.state_dict())
    with pytest.raises(InputError, match="receiver's scale: pass new_game="):
        weights_by_update(egg, game, torch.optim.Adam(game.parameters()), ReceiverReset(9), 1)
    torch.testing.assert_close(game.state_dict(), before)
