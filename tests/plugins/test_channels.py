"""Channels by themselves, against their matrices. Nothing here needs EGG."""

from types import SimpleNamespace

import pytest
import torch
from scipy.stats import chisquare
from torch.nn.functional import one_hot

from channels import Chain, Channel, ErasureNoise, MatrixNoise, NoiseSchedule, PermutationNoise
from channels.matrix import noisy_logits
from compolab.errors import InputError

V, N = 4, 20_000
EYE = torch.eye(V, dtype=torch.float64)
SENT = torch.arange(V).repeat(N, 1)
LOPSIDED = [[0.7, 0.3, 0, 0], [0, 1, 0, 0], [0.1, 0.2, 0.3, 0.4], [1, 0, 0, 0]]


class Shift(Channel):
    def corrupt(self, symbols):
        return torch.where(self.hits(symbols), symbols.roll(1, -1), symbols)


def mixed(noise, errors):
    return (1 - noise) * EYE + noise * torch.as_tensor(errors, dtype=torch.float64)


CASES = {
    "matrix": (MatrixNoise(V, 0.3), mixed(0.3, (1 - EYE) / (V - 1))),
    "matrix at 1": (MatrixNoise(V, 1.0), (1 - EYE) / (V - 1)),
    "own matrix": (MatrixNoise.from_matrix(LOPSIDED), mixed(1, LOPSIDED)),
    "half of it": (MatrixNoise.from_matrix(LOPSIDED, 0.5), mixed(0.5, LOPSIDED)),
    "permutation": (PermutationNoise(V, 0.3), mixed(0.3, torch.full((V, V), 1 / V))),
    "erasure": (ErasureNoise(V, 0.3), mixed(0.3, EYE[[3] * V])),
    "subclass": (Shift(V, 0.3), mixed(0.3, EYE.roll(1, 1))),
    "chain": (
        Chain(ErasureNoise(V, 0.2, blank=1), Shift(V, 0.4)),
        mixed(0.2, EYE[[1] * V]) @ mixed(0.4, EYE.roll(1, 1)),
    ),
}
each_case = pytest.mark.parametrize(("channel", "matrix"), CASES.values(), ids=CASES)
each_kind = pytest.mark.parametrize("make", [MatrixNoise, PermutationNoise, ErasureNoise, Shift])


@each_case
def test_what_is_received_follows_the_matrix(channel, matrix):
    counts, expected = one_hot(channel(SENT), V).sum(0), N * matrix
    possible = expected > 0
    assert not counts[~possible].any()
    assert chisquare(counts[possible], expected[possible], ddof=V - 1).pvalue > 1e-3


@each_case
def test_a_channel_knows_its_matrix(channel, matrix):
    if isinstance(channel, MatrixNoise | PermutationNoise | ErasureNoise):
        torch.testing.assert_close(channel.matrix(), matrix.float())
    elif isinstance(channel, Shift):
        assert channel.matrix() is None


def test_the_matrix_has_a_level_for_each_run_and_is_not_inherited_with_other_errors():
    class Other(MatrixNoise):
        corrupt = Shift.corrupt

    expected = torch.stack([EYE, mixed(0.3, (1 - EYE) / (V - 1))]).float()
    torch.testing.assert_close(MatrixNoise(V, [0, 0.3]).matrix(), expected)
    assert Other(V, 0.3).matrix() is None


@pytest.mark.parametrize("noise", [0.01, 0.1, 0.6])
@pytest.mark.parametrize(("make", "share"), [(MatrixNoise, 1), (PermutationNoise, (V - 1) / V)])
def test_symbols_flip_at_their_rate_and_independently(make, share, noise):
    flipped, rate = (make(V, noise)(SENT) != SENT).float(), noise * share
    assert flipped.mean() == pytest.approx(rate, abs=4 * (rate / SENT.numel()) ** 0.5)
    assert (flipped.T.corrcoef() - torch.eye(V)).abs().max() < 4 / N**0.5


@each_case
def test_one_hots_meet_the_same_errors_with_and_without_gradient(channel, matrix):
    received = channel(one_hot(SENT).float())
    torch.manual_seed(0)
    assert torch.equal(channel(one_hot(SENT).float().requires_grad_()), received)
    torch.testing.assert_close(received.mean(0).double(), matrix, atol=0.015, rtol=0)


