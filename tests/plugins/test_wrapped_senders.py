"""EGG's senders inside other people's wrappers, and in populations."""

import json

import pytest
import torch
from torch import nn
from torch.nn.functional import one_hot, pad

from callbacks import CompositionalityLogger
from channels import MatrixNoise, NoisySender
from compolab.errors import InputError
from losses import TopographicPressure, topographic_loss

V = 8


class Around(nn.Module):
    def __init__(self, inner, change=lambda message: message):
        super().__init__()
        self.inner, self.change = inner, change

    def forward(self, *batch):
        output = self.inner(*batch)
        if isinstance(output, tuple):
            return self.change(output[0]), *output[1:]
        return self.change(output)


def plus_one(message):
    return pad(message, (1, 0)) if message.is_floating_point() else message + 1


def compiled(sender):
    torch.compiler.reset()
    return torch.compile(sender, backend="eager")


def played(egg_games, kind, wrap, **options):
    game = egg_games.game(kind)
    reference = egg_games.reference(game, kind)
    game.sender = wrap(game.sender)
    if wrap is compiled:  # Once it has run, compiled code skips new hooks.
        game.sender(egg_games.batch()[0])
    game.sender = NoisySender(game.sender, MatrixNoise(V, 0.3), **options)
    torch.manual_seed(1)
    loss, logs = TopographicPressure(game, 1, reference)(*egg_games.batch())
    gradients = torch.autograd.grad(loss, list(game.sender.parameters()), allow_unused=True)
    return logs.message, logs.aux_input["sent_message"], logs.aux["topo_pearson"], gradients


@pytest.mark.parametrize("wrap", [Around, nn.DataParallel])
@pytest.mark.parametrize("when", ["auto", "before"])
@pytest.mark.slow
def test_a_wrapper_that_changes_nothing_changes_nothing(egg_games, kind, wrap, when):
    if wrap is nn.DataParallel and torch.cuda.is_available():
        pytest.skip("DataParallel would move the sender to the GPU")
    plain = played(egg_games, kind, lambda sender: sender, when=when)
    torch.testing.assert_close(played(egg_games, kind, wrap, when=when), plain)


@pytest.mark.slow
def test_a_compiled_sender_that_has_run_already_is_reached(egg_games):
    plain = played(egg_games, "symbol_gs", lambda sender: sender)
    torch.testing.assert_close(played(egg_games, "symbol_gs", compiled), plain)


@pytest.mark.parametrize("kind", ["lstm_gs", "gru_reinforce"])
@pytest.mark.parametrize("when", ["after", "before"])
def test_raised_ids_meet_the_full_noise_and_never_an_eos(egg_games, ids, kind, when, capsys):
    hard = {"straight_through": True} if kind.endswith("gs") else {}
    game = egg_games.game(kind, max_len=1, heard=V + 1, **hard)
    game.sender = NoisySender(Around(game.sender, plus_one), MatrixNoise(V, 1.0), when=when)
    game = TopographicPressure(game, 0.1)
    game.sender.inner.hidden_to_output.bias.data[0] = 100  # It always says its symbol 0.
    game(*egg_games.batch())
    logs = game(*egg_games.batch(100))[1]
    assert (ids(logs.aux_input["sent_message"]) == 1).all()
    assert ids(logs.message)[:, 0].unique().tolist() == list(range(2, V + 1))
    assert (ids(logs.message)[:, 1] == 1).all() and game.sender.eos == "none"
    (note,) = capsys.readouterr().err.splitlines()
    assert "in Around" in note and "ids raised by 1, no EOS" in note


@pytest.mark.parametrize("noisy", [False, True])
def test_the_pressure_takes_raised_ids_whole(egg_games, noisy):
    game, logits = egg_games.game("gru_reinforce", max_len=3, heard=V + 1), []
    inner, (inputs, labels) = game.sender, egg_games.batch()
    inner.hidden_to_output.register_forward_hook(lambda *call: logits.append(call[2]))
    game.sender = Around(inner, plus_one)
    if noisy:
        game.sender = NoisySender(game.sender, MatrixNoise(V, 0.5))
    logs = TopographicPressure(game, 1)(inputs, labels)[1]
    expected = 1 - topographic_loss(inner.agent(inputs), torch.stack(logits, 1).softmax(-1))
    assert logs.aux["topo_pearson"].item() == pytest.approx(expected.item(), abs=1e-5)


@pytest.mark.parametrize("size", [V + 1, V + 2])
def test_a_channel_must_have_the_inner_senders_vocabulary(egg_games, size):
    sender = Around(egg_games.game("gru_reinforce").sender, plus_one)
    with pytest.raises(InputError, match=f"vocab_size {size}, but the sender has 8"):
        NoisySender(sender, MatrixNoise(size, 0.9))(egg_games.inputs)


