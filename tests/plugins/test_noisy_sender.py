"""The options of `NoisySender`, and what the pressure sees of a message, on EGG's senders."""

import pytest
import torch
from torch import nn
from torch.nn.functional import one_hot

from channels import Chain, DeletionNoise, ErasureNoise, MatrixNoise, NoisySender, PermutationNoise
from compolab.errors import InputError
from losses import TopographicPressure, topographic_loss

V = 8
recurrent = pytest.mark.parametrize("kind", ["lstm_gs", "gru_reinforce"])


@pytest.fixture
def play(egg_games):
    """The messages sent and received in one large batch, as the game logs them."""

    def run(kind, channel, training=True, heard=V, **options):
        hard = {"straight_through": options.pop("hard", True)} if kind.endswith("gs") else {}
        game = egg_games.game(kind, heard=heard, **hard)
        game.sender = NoisySender(game.sender, channel, **options)
        game = TopographicPressure(game, 0, "meaning").train(training)
        logs = game(*egg_games.batch(100))[1]
        return logs.aux_input["sent_message"], logs.message

    return run


def test_the_defaults_suit_the_sender(egg_games, kind):
    sender = egg_games.game(kind).sender
    matrix, permutation = (
        NoisySender(sender, make(V, 0.1)) for make in (MatrixNoise, PermutationNoise)
    )
    assert matrix.when == ("before" if kind == "symbol_gs" else "after")
    assert permutation.when == NoisySender(permutation, MatrixNoise(V, 0.1)).when == "after"
    assert matrix.eos == ("none" if kind.startswith("symbol") else "corrupt")


@pytest.mark.parametrize("when", ["before", "after"])
def test_what_is_logged_as_sent_is_what_a_quiet_channel_delivers(play, kind, when):
    sent, received = play(kind, MatrixNoise(V, 0.5), when=when)
    _, clean = play(kind, MatrixNoise(V, 0))
    assert sent.shape == received.shape and not torch.equal(sent, received)
    if when == "before" and not kind.startswith("symbol"):  # Later steps follow the noisy first.
        sent, clean = sent[:, 0], clean[:, 0]
    torch.testing.assert_close(sent, clean)


@pytest.mark.parametrize("when", ["before", "after"])
def test_both_forms_deliver_the_matrix(play, ids, kind, when):
    to_3_or_5 = [[0, 0, 0, 0.25, 0, 0.75, 0, 0]] * V
    sent, received = map(
        ids, play(kind, MatrixNoise.from_matrix(to_3_or_5), when=when, eos="corrupt")
    )
    if not kind.startswith("symbol"):
        assert not received[:, -1].any() and not sent[:, -1].any()
        received = received[:, :-1]
    assert received.unique().tolist() == [3, 5]
    assert (received == 5).float().mean() == pytest.approx(0.75, abs=0.05)


@recurrent
def test_a_protected_eos_is_neither_made_nor_destroyed(play, ids, kind):
    sent, received = map(ids, play(kind, MatrixNoise(V, 0.7), eos="protect"))
    assert torch.equal(sent == 0, received == 0) and (sent[:, 0] == 0).any()
    rate = (sent != received)[sent != 0].float().mean()
    assert rate == pytest.approx(0.7 * (V - 2) / (V - 1), abs=0.04)


@pytest.mark.parametrize("make", [MatrixNoise, PermutationNoise, ErasureNoise])
def test_relaxed_symbols_keep_their_share_of_a_protected_eos(play, make):
    sent, received = play("lstm_gs", make(V, 0.7), hard=False, eos="protect")
    assert torch.equal(sent[..., 0], received[..., 0]) and not torch.allclose(sent, received)
    torch.testing.assert_close(received.sum(-1), sent.sum(-1))