@pytest.mark.parametrize("size", [2, 7, 300])
def test_the_uniform_channel_is_the_one_with_that_matrix_written_out(size):
    uniform = MatrixNoise(size, 0.6)
    written = MatrixNoise.from_matrix((1 - torch.eye(size)) / (size - 1), 0.6)
    logits = torch.randn(20, 3, size)
    for protect_eos in (False, True):
        both = (each.logits(logits, protect_eos=protect_eos) for each in (uniform, written))
        torch.testing.assert_close(*both)
    for message in (logits.argmax(-1), logits.softmax(-1)):
        torch.manual_seed(0)
        received = uniform(message)
        torch.manual_seed(0)
        torch.testing.assert_close(received, written(message))


@pytest.mark.parametrize(("make", "per_symbol"), [(MatrixNoise, 2), (ErasureNoise, 1)])
def test_ids_take_the_same_draws_at_any_vocabulary(make, per_symbol):
    drawn, sent = [], torch.randint(10**6, (1000, 30))

    def draws(shape):
        drawn.append(shape.numel())
        return torch.rand(shape)

    received = make(10**6, 0.3, draws=draws)(sent)
    assert sum(drawn) == per_symbol * sent.numel() and received.max() < 10**6
    assert (received != sent).float().mean() == pytest.approx(0.3, abs=0.01)


@each_case
def test_relaxed_symbols_average_to_the_product_with_the_matrix(channel, matrix):
    symbol = torch.tensor([0.1, 0.2, 0.3, 0.4], dtype=torch.float64, requires_grad=True)
    received = channel(symbol.expand(N, V))
    torch.testing.assert_close(received.sum(-1), torch.ones(N).double())
    torch.testing.assert_close(received.mean(0), symbol @ matrix, atol=0.015, rtol=0)
    assert torch.autograd.grad(received[:, 0].sum(), symbol)[0].any()


@pytest.mark.parametrize("case", ["matrix", "matrix at 1", "own matrix", "half of it"])
def test_noisy_logits_are_the_log_of_that_product(case):
    channel, matrix = CASES[case]
    logits = torch.randn(5, 2, V)
    torch.testing.assert_close(channel.logits(logits), noisy_logits(logits, matrix.float()))


def test_a_symbol_that_is_never_received_keeps_the_gradient_finite():
    logits = torch.randn(3, 2, requires_grad=True)
    noisy = MatrixNoise.from_matrix([[1, 0], [1, 0]]).logits(logits)
    assert noisy.isfinite().all() and torch.autograd.grad(noisy.sum(), logits)[0].isfinite().all()


def test_logits_can_keep_their_share_of_eos():
    logits = torch.randn(5, V)
    sent, received = logits.softmax(-1), MatrixNoise(V, 0.3).logits(logits, protect_eos=True).exp()
    words = sent[:, 1:]
    torch.testing.assert_close(received[:, 0], sent[:, 0])
    torch.testing.assert_close(received[:, 1:], 0.7 * words + 0.1 * words.sum(1, keepdim=True))


@each_kind
def test_no_noise_changes_nothing_and_draws_nothing(make):
    symbols, state = torch.rand(5, V).softmax(-1), torch.get_rng_state()
    assert torch.equal(make(V, 0)(symbols), symbols) and torch.equal(make(V, 0)(SENT), SENT)
    assert torch.equal(torch.get_rng_state(), state)


@each_kind
@pytest.mark.parametrize(
    "message",
    [SENT[0], SENT[:3].int(), SENT[:0], EYE, EYE.half()[None], EYE.bfloat16()],
    ids=lambda message: f"{message.dtype}{list(message.shape)}",
)
def test_shape_and_type_are_kept(make, message):
    received = make(V, 0.5)(message)
    assert (received.shape, received.dtype) == (message.shape, message.dtype)


@pytest.mark.parametrize(("make", "share"), [(MatrixNoise, 1), (PermutationNoise, 0.75)])
def test_each_run_of_a_stack_has_its_own_level(make, share):
    rates = (make(V, [0, 0.2, 1])(SENT.expand(3, N, V)) != SENT).float().mean((1, 2))
    assert rates[0] == 0 and rates.tolist() == pytest.approx([0, 0.2 * share, share], abs=0.01)


