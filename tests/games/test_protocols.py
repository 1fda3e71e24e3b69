"""The L2 term's norm, the KL's schedule, class input and pretrained vision."""

import csv
import shutil
from itertools import product

import numpy as np
import pytest
import torch

from compolab.engine import Callback
from compolab.experiments.report.study import read_study
from games import load_run, transmit
from games.parts import pretraining


def test_plain_norms_pull_each_agent_toward_zero_at_a_constant_speed(lab):
    def step(flags):
        stack = lab.stack("symbolic", f"--optimizer sgd --lr 1 {flags}", [{}, {"random_seed": 2}])
        before = {name: values.detach().clone() for name, values in stack.game.named_parameters()}
        stack.game(*next(iter(stack.batches.training(1))))[0].backward()
        stack.optimizer.step()
        return before, dict(stack.game.named_parameters())

    (start, bare), (_, plain) = step("--l2 0"), step("--l2 0.5 --l2_norm plain")
    for agent, run in product(("sender", "receiver"), (0, 1)):
        names = [name for name in start if agent in name]
        norm = np.linalg.norm(np.concatenate([start[name][run].flatten() for name in names]))
        for name in names:
            pull = 0.5 * start[name][run] / norm
            torch.testing.assert_close(plain[name][run], bare[name][run] - pull)


@pytest.mark.slow
def test_the_kl_falls_in_a_line_also_in_a_resumed_run(lab, engine):
    class Weights(Callback):
        def on_train_begin(self, trainer):
            trainer.game.unpressed.register_forward_pre_hook(self.note)

        def note(self, game, _):
            if game.training:
                seen.append(game.kl)

    flags = f"--engine {engine} --kl_start 0.5 --kl 0.1 --kl_updates 4 --updates_per_epoch 3"
    for start_epoch in (0, 1):
        seen, trainer = [], lab.stack("symbolic", flags).trainer([Weights()])
        trainer.start_epoch = start_epoch
        trainer.train(2)
        assert seen == pytest.approx([0.5, 0.4, 0.3, 0.2, 0.1, 0.1][3 * start_epoch :])


def test_kl_alone_replaces_a_presets_schedule(lab, monkeypatch):
    presets = type(lab.run("symbolic").options).PRESETS
    monkeypatch.setitem(presets, "paper", presets["paper"] | {"kl_start": 0.5, "kl_updates": 9})
    for flags, updates in {"": 9, "--kl 0.2": 0, "--kl 0.2 --kl_start 1": 9}.items():
        assert lab.run("symbolic", f"--preset paper {flags}").options.kl_updates == updates


def messages(folder):
    with (folder.path / "language.csv").open() as file:
        return [
            (row[:-2], [int(symbol) for symbol in row[-2].split()], int(row[-1]))
            for row in list(csv.reader(file))[1:]
        ]


@pytest.mark.slow
def test_class_input_is_one_one_hot_for_each_meaning(lab):
    flags = "--encoding class --features object_hue,shape,floor_hue --eval_messages argmax"
    inputs = lab.stack("symbolic", flags).batches.all_objects.inputs(torch.arange(64)[None])
    assert torch.equal(inputs[0], torch.eye(64))
    folder = lab.train("symbolic", flags)
    run, said = load_run(folder.path), messages(folder)
    assert len({tuple(message) for _, message, _ in said}) > 3
    assert all(run.describe(meaning) == message for meaning, message, _ in said)


@pytest.fixture
def pictures(tmp_path, monkeypatch):
    """Writes 12 images of each of 3 × 3 meanings, and gives the flags to pretrain on them."""
    monkeypatch.setenv("COMPOLAB_CACHE", str(tmp_path / "cache"))
    labels = np.array(list(product(range(3), range(3))) * 12)
    images = np.random.default_rng(0).integers(60, size=(len(labels), 12, 12, 3), dtype=np.uint8)
    for image, (colour, row) in zip(images, labels, strict=True):
        image[4 * row : 4 * row + 4, :, colour] = 255

    def write(name="own", inverted=()):
        changed = images.copy()
        changed[list(inverted)] ^= 255
        np.savez(tmp_path / f"{name}.npz", images=changed, labels=labels)
        return (
            f"--dataset {tmp_path / name}.npz --vision pretrained --vision_updates 20 "
            "--train_fraction 0.75 --eval_messages argmax"
        )

    return write


@pytest.mark.slow
@pytest.mark.parametrize("scramble", ["", "--scramble_features"])
def test_vision_is_pretrained_on_no_image_that_any_run_is_tested_on(lab, pictures, scramble):
    def batches(*args):
        flags = f"{pictures(*args)} --holdout 0.25 {scramble}"
        return lab.stack("images", flags, [{}, {"random_seed": 2}]).batches

    own = batches()
    tested = np.unique(np.hstack([own.test_rows, own.zero_shot_rows])).tolist()
    trained = own.train_rows[0].tolist()
    assert sorted(tested + trained) == list(range(108))
    assert own.all_objects.meanings(own.stacked(own.zero_shot_rows))[1].unique(dim=0).shape == (
        2,
        2,
    )
    features = own.run.data.array[trained]
    assert (batches("tested", tested).run.data.array[trained] == features).all()
    assert (batches("trained", trained[:9]).run.data.array[trained[9:]] != features[9:]).any()