@recurrent
def test_eos_is_protected_before_sampling_too(play, ids, kind):
    to_eos = MatrixNoise.from_matrix(torch.eye(V)[[0] * V])
    sent, received = map(ids, play(kind, to_eos, when="before", eos="protect"))
    assert torch.equal(sent, received) and received.any()


@recurrent
@pytest.mark.parametrize("eos", ["auto", "corrupt", "none"])
def test_eos_may_be_left_to_the_noise(play, ids, kind, eos):
    sent, received = map(ids, play(kind, MatrixNoise(V, 0.7), eos=eos))
    assert received[:, 0][sent[:, 0] == 0].any() and not received[:, 0][sent[:, 0] != 0].all()
    assert received[:, -1].any() == (eos == "none")


@pytest.mark.parametrize("in_eval", [False, True])
def test_evaluation_is_noisy_only_on_request(play, ids, kind, in_eval):
    sent, received = map(ids, play(kind, MatrixNoise(V, 0.4), False, in_eval=in_eval, eos="none"))
    assert (sent != received).float().mean() == pytest.approx(0.4 * in_eval, abs=0.05 * in_eval)


@pytest.mark.parametrize("training", [True, False])
def test_a_chain_may_end_in_a_blank_that_only_the_receiver_knows(play, ids, kind, training):
    channel = Chain(PermutationNoise(V, 0.1), ErasureNoise(V, 0.5, blank=V))
    sent, received = map(ids, play(kind, channel, training, heard=V + 1))
    assert (received == V)[sent != 0].float().mean() == pytest.approx(0.5 * training, abs=0.06)


@pytest.mark.parametrize("kind", ["symbol_reinforce", "gru_reinforce"])
def test_reinforce_credits_the_symbols_that_the_sender_chose(egg_games, kind):
    sender, outputs = egg_games.game(kind).sender, []
    for each in (sender, NoisySender(sender, MatrixNoise(V, 0.5))):
        torch.manual_seed(0)
        outputs.append(each(egg_games.inputs))
    assert not torch.equal(outputs[0][0], outputs[1][0])
    torch.testing.assert_close(outputs[0][1:], outputs[1][1:])


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_matrix_that_maps_every_symbol_to_0_does_so(play, ids, kind, when):
    sent, received = map(ids, play(kind, MatrixNoise.from_matrix(torch.eye(V)[[0] * V]), when=when))
    assert sent.any() and not received.any()


@pytest.mark.parametrize("kind", ["symbol_reinforce", "gru_reinforce"])
def test_with_noisy_logits_the_entropy_is_still_the_senders_own(egg_games, kind):
    sender = egg_games.game(kind, max_len=1).sender
    own = sender(egg_games.inputs)[2]
    noisy = NoisySender(sender, MatrixNoise(V, 0.9), when="before")
    torch.testing.assert_close(noisy(egg_games.inputs)[2], own)
    noisy.parts.logits_layer.register_forward_hook(lambda *call: 1e5 * call[2])
    assert noisy(egg_games.inputs)[2].max() < 1e-3


@pytest.mark.parametrize(("eos", "share"), [("corrupt", 0.3), ("protect", 0.3 * 6 / 7 * 7 / 8)])
def test_the_share_of_symbols_changed_is_measured(egg_games, eos, share):
    noisy = NoisySender(egg_games.game("gru_reinforce").sender, MatrixNoise(V, 0.3), eos=eos)
    sent = torch.randint(V, (20_000, 2)) * torch.tensor([1, 0])
    changed = noisy.symbols_changed(sent, noisy.transmit(sent))
    assert changed.mean() == pytest.approx(share, abs=0.01)
    assert 1 - noisy.matrix().diag().mean() == pytest.approx(share)
    sent, received = torch.tensor([[[1, 0, 2, 0], [1, 2, 3, 0]], [[1, 3, 3, 0], [1, 2, 4, 0]]])
    assert noisy.symbols_changed(sent, received).tolist() == pytest.approx([1 / 2, 1 / 3])


