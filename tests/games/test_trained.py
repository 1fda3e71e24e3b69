import csv

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from compolab.errors import InputError
from games import load_run, transmit
from games.runner.transmission import teach

BRIEF = "--n_epochs 1 --updates_per_epoch 50 --lr 0.005"


def language(folder):
    with (folder.path / "language.csv").open() as file:
        rows = list(csv.DictReader(file))
    return [
        (row, [int(x) for x in row.pop("message").split()], int(row.pop("count"))) for row in rows
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("setting", "flags"), [("symbolic", ""), ("linear", "--n_values 4,5,6")])
def test_a_loaded_run_says_and_understands_what_it_logged(lab, setting, flags):
    folder = lab.train(setting, f"{flags} --n_epochs 1 --updates_per_epoch 40 --lr 0.01")
    run, rows = load_run(str(folder.path)), language(folder)
    for meaning, message, _ in rows:
        indices = [run.attributes[name].index(value) for name, value in meaning.items()]
        assert run.describe(meaning) == run.describe(indices) == message
        assert (
            run.describe(list(meaning.values())) == run.describe(torch.tensor(indices)) == message
        )
    right = [run.read(message) == meaning for meaning, message, _ in rows]
    assert 0 < np.mean(right) == pytest.approx(folder.lines()[-1]["acc"])


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["symbolic", "recurrent"])
def test_a_loaded_run_has_its_agents_and_language_and_takes_batches(lab, setting):
    folder = lab.train(setting, "--n_epochs 1 --updates_per_epoch 30")
    run, rows = load_run(folder.path), language(folder)
    meanings, messages, _ = map(list, zip(*rows, strict=True))
    assert run.language.to_dict("records") == [
        meaning | {"message": tuple(message), "count": count} for meaning, message, count in rows
    ]
    assert run.describe(meanings * 20) == messages * 20  # More than one batch holds.
    assert run.describe(run.language) == messages
    zeros = np.zeros((3, len(run.attributes)), int)
    assert run.describe(zeros) == [run.describe(zeros[0])] * 3
    one_by_one = [run.read(message) for message in messages]
    assert run.read(messages) == run.read(run.language.message) == one_by_one
    assert run.read(torch.tensor(messages)) == one_by_one
    stored = torch.load(folder.path / "checkpoint.pt", weights_only=True)["model"]
    for agent in ("sender", "receiver"):
        name, weights = next(getattr(run, agent).named_parameters())
        assert torch.equal(weights[0], stored[f"{agent}.{name}"])


@pytest.mark.slow
def test_held_out_messages_are_stored_with_whether_they_were_understood(lab):
    flags = [f"--holdout 0.25 {BRIEF} --random_seed {seed}" for seed in (1, 2)]
    for folder in lab.train_many("symbolic", flags, "run"):
        run, table = load_run(folder.path), pd.read_csv(folder.path / "held_out.csv")
        meanings = table[list(run.attributes)].to_dict("records")
        assert len(meanings) == 4 and table.merge(run.language, on=list(run.attributes)).empty
        messages = run.describe(meanings)
        assert list(table.message) == [" ".join(map(str, message)) for message in messages]
        right = np.equal(run.read(messages), meanings)
        assert list(table.understood) == list(right * table["count"])
        assert right.mean() == folder.lines()[-1]["zero_shot_acc"]


@pytest.mark.slow
def test_zero_shot_accuracy_is_that_on_the_combinations_never_seen(lab):
    folder = lab.train("symbolic", f"--holdout 0.25 {BRIEF}")
    run, seen = load_run(folder.path), [meaning for meaning, *_ in language(folder)]
    hues, shapes = run.attributes.values()
    unseen = [m for h in hues for s in shapes if (m := {"object_hue": h, "shape": s}) not in seen]
    right = [run.read(run.describe(m))[name] == m[name] for m in unseen for name in m]
    assert len(unseen) == 4
    assert folder.lines()[-1]["zero_shot_acc_attr"] == pytest.approx(np.mean(right))


