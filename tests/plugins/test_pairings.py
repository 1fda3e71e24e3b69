"""Each of EGG's games and cells learns under each channel, with and without the pressure."""

import pytest

from channels import MatrixNoise, NoisySender, PermutationNoise
from losses import TopographicPressure

NOISE, CT = 0.15, 0.4


@pytest.mark.parametrize("channel", [MatrixNoise, PermutationNoise])
@pytest.mark.slow
def test_each_pairing_learns_and_feels_its_plugins(egg_games, ids, every_kind, channel):
    shortfalls = []
    for ct in (0, CT):
        game = egg_games.game(every_kind)
        game.sender = NoisySender(game.sender, channel(egg_games.vocab_size, NOISE))
        game = TopographicPressure(game, ct, egg_games.reference(game, every_kind))
        (trainer := egg_games.trainer(game, updates=40)).train(1)
        # Silence scores 1/3. A Gumbel LSTM may settle on two messages, which score 1/2.
        least = 0.45 if every_kind == "lstm_gs" else 0.55
        assert trainer.eval()[1].aux["acc"].mean() > least

        logs = game.train()(*egg_games.batch(50))[1]
        shortfalls.append(1 - logs.aux["topo_pearson"].item())
        sent, received = ids(logs.aux_input["sent_message"]), ids(logs.message)
        # Loosely, since a permutation's fixed points lower the rate.
        assert 0.4 * NOISE < (sent != received)[sent != 0].float().mean() < 1.3 * NOISE
    assert shortfalls[1] < 0.95 * shortfalls[0]
