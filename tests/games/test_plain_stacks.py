"""Games of plain torch modules in a stack, against the same modules run by torch alone."""

import copy
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from compolab.engine import Callback
from compolab.files.runs import RunFolder
from compolab.stacked.plain import PlainStack, tensors_in
from compolab.stacked.streams import Streams
from games import Data, Game, GameSpec, Sender, SenderOptions, flag, load_run
from games.parts.tasks import NameAttributes
from games.runner.memory import bytes_per_run
from games.runner.preparing import prepare
from games.runner.stacking import stacking_of


class Calls(nn.Module):
    """A layer, and how to call it on x (B, L, 8)."""

    def __init__(self, layer, call=lambda layer, x: layer(x)):
        super().__init__()
        self.layer, self.call = layer, call

    def forward(self, x):
        return self.call(self.layer, x)


def two_steps(cell, x):
    return cell(x[:, 1], cell(x[:, 0]))


def masked(attention, x):
    return attention(x, x, x, key_padding_mask=x[..., 0] > 1.5, need_weights=False)[0]


def causal(layer, x):
    mask = nn.Transformer.generate_square_subsequent_mask(x.shape[1])
    return layer(x, mask, is_causal=True)


class Averaging(nn.Linear):
    def __init__(self):
        super().__init__(8, 8)
        self.register_buffer("mean", torch.zeros(8))

    def forward(self, x):
        self.mean = 0.9 * self.mean + 0.1 * x.mean((0, 1))
        return super().forward(x - self.mean)


LAYERS = {
    "assigned buffer": lambda: Calls(Averaging()),
    "linear": lambda: Calls(nn.Sequential(nn.Linear(8, 70), nn.ELU(), nn.Linear(70, 3, False))),
    "other ELU": lambda: Calls(nn.Sequential(nn.Linear(8, 5), nn.ELU(0.5), nn.ELU(inplace=True))),
    "embedding": lambda: Calls(nn.Embedding(8, 4, padding_idx=0), lambda e, x: e(x.argmax(-1))),
    "batch norm": lambda: Calls(nn.BatchNorm1d(3)),
    "layer norm": lambda: Calls(nn.LayerNorm(8)),
    "group norm": lambda: Calls(nn.GroupNorm(1, 3)),
    "convolution": lambda: Calls(nn.Sequential(nn.Conv1d(3, 4, 3), nn.MaxPool1d(2))),
    "dropout": lambda: Calls(nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.3, inplace=True))),
    "channel dropout": lambda: Calls(nn.Sequential(nn.Linear(8, 8), nn.Dropout1d(0.3))),
    "noise": lambda: Calls(nn.Linear(8, 8), lambda f, x: f(x + torch.randn(x.shape))),
    "gumbel": lambda: Calls(nn.Linear(8, 8), lambda f, x: F.gumbel_softmax(f(x), hard=True)),
    "GRU cell": lambda: Calls(nn.GRUCell(8, 20), two_steps),
    "GRU cell, no bias": lambda: Calls(nn.GRUCell(8, 5, bias=False), two_steps),
    "LSTM cell": lambda: Calls(nn.LSTMCell(8, 5), two_steps),
    "RNN cell": lambda: Calls(nn.RNNCell(8, 5, nonlinearity="relu"), two_steps),
    "GRU": lambda: Calls(nn.GRU(8, 5, 2, batch_first=True, bidirectional=True)),
    "LSTM": lambda: Calls(nn.LSTM(8, 5, 2, dropout=0.2)),
    "RNN": lambda: Calls(nn.RNN(8, 5, bias=False)),
    "attention": lambda: Calls(nn.MultiheadAttention(8, 2, 0.2), lambda a, x: a(x, x, x)),
    "masked attention": lambda: Calls(nn.MultiheadAttention(8, 2, batch_first=True), masked),
    "Transformer": lambda: Calls(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)),
    "causal": lambda: Calls(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), causal),
}