def test_a_wrapper_that_rewrites_messages_gets_noise_on_what_it_gives(egg_games, capsys):
    sender = Around(
        egg_games.game("gru_reinforce").sender.eval(), lambda ids: ids[:, :1] % 3
    ).eval()
    received = NoisySender(sender, MatrixNoise(3, 1.0), in_eval=True)(egg_games.inputs)[0]
    assert (received != sender(egg_games.inputs)[0]).all() and received.max() < 3
    assert "a wrapper changes its messages" in capsys.readouterr().err


def test_a_frozen_sender_in_a_training_game_still_meets_noise(egg_games):
    sender = Around(egg_games.game("symbol_gs").sender.eval())
    received = NoisySender(sender, MatrixNoise(V, 1.0))(egg_games.inputs)
    assert (received.argmax(-1) != sender(egg_games.inputs).argmax(-1)).all()


def test_a_subclass_that_changes_the_errors_is_not_bypassed(egg_games, ids):
    class Stuck(MatrixNoise):
        def corrupt(self, symbols):
            return 0 * symbols + one_hot(torch.tensor(3), V)

    for kind in ("symbol_gs", "symbol_reinforce"):
        game = egg_games.game(kind)
        game.sender = NoisySender(game.sender, Stuck(V, 0.1))
        assert (ids(game(*egg_games.batch())[1].message) == 3).all()
    with pytest.raises(InputError, match="Stuck to define `logits`"):
        NoisySender(egg_games.game("symbol_gs").sender, Stuck(V, 0.1), when="before")


class Code(nn.Module):
    """Says each attribute's value, from its own table."""

    def __init__(self, table):
        super().__init__()
        self.table = torch.tensor(table)

    def forward(self, objects, aux_input=None):
        ids = pad(self.table[objects.view(-1, 2, 3).argmax(-1)], (0, 1))
        return ids, torch.zeros(ids.shape), torch.zeros(ids.shape)


def population(egg, egg_games, senders):
    from egg.core.population import FullSweepAgentSampler, PopulationGame
    from egg.core.reinforce_wrappers import CommunicationRnnReinforce

    single = egg_games.game("gru_reinforce")
    sampler = FullSweepAgentSampler(senders, [single.receiver], [single.loss])
    return PopulationGame(CommunicationRnnReinforce(0.1, 0), sampler)


@pytest.mark.parametrize("n_batches", [1, 3])
def test_a_population_is_scored_sender_by_sender(egg, egg_games, capsys, n_batches):
    senders = [Code([1, 2, 3]), Code([1, 3, 2]), Code([1, 2, 3])]
    senders[1] = NoisySender(senders[1], MatrixNoise(V, 0.9), in_eval=True)
    trainer = egg_games.trainer(population(egg, egg_games, senders), [CompositionalityLogger()])
    trainer.validation_data = list(
        zip(*(x.chunk(n_batches) for x in egg_games.batch(1)), strict=True)
    )
    trainer.train(1)
    line = json.loads(capsys.readouterr().out)
    # Two pairs agree on one meaning in nine, and one pair on all.
    assert (line["topsim_hamming"], line["posdis"]) == pytest.approx((1, 1))
    assert line["agreement"] == pytest.approx((1 / 9 + 1 / 9 + 1) / 3)


def test_the_pressure_presses_whoever_plays(egg, egg_games):
    senders = [egg_games.game("gru_reinforce", seed=seed).sender for seed in range(2)]
    noisy = [NoisySender(sender, MatrixNoise(V, 0.3)) for sender in senders]
    game, seen = TopographicPressure(population(egg, egg_games, noisy), 1), []
    for _ in senders:
        torch.manual_seed(0)
        seen.append(game(*egg_games.batch())[1])
    for sender in noisy:
        (alone := egg_games.game("gru_reinforce")).sender = sender
        torch.manual_seed(0)
        own = TopographicPressure(alone, 1)(*egg_games.batch())[1]
        (logs,) = [logs for logs in seen if torch.equal(logs.message, own.message)]
        assert logs.aux["topo_pearson"] == own.aux["topo_pearson"]
        assert torch.equal(logs.aux_input["sent_message"], own.aux_input["sent_message"])


@pytest.mark.parametrize("count", [0, 2])
def test_a_loss_refuses_a_batch_without_exactly_one_speaker(egg, egg_games, count):
    senders = [egg_games.game("gru_reinforce").sender for _ in range(2)]
    game = population(egg, egg_games, senders)

    def play(objects, *_):
        for sender in senders[:count]:
            sender(objects)
        return 0, egg.Interaction.empty()

    game.forward = play
    with pytest.raises(InputError, match=f"but {count} did"):
        TopographicPressure(game, 1)(*egg_games.batch())
