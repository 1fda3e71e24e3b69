import sys
from pathlib import Path
from types import ModuleType

import pytest
import torch
from torch import nn
from torch.nn.functional import one_hot

from compolab.engine.interactions import SENT_MESSAGE
from compolab.errors import InputError
from compolab.metrics.summary import language_metrics

MEANINGS = torch.cartesian_prod(torch.arange(4), torch.arange(4))
INPUTS = one_hot(MEANINGS).flatten(1).float()
PERFECT = MEANINGS + 1


class Agent(nn.Linear):
    def forward(self, x, *_):
        return super().forward(x) * 5


def loss(sender_input, _message, _receiver_input, output, _labels, _aux_input):
    return (output - sender_input).square().mean(-1), {}


def egg_game(egg, kind):
    sender, receiver = Agent(8, 6), Agent(6, 8)
    if kind == "symbol":
        return egg.SymbolGameGS(egg.GumbelSoftmaxWrapper(sender), receiver, loss)
    if kind == "gs":
        sender = egg.RnnSenderGS(sender, 5, 4, 6, max_len=3, temperature=1.0)
        return egg.SenderReceiverRnnGS(sender, egg.RnnReceiverGS(receiver, 5, 4, 6), loss)
    sender = egg.RnnSenderReinforce(sender, 5, 4, 6, max_len=3)
    receiver = egg.RnnReceiverDeterministic(receiver, 5, 4, 6)
    return egg.SenderReceiverRnnReinforce(sender, receiver, loss)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["train", "validation"])
@pytest.mark.parametrize("kind", ["symbol", "gs", "reinforce"])
def test_real_saved_interactions(egg, tmp_path, measure, kind, mode):
    from egg.core.callbacks import InteractionSaver

    game, data = egg_game(egg, kind), [(INPUTS, MEANINGS)] * 2
    saver = InteractionSaver([1], [1], checkpoint_dir=str(tmp_path))
    optimizer = torch.optim.Adam(game.parameters())
    egg.Trainer(game, optimizer, data, validation_data=data, callbacks=[saver]).train(1)
    path = tmp_path / "interactions" / mode / "epoch_1" / "interaction_gpu0"

    with torch.serialization.safe_globals([egg.Interaction]):
        message = torch.load(path).message
    ids = message.argmax(-1) if message.is_floating_point() else message
    eos = None if kind == "symbol" else 0
    expected = language_metrics(MEANINGS.repeat(2, 1), ids, eos)
    assert expected["entropy"] > 0

    report = measure(path)
    assert report["eos"] == (None if eos is None else "0")
    for key in ("topsim", "posdis", "bosdis", "entropy"):
        assert report["metrics"][key]["value"] == pytest.approx(expected[key])


@pytest.fixture
def interaction(tmp_path, monkeypatch):
    """Save fields under EGG's class name, then make EGG impossible to import."""

    def save(**fields):
        module = ModuleType("egg.core.interaction")
        module.Interaction = type("Interaction", (), {"__module__": module.__name__})
        logs = module.Interaction()
        vars(logs).update(fields)
        names = ("egg", "egg.core", module.__name__)
        for name in names:
            monkeypatch.setitem(sys.modules, name, module)
        torch.save(logs, tmp_path / "interaction_gpu0")
        for name in names:
            monkeypatch.setitem(sys.modules, name, None)
        return tmp_path / "interaction_gpu0"

    return save


def test_without_egg_the_message_sent_is_scored(interaction, values):
    path = interaction(
        sender_input=INPUTS, message=PERFECT.flip(0) // 2, aux_input={SENT_MESSAGE: PERFECT}
    )
    assert values(path)["topsim_hamming"] == pytest.approx(1)


def test_flags_choose_the_meanings_and_the_end(interaction, measure):
    path = interaction(sender_input=INPUTS, labels=MEANINGS % 2, message=PERFECT)
    assert measure(path)["meanings"] == 4
    assert measure(path, "--meanings=sender_input")["meanings"] == 16
    assert measure(path, "--eos=1")["messages"] == 13


CANDIDATES = INPUTS[(torch.arange(16)[:, None] + torch.tensor([5, 0, 10])) % 16]


