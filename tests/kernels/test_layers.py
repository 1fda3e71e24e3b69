"""The C layers of each build, against float64 torch modules and formulas."""

import copy
import itertools
import math
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from torch.autograd import forward_ad
from torch.nn import functional

from compolab.kernels import library
from compolab.kernels import softmax as softmax_module
from compolab.kernels.adam import Adam
from compolab.kernels.layers import dense, dense_layers
from compolab.kernels.recurrent import gru_step, lstm_states
from compolab.kernels.softmax import cross_entropy, harden, log_softmax, softmax, straight_through
from losses import topographic_loss


@pytest.fixture
def use_builds(monkeypatch):
    """Replaces the builds that are installed, for a test on one thread."""

    def use(builds):
        monkeypatch.setattr(library, "variants", lambda: builds)
        library.layer_library.cache_clear()

    monkeypatch.setattr(softmax_module, "MIN_ENTRIES", 0)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield use
    torch.set_num_threads(threads)
    library.layer_library.cache_clear()


@pytest.fixture(params=["avx512", "avx2", "baseline", "torch"])
def fused(request, use_builds):
    """Runs a test with each build that this CPU can run, and with none."""
    name, builds = request.param, library.variants()
    if name != "torch" and name not in builds:
        pytest.skip(f"the {name} kernel isn't built, or this CPU can't run it")
    use_builds({} if name == "torch" else {name: builds[name]})
    return name != "torch"


def check(function, oracle, inputs, fused, frozen=()):
    """Values and gradients agree with float64, relative to each tensor's largest entry."""
    results, weights = [], None
    for compute, dtype in ((function, torch.float32), (oracle, torch.float64)):
        args = [x.detach().to(dtype).requires_grad_(i not in frozen) for i, x in enumerate(inputs)]
        outputs = compute(*args)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        if compute is function:
            assert outputs[0].grad_fn.name().startswith("Fused") == fused
        weights = weights or [torch.randn(output.shape) for output in outputs]
        learned = [x for x in args if x.requires_grad]
        gradients = torch.autograd.grad(outputs, learned, [each.to(dtype) for each in weights])
        results.append([*outputs, *gradients])
    for got, wanted in zip(*results, strict=True):
        bound = 5e-6 * max(wanted.nan_to_num(neginf=0).abs().max().item(), 1)
        torch.testing.assert_close(got.double(), wanted, rtol=0, atol=bound)


def dense_inputs(runs, batch, n_in, n_out):
    weight = torch.randn(runs, n_in, n_out) / n_in**0.5
    return torch.randn(runs, batch, n_in), weight, torch.randn(runs, 1, n_out)


def lstm_inputs(runs, batch, n_in, size, steps=3):
    weight = 3 * torch.randn(runs, n_in + size, 4 * size) / (n_in + size) ** 0.5
    inputs = torch.randn(steps, runs, batch, n_in)
    return *weight.split([n_in, size], dim=1), inputs, *torch.randn(2, runs, batch, size)


def lstm(*args):
    return tuple(lstm_states(*args))


def torch_lstm(w_x, w_h, inputs, hidden, cell):
    """`nn.LSTM`, a run at a time. It has the candidate before the output gate."""
    module, states = torch.nn.LSTM(w_x.shape[1], cell.shape[-1], bias=False), []
    for *weights, x, h, c in zip(w_x, w_h, inputs.unbind(1), hidden, cell, strict=True):
        weights = [w.T.unflatten(0, (4, -1))[[0, 1, 3, 2]].flatten(0, 1) for w in weights]
        named = dict(zip(["weight_ih_l0", "weight_hh_l0"], weights, strict=True))
        states.append(torch.func.functional_call(module, named, (x, (h[None], c[None])))[0])
    return torch.stack(states, dim=1).unbind()