@pytest.fixture(autouse=True)
def one_thread():
    """As in a run, where the C kernels then take part."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize("kind", LAYERS)
def test_each_run_gets_what_torch_gives_it_alone(kind):
    torch.manual_seed(0)
    alone, inputs = [LAYERS[kind]() for _ in range(3)], torch.randn(3, 6, 3, 8)
    models, streams = copy.deepcopy(alone), Streams(range(3), torch.device("cpu"))
    streams.torch_generators = [torch.Generator().manual_seed(run) for run in range(3)]
    stacked = PlainStack(models, streams).for_each_run(models[0].forward)

    def play(model, forward, x):
        outputs = tensors_in([forward(x), forward(2 * x)])
        sum(each.sin().sum() for each in outputs).backward()
        model.eval()
        with torch.no_grad():
            outputs += tensors_in(forward(x))
        return [*outputs, *(x.grad for x in model.parameters()), *model.buffers()]

    found = play(models[0], stacked, inputs)
    for run, model in enumerate(alone):
        torch.manual_seed(run)
        expected = play(model, model, inputs[run])
        torch.testing.assert_close([x[run] for x in found], expected, atol=3e-5, rtol=1e-4)


@dataclass(frozen=True, kw_only=True)
class PlainOptions(SenderOptions):
    PRESETS: ClassVar = {
        "default": {"vocab_size": 4, "train_fraction": 0.75, "optimizer": "sgd", "lr": 0.05}
    }
    recurrent: bool = flag(False, bool, "a sender of the user's own")
    rate: float = flag(0.2, float, "of dropout", per_run=True)


class Speaker(nn.Module):
    stepwise = True

    def __init__(self, hidden_layer, estimator):
        super().__init__()
        self.hidden_layer, self.estimator, self.eos = hidden_layer, estimator, estimator.eos
        self.cell, self.logits_layer = nn.GRUCell(4, 16), nn.Linear(16, 4)

    def forward(self, x, aux_input=None):
        state, said, logits = self.hidden_layer(x), x.new_zeros(len(x), 4), []
        noise = self.estimator.noise((len(x), 2, 4))
        for gumbel in noise.unbind(1):
            state = self.cell(said, state)
            logits.append(self.logits_layer(state))
            said = F.one_hot((logits[-1] + gumbel).argmax(-1), 4).float()
        return self.estimator.sample(torch.stack(logits, 1), noise)


class Listener(nn.Sequential):
    def forward(self, message, receiver_input=None, aux_input=None):
        return super().forward(message.flatten(1))


class PlainGame(Game):
    def __init__(self, options, setup, last=None):
        hidden = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.Dropout(options.rate[0]))
        logits = nn.Sequential(nn.Linear(16, 8), nn.Unflatten(1, (2, 4)))
        estimator = setup.estimator()
        sender = (
            Speaker(hidden, estimator) if options.recurrent else Sender(hidden, logits, estimator)
        )
        listener = Listener(nn.Linear(setup.message_size, 8), nn.LayerNorm(8), last or nn.Tanh())
        super().__init__(sender, listener, self.own_loss)
        self.scale = 1 if options.is_population else nn.Parameter(torch.rand(()) + 1)

    def own_loss(self, _input, _message, _receiver_input, answer, labels, _aux_input):
        logits = self.scale * answer.view(-1, 2, 4).transpose(1, 2)
        right = (logits.argmax(1) == labels).float()
        losses = F.cross_entropy(logits, labels, reduction="none").mean(1)
        return losses, {"acc": right.prod(1), "acc_attr": right.mean()}

    def objective(self, task_loss, message):
        return task_loss + 0.01 * self.receiver[0].weight.square().sum()


def grid(options):
    first, second = np.indices((4, 4)).reshape(2, -1)
    return Data.from_columns("grid", {"first": first, "second": second})


SPEC = GameSpec(PlainOptions, grid, PlainGame)
MEMBERS = ["--random_seed 3", "--random_seed 4 --noise 0.2", "--random_seed 5 --noise 0.1 --ct 0.5"]


def train(spec, root, members, flags=""):
    short = "--n_epochs 2 --updates_per_epoch 6 --batch_size 16 --no_cuda"
    folders = [root / member.split()[1] for member in members]
    spec.main_many(
        [
            f"{short} {flags} {member} --out_dir {folder}".split()
            for member, folder in zip(members, folders, strict=True)
        ]
    )
    return [RunFolder(folder) for folder in folders]


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        "--straight_through 0.5 --loss uniform_symbols --holdout 0.25",
        "--recurrent --estimator reinforce --variable_length --receiver_reset 5",
        "--recurrent --generation_updates 5 --receiver_updates 2 --imitation_updates 3",
        "--estimator exact",
        "--senders 2 --receivers 3",
    ],
)
def test_a_run_logs_and_stores_the_same_alone_and_in_a_stack(tmp_path, flags):
    together = train(SPEC, tmp_path / "stack", MEMBERS, flags)
    assert [len(x.config()["execution"]["stack"]) for x in together] == [3, 3, 3]
    assert len({x.lines()[-1]["loss"] for x in together}) == 3
    for member, folder in list(zip(MEMBERS, together, strict=True))[1:]:
        (alone,) = train(SPEC, tmp_path / "alone", [member], flags)
        assert folder.lines()[-1] == pytest.approx(alone.lines()[-1], abs=1e-4)
        found, expected = (load_run(x.path, SPEC).game.state_dict() for x in (folder, alone))
        torch.testing.assert_close(found, expected, atol=2e-5, rtol=1e-3)


@pytest.mark.slow
def test_a_stack_with_dropout_resumes_exactly(tmp_path, lab, engine):
    flags = f"--engine {engine} --optimizer adam --n_epochs"
    train(SPEC, tmp_path / "parts", MEMBERS, f"{flags} 1")
    parts, whole = (train(SPEC, tmp_path / x, MEMBERS, f"{flags} 2") for x in ("parts", "whole"))
    assert list(map(lab.results, parts)) == list(map(lab.results, whole))


@pytest.mark.slow
def test_runs_that_differ_in_a_flag_of_the_users_stay_apart(tmp_path):
    folders = train(SPEC, tmp_path, [*MEMBERS[:2], "--random_seed 5 --rate 0.5"], "--n_epochs 1")
    assert [len(x.config()["execution"]["stack"]) for x in folders] == [2, 2, 1]


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


class Projecting(nn.Module):
    def __init__(self):
        super().__init__()
        self.matrix = torch.randn(8, 8)

    def forward(self, x):
        return x @ self.matrix


class Rarely(nn.Module):
    def forward(self, x):
        return -x if np.random.random() < 1e-9 else x


class Jittering(NameAttributes):
    def batch(self, rows, objects):
        x, labels, *_ = super().batch(rows, objects)
        return x + torch.rand(x.shape), labels, None, None


def ending_in(make):
    return {"build": lambda options, setup: PlainGame(options, setup, make(options))}


def decaying_matrices(options, weights):
    groups = [[x for x in weights if (x.dim() > 1) == is_matrix] for is_matrix in (True, False)]
    return torch.optim.SGD([{"params": groups[0], "weight_decay": 1e-6}, {"params": groups[1]}])


def clipping(options, weights):
    def clip(*_):
        nn.utils.clip_grad_norm_(weights, 100.0)

    optimizer = torch.optim.SGD(weights)
    optimizer.register_step_pre_hook(clip)
    return optimizer


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (ending_in(lambda options: Branching()), "its Branching fails"),
        (ending_in(lambda options: Projecting()), "receiver.2 (Projecting) gives other"),
        (ending_in(lambda options: nn.LeakyReLU(options.noise[0])), "receiver.2.negative_slope"),
        (ending_in(lambda options: Rarely()), "NumPy"),
        ({"task": lambda options: Jittering()}, "its task's batch"),
        ({"callbacks": lambda options, game: [Callback()]}, "its callback Callback"),
        ({"optimizer": decaying_matrices}, "groups the weights"),
        ({"optimizer": clipping}, "its gradient"),
    ],
)
def test_what_a_stack_would_change_is_named(tmp_path, change, cause):
    run = prepare(replace(SPEC, **change), ["--no_cuda", "--out_dir", str(tmp_path)])
    assert stacking_of(run).size == 1 and cause in stacking_of(run).obstacle


@pytest.mark.slow
def test_a_game_that_cannot_be_stacked_says_so_and_trains_all_the_same(tmp_path, capsys):
    spec = replace(SPEC, **ending_in(lambda options: Branching()))
    folders = train(spec, tmp_path, MEMBERS[:2], "--n_epochs 1")
    assert [len(x.config()["execution"]["stack"]) for x in folders] == [1, 1]
    assert all(x.status()["state"] == "finished" for x in folders)
    assert capsys.readouterr().err.count("a seed at a time, because its Branching") == 1


def test_a_lazy_module_is_refused_in_one_line(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        train(replace(SPEC, **ending_in(lambda options: nn.LazyLinear(8))), tmp_path, MEMBERS[:1])
    (line,) = capsys.readouterr().err.splitlines()
    assert "receiver.2.weight is in a lazy module" in line


def test_a_loss_that_is_nan_for_some_test_objects_fails_the_run(tmp_path):
    class Spoilt(PlainGame):
        def objective(self, task_loss, message):
            is_first = torch.arange(len(task_loss)) == 0
            return task_loss if self.training else task_loss.masked_fill(is_first, torch.nan)

    with pytest.raises(SystemExit, match="1"):
        train(replace(SPEC, build=Spoilt), tmp_path, MEMBERS[:2], "--n_epochs 1")
    assert RunFolder(tmp_path / "4").config()["execution"]["slot"] == 1
    assert RunFolder(tmp_path / "4").status()["state"] == "failed"


@pytest.mark.slow
def test_a_large_game_gets_smaller_stacks(tmp_path, monkeypatch):
    spec = replace(SPEC)
    one = bytes_per_run(prepare(spec, ["--batch_size", "16", "--no_cuda"]))
    monkeypatch.setattr("games.runner.stacking.MAX_STACK_BYTES", int(2.5 * one))
    folders = train(spec, tmp_path, MEMBERS, "--n_epochs 1")
    assert sorted(len(x.config()["execution"]["stack"]) for x in folders) == [1, 2, 2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layer", "size"), [(nn.Linear(8, 8).requires_grad_(False), 1), (nn.Tanh(), 2)]
)
def test_a_module_that_all_runs_share_is_left_as_it_is(tmp_path, layer, size):
    x, spec = torch.ones(8), replace(SPEC, **ending_in(lambda options: layer))
    before = layer(x)
    folders = train(spec, tmp_path, MEMBERS[:2], "--n_epochs 1")
    assert [len(each.config()["execution"]["stack"]) for each in folders] == [size, size]
    assert torch.equal(layer(x), before)


@pytest.mark.slow
def test_a_loss_may_be_a_module_with_weights(tmp_path):
    class Scaled(nn.Linear):
        def forward(self, _input, _message, _receiver_input, answer, labels, _aux_input):
            return NameAttributes().loss(None, None, None, super().forward(answer), labels, None)

    def build(options, setup):
        game = PlainGame(options, setup)
        return Game(game.sender, game.receiver, Scaled(8, 8))

    spec = replace(SPEC, build=build)
    _, stacked = train(spec, tmp_path / "stack", MEMBERS[:2])
    (alone,) = train(spec, tmp_path / "alone", MEMBERS[1:2])
    assert stacked.config()["execution"]["slot"] == 1
    assert stacked.lines()[-1] == pytest.approx(alone.lines()[-1], abs=1e-4)