@pytest.mark.parametrize("labels", [torch.ones(16).long(), torch.eye(3)[[1] * 16]])
def test_one_target_among_candidates_is_the_meaning(interaction, measure, labels):
    turns = [(row, row % 3) for row in range(16)]
    shown = torch.stack([CANDIDATES[row].roll(turn, 0) for row, turn in turns])
    if labels.ndim == 1:
        labels = (labels + torch.arange(16)) % 3
    else:
        labels = torch.stack([labels[row].roll(turn) for row, turn in turns])
    path = interaction(sender_input=shown, receiver_input=shown, labels=labels, message=PERFECT)
    report = measure(path)
    assert (report["meanings"], report["metrics"]["topsim"]["value"]) == (16, pytest.approx(1))
    assert "targets" in report["notes"][0]
    with pytest.raises(InputError, match="where the targets are"):
        measure(path, "--meanings=labels")


def test_several_targets_mean_what_they_have_in_common(interaction, measure):
    # "Red things", "blue things", "cubes", "balls", and "the red cube".
    targets = torch.tensor([[0, 1], [4, 6], [0, 8], [5, 13], [0, 0]])
    shown = INPUTS[torch.cat([targets, torch.full((5, 1), 15)], dim=1)]
    concepts = [[0, 9], [1, 9], [9, 0], [9, 1], [0, 0]]
    mask, message = torch.tensor([[1.0, 1, 0]] * 5), torch.tensor(concepts) + 1
    report = measure(interaction(receiver_input=shown, labels=mask, message=message))
    assert report["attributes"] == {"a0": 3, "a1": 3}
    assert report["metrics"]["topsim_hamming"]["value"] == pytest.approx(1)


SPOTS = torch.rand(32, 6, generator=torch.Generator().manual_seed(0)).argsort()


@pytest.mark.parametrize("labels", [SPOTS < 3, SPOTS[:, :2], torch.tensor([[1.0, 1, 0, 0]] * 32)])
def test_positions_are_no_meanings_where_no_candidates_are_logged(interaction, values, labels):
    inputs, message = INPUTS.repeat(2, 1), PERFECT.repeat(2, 1)
    path = interaction(sender_input=inputs, labels=labels, message=message)
    assert values(path)["topsim"] == pytest.approx(1)


def test_labels_stay_the_meanings_of_a_sender_that_sees_a_part(interaction, measure):
    path = interaction(sender_input=INPUTS[:, :4], labels=MEANINGS, message=PERFECT)
    assert measure(path)["meanings"] == 16


def test_advice_is_never_the_flag_that_was_given(interaction, measure):
    path = interaction(sender_input=torch.ones(16, 3, 8, 8) / 2, message=PERFECT)
    with pytest.raises(InputError, match="--attributes ''") as error:
        measure(path, "--meanings=labels")
    assert "--meanings labels" not in str(error.value)
    assert measure(path, "--attributes=")["metrics"]["entropy"]["value"] == pytest.approx(4)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"sender_input": torch.ones(16, 3, 8, 8) / 2, "message": PERFECT}, "--meanings labels"),
        ({"labels": MEANINGS}, "holds no message"),
        ({"labels": MEANINGS, "message": "text"}, "no language to score"),
    ],
)
def test_an_interaction_with_no_language_says_so(interaction, measure, fields, cause):
    with pytest.raises(InputError, match=cause):
        measure(interaction(**fields))


def test_pickled_code_is_refused_and_never_run(interaction, measure, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(InputError, match="could run code"):
        measure(interaction(labels=MEANINGS, message=PERFECT, aux={"x": Touch()}))
    assert not (tmp_path / "ran").exists()


def test_other_files_are_named_for_what_they_are(tmp_path, saved, measure):
    torch.save({"weight": INPUTS}, tmp_path / "model.pt")
    with pytest.raises(InputError, match="holds a dict"):
        measure(tmp_path / "model.pt")
    with pytest.raises(InputError, match="cut short"):
        measure(saved((tmp_path / "model.pt").read_bytes()[:-50], "short.pt"))