@pytest.mark.slow
@pytest.mark.parametrize("elu", [False, True])
def test_dense_at_every_edge_of_a_tile(fused, elu):
    def oracle(x, weight, bias):
        return functional.elu(x @ weight + bias) if elu else x @ weight + bias

    for sizes in itertools.product([1, 11, 64, 263], [1, 10, 33, 300], [1, 7, 16, 21, 40, 64, 121]):
        check(lambda *args: dense(*args, elu), oracle, dense_inputs(2, *sizes), fused)
    check(lambda *args: dense(*args, elu), oracle, dense_inputs(1, 11, 10, 7), fused=False)
    large = dense_inputs(1, 11, 1568, 64)
    check(lambda *args: dense(*args, elu), oracle, large, fused=library.has_avx512())


@pytest.mark.parametrize(
    ("build", "n_in", "in_c"),
    [("avx512", 1568, True), ("avx512", 10, False), ("avx2", 1568, False)],
)
def test_a_lone_run_takes_c_only_for_large_layers_with_avx512(use_builds, build, n_in, in_c):
    if (fastest := library.layer_library()) is None:
        pytest.skip("the kernels aren't built")
    use_builds({build: fastest})  # The choice goes by the name, so any CPU can test it.
    check(dense, lambda x, weight, bias: x @ weight + bias, dense_inputs(1, 11, n_in, 64), in_c)


def test_dense_layers_in_one_call(fused):
    def oracle(x, *each):
        x = functional.elu(x @ each[0] + each[1]) @ each[2] + each[3]
        return functional.elu(x @ each[4] + each[5])

    def ours(x, *each):
        return dense_layers(x, [(*each[:2], True), (*each[2:4], False), (*each[4:], True)])

    inputs = [*dense_inputs(3, 7, 9, 70), *dense_inputs(3, 7, 70, 5)[1:]]
    inputs += dense_inputs(3, 7, 5, 20)[1:]
    inputs[3] = inputs[3].mT.contiguous().mT
    for frozen in [(), (0, 3), (1, 2)]:
        check(ours, oracle, inputs, fused, frozen)


def test_ids_stand_for_one_hots(fused):
    ids = torch.randint(7, (3, 2, 5))
    one_hots = functional.one_hot(ids, 7).double()
    check(
        lambda *weights: dense(ids, *weights, True),
        lambda weight, bias: functional.elu(one_hots.flatten(2) @ weight + bias),
        dense_inputs(3, 2, 35, 4)[1:],
        fused=False,
    )
    w_x, w_h, _, *first = lstm_inputs(2, 5, 7, 20)
    check(
        lambda w_x, w_h, *first: lstm(w_x, w_h, ids, *first),
        lambda w_x, w_h, *first: torch_lstm(w_x, w_h, one_hots, *first),
        [w_x, w_h, *first],
        fused,
    )
    with pytest.raises(IndexError):
        lstm(w_x, w_h, ids + 7, *first)


@pytest.mark.slow
def test_the_lstm_is_torchs(fused):
    for sizes in itertools.product([1, 11, 64], [1, 10, 37], [1, 5, 16, 70]):
        check(lstm, torch_lstm, lstm_inputs(2, *sizes), fused)


def test_no_hidden_state_is_a_state_of_zeros(fused):
    for sizes in itertools.product([1, 11], [1, 10], [5, 70]):
        *inputs, _, cell = lstm_inputs(2, *sizes)
        check(
            lambda *args: lstm(*args[:3], None, args[3])[-1],
            lambda *args: torch_lstm(*args[:3], torch.zeros_like(args[3]), args[3])[-1],
            [*inputs, cell],
            fused,
        )


def test_a_gru_step_is_torchs_cell(fused):
    def oracle(x, hidden, w_x, w_h):
        cell = torch.nn.GRUCell(4, hidden.shape[-1], bias=False)
        return torch.func.functional_call(cell, {"weight_ih": w_x, "weight_hh": w_h}, (x, hidden))

    def ours(x, hidden, w_x, w_h):
        return gru_step(x @ w_x.T, hidden @ w_h.T, hidden)

    for size in (1, 16, 37):
        weights = torch.randn(3 * size, 4), torch.randn(3 * size, size) / size**0.5
        check(ours, oracle, [torch.randn(5, 4), torch.randn(5, size), *weights], fused)