@pytest.mark.parametrize(
    ("channel", "options", "cause"),
    [
        (MatrixNoise(V, 0.1), {"when": "during"}, "when must be"),
        (MatrixNoise(V, 0.1), {"eos": 0}, "eos must be"),
        (PermutationNoise(V, 0.1), {"when": "before"}, "needs MatrixNoise"),
        (DeletionNoise(V, 0.1), {"eos": "protect"}, "can't be protected"),
        (Chain(MatrixNoise(V + 1, 0.1)), {}, "vocab_size 9, but the sender has 8"),
    ],
)
def test_mistakes_are_named(egg_games, channel, options, cause):
    with pytest.raises(InputError, match=cause):
        NoisySender(egg_games.game("gru_reinforce").sender, channel, **options)


def test_noise_on_logits_cannot_follow_other_noise(egg_games):
    noisy = NoisySender(egg_games.game("symbol_gs").sender, PermutationNoise(V, 0.1))
    with pytest.raises(InputError, match="must be the first noise"):
        NoisySender(noisy, MatrixNoise(V, 0.1), when="before")


@pytest.mark.parametrize("kind", ["symbol_gs", "symbol_reinforce"])
def test_the_pressure_never_guesses_a_single_symbols_reference(egg_games, kind):
    with pytest.raises(InputError, match="pass reference="):
        TopographicPressure(egg_games.game(kind), 0.1)


@pytest.mark.parametrize("when", ["before", "after"])
def test_the_pressure_reaches_the_sender_only_and_never_sees_the_noise(egg_games, kind, when):
    def gradients(ct, noise):
        game = egg_games.game(kind, max_len=1)
        game.sender = NoisySender(game.sender, MatrixNoise(V, noise), when=when)
        loss, _ = TopographicPressure(game, ct, egg_games.reference(game, kind))(*egg_games.batch())
        loss.backward()
        return [
            torch.cat([p.grad.flatten() for p in agent.parameters() if p.grad is not None])
            for agent in (game.sender, game.receiver)
        ]

    clean, noisy = (
        [
            pressed - free
            for pressed, free in zip(gradients(1, noise), gradients(0, noise), strict=True)
        ]
        for noise in (0, 0.5)
    )
    assert clean[0].abs().max() > 0.01 and not clean[1].any() and not noisy[1].any()
    torch.testing.assert_close(noisy, clean)


@recurrent
def test_the_pressure_takes_each_step_up_to_eos(egg_games, ids, kind):
    """Gumbel senders are pressed on their symbols, REINFORCE senders on their probabilities."""
    hard = {"straight_through": True} if kind.endswith("gs") else {}
    game, (inputs, labels), logits = egg_games.game(kind, max_len=3, **hard), egg_games.batch(), []
    game.sender.hidden_to_output.register_forward_hook(lambda *call: logits.append(call[2]))
    logs = TopographicPressure(game, 1)(inputs, labels)[1]

    steps = logs.message[:, :3].clone() if hard else torch.stack(logits, 1).softmax(-1).detach()
    for row, message in zip(steps, ids(logs.message).tolist(), strict=True):
        row[message.index(0) + 1 :] = one_hot(torch.tensor(0), V)
    assert (ids(logs.message)[:, :2] == 0).any()
    expected = 1 - topographic_loss(game.sender.agent(inputs), steps).item()
    assert logs.aux["topo_pearson"].item() == pytest.approx(expected, abs=1e-5)


def test_several_gumbel_symbols_at_once(egg, ids):
    sender = egg.GumbelSoftmaxWrapper(nn.Unflatten(1, (3, V)))
    noisy = NoisySender(sender, MatrixNoise.from_matrix(torch.eye(V).roll(1, 1)))
    symbols = torch.randint(V, (20, 3))
    assert torch.equal(ids(noisy(50.0 * one_hot(symbols, V).flatten(1))), (symbols + 1) % V)