@pytest.mark.slow
def test_pretrained_vision_is_made_once_stays_frozen_and_describes_images(lab, pictures, capsys):
    flags = f"{pictures()} --updates_per_epoch 150 --kl 0.01"
    folder, _ = lab.train_many("images", [flags, f"{flags} --random_seed 2 --lr 0.002"], "run")
    assert capsys.readouterr().err.count("Pretraining") == 1
    assert folder.lines()[-1]["dataset"].endswith("(pretrained vision)")
    assert folder.lines()[-1]["acc_attr"] > 0.8

    batches = lab.stack("images", flags).batches
    frozen = {values.numpy().tobytes() for values in batches.run.data.vision_weights.values()}
    assert frozen < set(lab.results(folder)["weights"].values())
    images = batches.run.data.images.images(batches.stacked(batches.test_rows)[0]).numpy()
    shutil.rmtree(lab.root / "cache")
    run = load_run(folder.path)
    logged = [message for _, message, count in messages(folder) for _ in range(count)]
    assert sorted(run.describe(image) for image in images) == sorted(logged)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "pretrained"), [("images", False), ("symbolic", False), ("images", True)]
)
@pytest.mark.parametrize(("layers", "in_common"), [("separate", False), ("shared", True)])
def test_separate_layers_give_no_weight_to_two_symbols(
    lab, request, setting, pretrained, layers, in_common
):
    flags = request.getfixturevalue("pictures")() if pretrained else ""
    stack = lab.stack(setting, f"{flags} --sender_layers {layers}")
    logits = stack.game.sender(next(iter(stack.batches.training(1)))[0]).logits
    weights = list(stack.game.sender.parameters())

    def weights_of(position):
        score = logits[..., position, 0].sum()
        gradients = torch.autograd.grad(score, weights, retain_graph=True, allow_unused=True)
        return {index for index, x in enumerate(gradients) if x is not None and x.any()}

    first, second = weights_of(0), weights_of(1)
    assert len(first | second) == len(weights)
    assert bool(first & second) == in_common


def pretrain_otherwise(lab, monkeypatch):
    """As on another machine, whose rounding leads to other weights."""
    monkeypatch.setenv("COMPOLAB_CACHE", str(lab.root / "another machine"))
    monkeypatch.setattr(pretraining, "LEARNING_RATE", 0.002)


@pytest.mark.slow
@pytest.mark.parametrize("rival", ["", "--generation_updates 5 --receiver_updates 1"])
def test_a_pretrained_run_keeps_its_own_vision_on_another_machine(
    lab, pictures, rival, monkeypatch, capsys
):
    flags = f"{pictures()} {rival}"
    whole = lab.train("images", flags)
    half = lab.train("images", f"{flags} --n_epochs 1", "parts")
    start = shutil.copy(half.path / "checkpoint.pt", lab.root)
    shutil.copytree(half.path, lab.root / "at home")
    assert lab.results(lab.train("images", flags, "at home")) == lab.results(whole)
    transmit.main([str(whole.path), "--updates", "20"])
    curves = (whole.path / "transmission.jsonl").read_text()
    assert "checkpoint's pretrained vision" not in capsys.readouterr().err

    pretrain_otherwise(lab, monkeypatch)
    assert lab.results(lab.train("images", flags, "parts")) == lab.results(whole)
    assert "checkpoint's pretrained vision" in capsys.readouterr().err
    loaded = lab.train("images", f"{flags} --load_from_checkpoint {start}")
    assert lab.results(loaded)["weights"] == lab.results(whole)["weights"]
    transmit.main([str(whole.path), "--updates", "20"])
    assert (whole.path / "transmission.jsonl").read_text() == curves
    assert lab.results(lab.train("images", flags))["weights"] != lab.results(whole)["weights"]


@pytest.mark.slow
def test_the_runs_of_a_stack_may_each_have_their_own_vision(lab, pictures, monkeypatch):
    def stack(name, flags=""):
        pair = [f"{pictures()} --random_seed {seed} {flags}" for seed in (1, 2)]
        return [*map(lab.results, lab.train_many("images", pair, name))]

    old, _ = stack("old")
    stack("mixed", "--n_epochs 1")
    pretrain_otherwise(lab, monkeypatch)
    _, new = stack("new")
    stack("begun", "--n_epochs 1")
    shutil.copytree(lab.root / "begun1", lab.root / "mixed1", dirs_exist_ok=True)
    assert stack("mixed") == [old, new]


@pytest.mark.slow
def test_a_report_notes_runs_whose_pretraining_was_alike_but_gave_other_vision(
    lab, pictures, monkeypatch
):
    def notes_after(folder, flags):
        lab.train("images", f"{pictures()} {flags}", f"study/{folder}")
        return read_study(lab.root / "study").notes

    assert not notes_after("first", "--random_seed 1 --n_epochs 1")
    assert not notes_after("second", "--random_seed 2")
    assert not notes_after("asked to differ", "--random_seed 1 --vision_seed 3")
    pretrain_otherwise(lab, monkeypatch)
    assert not notes_after("first", "--random_seed 1")  # It goes on with its checkpoint's.
    (note,) = notes_after("other cell", "--random_seed 1 --noise 0.3")
    assert "pretrained vision" in note and "(2 runs) and" in note and "(1 run)" in note


@pytest.mark.parametrize(
    ("setting", "flags", "cause"),
    [
        ("images", "--encoding class", "needs --dataset symbolic"),
        ("symbolic", "--vision pretrained", "needs images"),
        ("images", "--vision pretrained --tile 8", "use --vision learned"),
        ("images", "--vision_seed 3", "needs --vision pretrained"),
    ],
)
def test_flags_that_could_not_apply_are_refused(lab, refused, setting, flags, cause):
    assert cause in refused(lab.train, setting, flags)