@pytest.mark.parametrize("hard", [None, torch.tensor([True, False, True])])
def test_straight_through_is_one_hot_with_the_gradient_of_softmax(fused, hard):
    def oracle(scores):
        soft, one_hot = scores.softmax(-1), functional.one_hot(scores.argmax(-1), 5)
        return soft + (one_hot - soft).detach() * (1 if hard is None else hard.view(3, 1, 1))

    check(lambda scores: straight_through(scores, hard), oracle, [torch.randn(3, 19, 5)], fused)


def test_the_pressure_of_a_stack_is_pearsons_over_pairs(fused):
    def oracle(*sides):
        i, j = torch.triu_indices(*[sides[0].shape[1]] * 2, 1)
        cosines = [functional.cosine_similarity(x[:, i], x[:, j], dim=-1) for x in sides]
        return 1 - torch.stack([torch.corrcoef(run)[0, 1] for run in torch.stack(cosines, 1)])

    pressure = partial(topographic_loss, batch_dim=1)
    for batch, frozen in itertools.product([5, 37], [(), [0], [1]]):
        sides = torch.randn(3, batch, 20) + 1, torch.rand(3, batch, 7)
        check(pressure, oracle, sides, False, frozen)
    # A run whose messages are all alike has no ρ, and leaves the others as they are.
    reference, message = (each.clone().requires_grad_() for each in sides)
    message.data[1] = message.data[1, 0].clone()
    loss = pressure(reference, message, undefined=7.0)
    assert ("Fused" in loss.grad_fn.next_functions[0][0].next_functions[0][0].name()) == fused
    torch.testing.assert_close(loss, oracle(*sides).index_fill(0, torch.tensor(1), 7.0))
    for gradient in torch.autograd.grad(loss.sum(), [reference, message]):
        assert gradient.isfinite().all()
        assert gradient.flatten(1).any(1).tolist() == [True, False, True]


def test_any_input_may_be_frozen_or_strided(fused):
    for function, oracle, inputs in [
        (dense, lambda x, weight, bias: x @ weight + bias, dense_inputs(3, 5, 9, 12)),
        (lstm, torch_lstm, lstm_inputs(3, 5, 9, 12)),
    ]:
        strided = [each.mT.contiguous().mT for each in inputs]
        for index in range(len(inputs)):
            check(function, oracle, strided, fused, frozen=[index])


def test_saturated_gates(fused):
    w_x, w_h, *others = lstm_inputs(1, 8, 3, 8, steps=1)
    check(lstm, torch_lstm, [1e4 * w_x.sign(), 1e4 * w_h.sign(), *others], fused, [0, 1, 2, 3])


def test_softmax_at_every_width(fused):
    for rows, columns in itertools.product([1, 8, 17, 50], [1, 2, 3, 5, 8, 10, 17, 50, 63, 64]):
        logits = 10 * torch.randn(rows, columns)
        logits[::3, 1::2] = -math.inf
        check(softmax, lambda x: x.softmax(-1), [logits], fused)
        check(log_softmax, lambda x: x.log_softmax(-1), [logits], fused)
        assert not softmax(logits)[::3, 1::2].any()
    check(softmax, lambda x: x.softmax(-1), [torch.randn(3, 65)], fused=False)
    check(softmax, lambda x: x.softmax(-1), [torch.randn(5, 4, 30).mT], fused)


