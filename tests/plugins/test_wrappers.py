"""A wrapped game behaves as the plain one does in all that the plugins aren't there to change."""

import copy
import pickle

import pytest
import torch
from torch import nn

from callbacks import CompositionalityLogger
from channels import Chain, ErasureNoise, MatrixNoise, NoisySender, PermutationNoise
from compolab.engine.wrapper import Wrapper
from losses import TopographicPressure


@pytest.fixture
def wrapped(egg_games):
    def build(kind, noise=0.2, ct=0.5, make=MatrixNoise, **options):
        game = egg_games.game(kind, **options)
        game.sender = NoisySender(game.sender, make(egg_games.vocab_size, noise))
        return TopographicPressure(game, ct, egg_games.reference(game, kind))

    return build


def assert_same_weights(first, second):
    assert list(first.state_dict()) == list(second.state_dict())
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("make", [MatrixNoise, PermutationNoise])
@pytest.mark.slow
def test_without_noise_or_pressure_training_is_identical(egg_games, wrapped, every_kind, make):
    egg_games.trainer(plain := egg_games.game(every_kind)).train(2)
    game = wrapped(every_kind, noise=0, ct=0, make=make)
    egg_games.trainer(game, [CompositionalityLogger()]).train(2)
    assert_same_weights(game, plain)
    assert not torch.equal(
        *(each.sender.agent.layer[0].bias for each in (game, egg_games.game(every_kind)))
    )


@pytest.mark.parametrize("kind", ["symbol_gs", "gru_gs"])
@pytest.mark.slow
def test_annealing_reaches_the_sender(egg, egg_games, wrapped, kind):
    game = wrapped(kind)
    egg_games.trainer(game, [egg.TemperatureUpdater(game.sender, decay=0.5)]).train(2)
    assert game.sender.wrapped.temperature == game.sender.temperature == 0.25


@pytest.mark.parametrize("kind", ["symbol_gs", "gru_gs"])
def test_a_trainable_temperature_trains(egg_games, wrapped, kind):
    egg_games.trainer(game := wrapped(kind, trainable_temperature=True)).train(1)
    assert game.sender.wrapped.temperature != 1


def pickled(game):
    return pickle.loads(pickle.dumps(game))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickled])
@pytest.mark.slow
def test_a_copy_taken_in_mid_training_goes_on_alike_and_apart(egg_games, wrapped, kind, duplicate):
    game = wrapped(kind)
    game(*egg_games.batch())  # Its graph is never freed by a backward pass.
    twin = duplicate(game)
    for each in (game, twin):
        torch.manual_seed(1)
        egg_games.trainer(each).train(1)
    assert_same_weights(game, twin)
    twin.sender.channel.noise = twin.ct = 0.9
    assert (game.sender.channel.noise, game.ct) == (0.2, 0.5)


def test_to_moves_every_tensor(wrapped, kind):
    game = wrapped(kind).to("meta")
    modules = list(game.modules())
    loose = [
        value for module in modules for value in vars(module).values() if torch.is_tensor(value)
    ]
    assert game.sender.channel in modules
    assert all(tensor.is_meta for tensor in [*game.parameters(), *game.buffers(), *loose])


@pytest.mark.parametrize(("device", "dtype"), [("cpu", torch.float64), ("cuda", torch.float32)])
def test_a_moved_game_trains(egg_games, wrapped, kind, device, dtype):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    game, (inputs, labels) = wrapped(kind).to(device, dtype), egg_games.batch()
    game(inputs.to(device, dtype), labels.to(device))[0].backward()
    gradient = game.sender.agent.layer[0].weight.grad
    assert (gradient.device.type, gradient.dtype) == (device, dtype)
    assert gradient.isfinite().all() and gradient.any()


@pytest.mark.parametrize("saved_with_plugins", [False, True])
@pytest.mark.slow
def test_eggs_checkpoints_load_both_ways(
    egg, egg_games, wrapped, kind, tmp_path, saved_with_plugins
):
    from egg.core.callbacks import Checkpoint

    games = [egg_games.game(kind, seed=1), wrapped(kind)]
    source, target = reversed(games) if saved_with_plugins else games
    (first := egg_games.trainer(source, [egg.CheckpointSaver(tmp_path)])).train(2)
    with torch.serialization.safe_globals([Checkpoint]):
        (second := egg_games.trainer(target)).load_from_checkpoint(tmp_path / "final.tar")
    assert_same_weights(source, target)
    torch.testing.assert_close(*(each.optimizer.state_dict()["state"] for each in (first, second)))


def test_keys_stay_even_where_they_are_named_like_the_wrappers_parts():
    def sender():
        inner = Wrapper(nn.Linear(2, 2))
        return nn.ModuleDict({"channel": nn.Linear(2, 2), "wrapped": inner, "tap": nn.Linear(2, 2)})

    plain, channel = sender(), Chain(MatrixNoise.from_matrix([[1, 0], [1, 0]]), ErasureNoise(2, 1))
    noisy = NoisySender(NoisySender(sender(), channel), PermutationNoise(2, 0.1))
    noisy.load_state_dict(plain.state_dict())
    assert_same_weights(noisy, plain)
    with pytest.raises(RuntimeError, match=r"(?s)Missing.*tap\.bias"):
        noisy.load_state_dict(
            {key: value for key, value in plain.state_dict().items() if key != "tap.bias"}
        )


def test_a_channels_own_weights_are_saved_and_loaded():
    senders = [NoisySender(nn.Linear(2, 2), MatrixNoise(2, 0.1)) for _ in range(2)]
    for sender in senders:
        sender.channel.gain = nn.Parameter(torch.rand(2))
    senders[1].load_state_dict(senders[0].state_dict())
    assert set(senders[1].state_dict()) == {"weight", "bias", "channel.gain"}
    assert_same_weights(*senders)


def test_a_wrapper_starts_in_the_mode_of_what_it_wraps():
    sender, message = NoisySender(nn.Identity().eval(), MatrixNoise(3, 1.0)), torch.arange(3)
    assert torch.equal(sender(message), message)
    assert (sender.train()(message) != message).all()


def test_agents_may_be_replaced_through_the_pressure(egg_games, ids):
    game = TopographicPressure(inner := egg_games.game("gru_gs"), 0.5)
    game.receiver = receiver = egg_games.game("gru_gs", seed=1).receiver
    game.sender = NoisySender(game.sender, ErasureNoise(egg_games.vocab_size, 1.0), eos="corrupt")
    assert inner.receiver is receiver
    assert (ids(game(*egg_games.batch())[1].message) == torch.tensor([7, 7, 0])).all()


def test_replacing_a_wrappers_method_leaves_the_wrapped_modules_alone():
    inner = torch.nn.Identity()
    sender = NoisySender(inner, MatrixNoise(3, 1.0))
    forward = sender.forward
    sender.forward = lambda ids: forward(ids) + 10
    assert inner(torch.tensor([1])) == 1
    assert sender(torch.tensor([1])).item() in (10, 12)