def test_a_blank_may_lie_beyond_the_vocabulary():
    channel = ErasureNoise(V, 0.25, blank=V)
    received = channel(SENT)
    assert ((received == SENT) | (received == V)).all()
    assert (received == V).float().mean() == pytest.approx(0.25, abs=0.01)
    assert channel(EYE).shape == ErasureNoise(V, 0, blank=V)(EYE).shape == (V, V + 1)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: MatrixNoise(1, 0.1), "vocab_size must be at least 2"),
        (lambda: MatrixNoise(V, 1.5), "noise must be between"),
        (lambda: PermutationNoise(V, float("nan")), "noise must be between"),
        (lambda: ErasureNoise(V, 0.1, blank=V + 1), "blank must be"),
        (lambda: MatrixNoise(V, 0.1)(torch.tensor([V])), "ids outside"),
        (lambda: MatrixNoise(V, 0.1)(torch.zeros(2, V + 1)), "has vocab_size 4"),
        (lambda: MatrixNoise.from_matrix([[1, 0, 0], [0, 1, 0]]), "square"),
        (lambda: MatrixNoise.from_matrix([[1, 0], [1]]), "one length"),
        (lambda: MatrixNoise.from_matrix([[2, -1], [0, 1]]), "negative"),
        (lambda: MatrixNoise.from_matrix(torch.tensor(LOPSIDED).T), "transpose it"),
        (lambda: NoiseSchedule(Chain(), 5), "one channel"),
        (lambda: NoiseSchedule(Shift(V, 0.1), -5), "warmup must be"),
        (lambda: NoiseSchedule(Shift(V, 0.1), 5, start=2), "start must be"),
        (lambda: NoiseSchedule(Shift(V, 0.1), 5, cycle=(3, 0)), "cycle must be"),
        (lambda: NoiseSchedule(Shift(V, 0.1), 5, cycle=(1, 2, 3)), "cycle must be"),
    ],
)
def test_mistakes_are_named(mistake, cause):
    with pytest.raises(InputError, match=cause):
        mistake()


def levels_seen(schedule, start_epoch=0):
    """The noise at each of an epoch's three batches and at its validation, up to epoch 3."""
    schedule.on_train_begin(SimpleNamespace(start_epoch=start_epoch, train_data=range(3)))
    levels = []
    for epoch in range(start_epoch + 1, 4):
        schedule.on_epoch_begin(epoch)
        for batch in range(4):
            if batch == 3:
                schedule.on_validation_begin(epoch)
            levels.append(schedule.channel.noise)
            schedule.on_batch_end(None, None, batch, is_training=batch < 3)
    return levels


@pytest.mark.parametrize(("warmup", "n_early"), [(0, 0), (2, 2), (3, 4), (4, 5), (99, 12)])
@pytest.mark.parametrize(("start", "final"), [(0, 0.1), (0.3, 0)])
@pytest.mark.parametrize("resumed_at", [0, 1, 2])
def test_the_level_changes_after_the_warm_up(warmup, n_early, start, final, resumed_at):
    expected = [start] * n_early + [final] * (12 - n_early)
    schedule = NoiseSchedule(MatrixNoise(V, final), warmup, start)
    assert levels_seen(schedule, resumed_at) == expected[4 * resumed_at :]


@pytest.mark.parametrize("resumed_at", [0, 1, 2])
def test_a_cycle_alternates_after_the_warm_up(resumed_at):
    on, off = 0.3, 0.1
    expected = [off, on, on, on, on, off, off, off, on, on, on, on]
    schedule = NoiseSchedule(MatrixNoise(V, on), 1, off, cycle=(3, 2))
    assert levels_seen(schedule, resumed_at) == expected[4 * resumed_at :]


@pytest.mark.parametrize("level", [0.0, 0.4])
@pytest.mark.parametrize("set_at", [0, 1, 3])
def test_a_level_that_the_user_sets_becomes_the_channels_own(set_at, level):
    schedule, seen = NoiseSchedule(channel := MatrixNoise(V, 0.1), warmup=2), []
    schedule.on_epoch_begin(1)
    for batch in range(5):
        if batch == set_at:
            channel.noise = level
        schedule.on_batch_end(None, None, batch)
        seen.append(channel.noise)
    schedule.on_validation_begin(1)
    assert seen == [0] + [level if batch >= set_at else 0.1 for batch in range(1, 5)]
    assert channel.noise == level


def test_a_schedule_cannot_resume_on_data_of_unknown_length():
    trainer = SimpleNamespace(start_epoch=1, train_data=(batch for batch in range(3)))
    with pytest.raises(InputError, match="must have a length"):
        NoiseSchedule(MatrixNoise(V, 0.1), 5).on_train_begin(trainer)