def test_cross_entropy_at_every_width(fused):
    def oracle(logits, labels):
        return functional.cross_entropy(logits.mT, labels, reduction="none").sum(-1)

    for rows, group, columns in itertools.product([1, 17], [1, 3], [1, 2, 5, 16, 50, 64]):
        logits = (5 * torch.randn(rows, group, columns)).round() * 20 ** (rows == 17)
        labels = torch.randint(columns, (rows, group)) // 2 * 2
        logits[::3, :, 1::2] = -math.inf
        ours = partial(lambda x, labels: cross_entropy(x, labels)[0], labels=labels)
        check(ours, partial(oracle, labels=labels), [logits], fused)
        right, (_, acc, acc_attr) = logits.argmax(-1) == labels, cross_entropy(logits, labels)
        assert torch.equal(acc, right.all(-1).float())
        assert torch.equal(acc_attr, right.double().sum(-1) / group)
    for label in (-1, 3):
        with pytest.raises(RuntimeError, match=f"index {label} is out of bounds"):
            cross_entropy(torch.zeros(2, 3), torch.tensor([0, label]))


def test_adam_runs_its_hooks(fused):
    weight, calls = torch.ones(3, requires_grad=True), []
    optimizer, weight.grad = Adam([weight], 0.1), torch.ones(3)
    optimizer.step()
    optimizer.register_step_pre_hook(lambda *_: calls.append(weight.sum().item()))
    optimizer.step()
    assert calls[0] == pytest.approx(2.7) and weight.sum().item() == pytest.approx(2.4)


@pytest.mark.parametrize("amsgrad", [False, True])
def test_adam_is_torchs_under_a_schedule(fused, amsgrad, monkeypatch):
    start = [torch.randn(shape) for shape in [(1,), (2, 7), (3, 33, 5), (4,)]]
    ends, torch_steps, torch_step = [], [], torch.optim.Adam.step
    for kind, dtype in ((torch.optim.Adam, torch.float64), (Adam, torch.float32)):
        weights = [each.to(dtype, copy=True).requires_grad_() for each in start]
        optimizer = kind(weights, 0.05, weight_decay=0.1)
        optimizer.param_groups[0].update(betas=(0.8, 0.95), amsgrad=amsgrad)
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
        for step in range(20):
            optimizer.zero_grad()
            # The last weight has a gradient in every other step only.
            sum((3 * each).sin().sum() for each in weights[: 4 - step % 2]).backward()
            optimizer.step()
            schedule.step()
        ends.append((weights, optimizer.state_dict()["state"]))
        counted = lambda *args: torch_steps.append(torch_step(*args))  # noqa: E731
        monkeypatch.setattr(torch.optim.Adam, "step", counted)
    torch.testing.assert_close(*ends, rtol=0, atol=2e-5, check_dtype=False)
    assert len(torch_steps) == (1 if fused and not amsgrad else 20)


def test_adam_follows_weights_and_moments_that_move(fused):
    ends = []
    for kind in (torch.optim.Adam, Adam):
        weight = torch.linspace(-1, 1, 12).view(3, 4).requires_grad_()
        optimizer, left_behind = kind([weight], 0.05), []
        for step in range(9):
            optimizer.zero_grad()
            (3 * weight).sin().sum().backward()
            optimizer.step()
            if step == 2:
                optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
            elif step == 4:
                left_behind.append(weight.data)
                weight.data = weight.data.clone()
            elif step == 6:
                weight, optimizer = copy.deepcopy((weight, optimizer))
        ends.append(weight)
    torch.testing.assert_close(*ends)


def test_harden_takes_the_first_largest_as_argmax_does(fused):
    values = torch.tensor([-math.inf, -1, 0, 0, 2, 2, math.inf, math.nan])
    for rows, columns in itertools.product([1, 9, 200], [1, 2, 5, 10, 64, 65]):
        scores = values[torch.randint(len(values), (columns, rows))].T
        assert torch.equal(harden(scores), functional.one_hot(scores.argmax(-1), columns).float())