@pytest.mark.slow
def test_a_loaded_run_describes_images_whichever_kernel_trained_it(lab):
    flags = "--train_fraction 0.9999 --n_epochs 1 --batch_size 8"
    batches = lab.stack("images", flags).batches
    images = batches.all_objects.inputs(batches.stacked(batches.test_rows))[0].numpy()
    for kernel in ("torch", "auto"):
        folder = lab.train("images", f"{flags} --kernel {kernel}")
        run = load_run(folder.path)
        said = [run.describe(image) for image in images]
        assert run.describe(images) == run.describe([*map(Image.fromarray, images)]) == said
        assert sorted(said) == sorted(m for _, m, count in language(folder) for _ in range(count))
    with pytest.raises(InputError, match="uint8 image of shape"):
        run.describe(np.zeros((64, 64, 3)))


def test_a_loaded_run_refuses_what_it_cannot_mean(lab):
    run = load_run(lab.train("symbolic").path)
    for meaning in (["red"], ["red", "cone"], [0, 4], [0, -1], {"object_hue": 0, "size": 0}):
        with pytest.raises(InputError):
            run.describe(meaning)
    for message in ([0], [0, 5], [0, -1], [0.5, 1]):
        with pytest.raises(InputError, match="2 symbols from 0 to 4"):
            run.read(message)


@pytest.mark.slow
def test_new_receivers_learn_the_language_and_the_run_is_untouched(lab):
    flags = "--updates_per_epoch 150 --scramble_features --target_acc 0.8"
    folder = lab.train("symbolic", flags)
    before = lab.results(folder)
    transmit.main([str(folder.path), "--updates", "200", "--every", "20", "--receivers", "2"])
    assert lab.results(folder) == before

    lines = folder.lines("transmission.jsonl")
    curves = [[line for line in lines if line["receiver"] == index] for index in range(2)]
    distinct = len({tuple(message) for _, message, _ in language(folder)})
    for curve in curves:
        assert [line["updates"] for line in curve] == list(range(20, 201, 20))
        # The best that any receiver can do is one meaning for each message.
        assert curve[0]["acc"] < curve[-1]["acc"] == distinct / 16
        assert curve[-1]["updates_to_target"] == next(
            x["updates"] for x in curve if x["acc_attr"] >= 0.8
        )
    assert [line["acc_attr"] for line in curves[0]] != [line["acc_attr"] for line in curves[1]]

    lab.train("symbolic", f"{flags} --n_epochs 3", folder.path.name)
    assert (folder.lines("transmission.jsonl"), folder.lines("transmission_epoch_2.jsonl")) == (
        [],
        lines,
    )


def test_the_frozen_sender_does_not_move(lab):
    sender = lab.stack("recurrent").game.sender.wrapped.eval()
    before = {name: values.clone() for name, values in sender.state_dict().items()}
    assert len(teach(lab.run("recurrent"), sender, 2, 20, 10, 0.5)) == 4
    torch.testing.assert_close(sender.state_dict(), before, atol=0, rtol=0)


def test_transmission_needs_a_finished_run(lab, refused):
    assert "config.json" in refused(transmit.main, [str(lab.root)])
    folder = lab.train("linear")
    folder.set_status("unfinished")
    assert "hasn't finished" in refused(transmit.main, [str(folder.path)])


@pytest.mark.slow
def test_new_receivers_take_their_own_learning_rate(lab):
    folder = lab.train("symbolic", BRIEF)

    def curve(*flags):
        transmit.main([str(folder.path), "--updates=40", "--every=10", "--receivers=1", *flags])
        return [line["acc_attr"] for line in folder.lines("transmission.jsonl")]

    own = curve()
    assert curve(f"--lr={folder.config()['options']['lr']}") == own
    frozen = curve("--lr=1e-12")
    assert len(set(frozen)) == 1
    assert frozen[-1] < own[-1]