def test_a_run_gets_the_same_bits_beside_a_diverged_one(fused):
    if not fused:
        pytest.skip("torch's rounding may depend on the size of the stack")
    one_step = [each.squeeze(0) for each in lstm_inputs(5, 7, 10, 5, steps=1)]
    for function, inputs in [
        (lambda *args: dense(*args, True), dense_inputs(5, 7, 10, 5)),
        (lambda w, h, x, *first: lstm(w, h, x[None], *first)[0], one_step),
        (softmax, [torch.randn(5, 7, 5)]),
        (log_softmax, [torch.randn(5, 7, 5)]),
    ]:
        inputs[0][::2, :, 1] = math.nan
        together, apart = function(*inputs), function(*(each[1::2] for each in inputs))
        assert torch.equal(together[1::2], apart)
        assert together[::2].isnan().any(-1).all()


def test_shapes_that_dont_fit_never_reach_c(fused):
    x, weight, bias = dense_inputs(2, 3, 4, 5)
    for args in [
        (x[:1], weight, bias),
        (x[..., :3], weight, bias),
        (x, weight, bias[..., :4]),
        (x.long().abs(), weight, bias),
    ]:
        with pytest.raises(RuntimeError):
            dense(*args)
    w_x, w_h, x, hidden, cell = lstm_inputs(2, 3, 4, 5)
    for args in [(w_x[:1], w_h, x, hidden, cell), (w_x, w_h, x, hidden[:, :2], cell)]:
        with pytest.raises(RuntimeError):
            lstm(*args)
    assert dense(*dense_inputs(2, 0, 4, 5)).shape == (2, 0, 5)
    assert dense(*(each.double() for each in dense_inputs(2, 3, 4, 5))).dtype == torch.float64


@pytest.mark.parametrize(
    "stale", [SimpleNamespace(), SimpleNamespace(interface_version=lambda: -1)]
)
def test_a_build_of_older_source_is_left_unused(use_builds, stale, capsys):
    use_builds({"baseline": stale})
    check(softmax, lambda x: x.softmax(-1), [torch.randn(3, 5)], fused=False)
    assert "reinstall compolab" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*torch.jit.script", "ignore:There is a performance drop")
def test_other_kinds_of_derivative_go_through_torch(fused):
    def derivatives(function, inputs):
        functional_api = torch.autograd.functional

        def loss(*args):
            return function(*args).sin().sum()

        with forward_ad.dual_level():
            dual = loss(*(forward_ad.make_dual(x, x.cos()) for x in inputs))
            forward = forward_ad.unpack_dual(dual).tangent
        return [
            *functional_api.vhp(loss, inputs, tuple(x.cos() for x in inputs))[1],
            *functional_api.jacobian(function, inputs, vectorize=True),
            torch.func.grad(loss)(*inputs),
            torch.vmap(function)(*(x[None] for x in inputs)),
            forward,
        ]

    def two_steps(w_x, w_h, x, cell):
        return lstm(w_x, w_h, x, None, cell)[-1]

    for function, inputs in [
        (lambda *args: dense(*args, True), dense_inputs(2, 3, 4, 5)),
        (two_steps, lstm_inputs(2, 3, 4, 5, steps=2)[:4]),
        (gru_step, (torch.randn(2, 9), torch.randn(2, 9), torch.randn(2, 3))),
        (softmax, (torch.randn(3, 5),)),
        (log_softmax, (torch.randn(3, 5),)),
        (lambda x: cross_entropy(x, torch.tensor([[0, 4, 2]]))[0], (torch.randn(1, 3, 5),)),
        (lambda x: x * harden(x), (torch.randn(3, 5),)),
        (straight_through, (torch.randn(3, 5),)),
        (partial(topographic_loss, batch_dim=1), (torch.randn(2, 6, 4), torch.randn(2, 6, 3))),
    ]:
        wanted = derivatives(function, tuple(x.double() for x in inputs))
        got = derivatives(function, inputs)
        torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-4, check_dtype=False)
