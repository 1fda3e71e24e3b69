import csv

import numpy as np
import pytest
import torch

from compolab.errors import InputError
from games import load_run, transmit
from games.shared.transmission import teach


def language(folder):
    with (folder.path / "language.csv").open() as file:
        rows = list(csv.DictReader(file))
    return [
        (row, [int(x) for x in row.pop("message").split()], int(row.pop("count"))) for row in rows
    ]


@pytest.mark.parametrize(("setting", "flags"), [("symbolic", ""), ("linear", "--n_values 4,5,6")])
def test_a_loaded_run_says_and_understands_what_it_logged(lab, setting, flags):
    folder = lab.train(setting, f"{flags} --updates_per_epoch 150")
    run, rows = load_run(str(folder.path)), language(folder)
    for meaning, message, _ in rows:
        indices = [run.attributes[name].index(value) for name, value in meaning.items()]
        assert run.describe(meaning) == run.describe(indices) == message
        assert (
            run.describe(list(meaning.values())) == run.describe(torch.tensor(indices)) == message
        )
    right = [run.read(message) == meaning for meaning, message, _ in rows]
    assert 0 < np.mean(right) == pytest.approx(folder.lines()[-1]["acc"])


def test_zero_shot_accuracy_is_that_on_the_combinations_never_seen(lab):
    folder = lab.train("symbolic", "--holdout 0.25 --updates_per_epoch 100")
    run, seen = load_run(folder.path), [meaning for meaning, *_ in language(folder)]
    hues, shapes = run.attributes.values()
    unseen = [m for h in hues for s in shapes if (m := {"object_hue": h, "shape": s}) not in seen]
    right = [run.read(run.describe(m))[name] == m[name] for m in unseen for name in m]
    assert len(unseen) == 4
    assert folder.lines()[-1]["zero_shot_acc_attr"] == pytest.approx(np.mean(right))


def test_a_loaded_run_describes_images_whichever_kernel_trained_it(lab):
    for kernel in ("torch", "auto"):
        flags = f"--kernel {kernel} --train_fraction 0.9999"
        folder, batches = lab.train("images", flags), lab.stack("images", flags).batches
        run = load_run(folder.path)
        said = [run.describe(image.numpy()) for image in batches.inputs(batches.test_rows)[0]]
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


def test_new_receivers_learn_the_language_and_the_run_is_untouched(lab):
    flags = "--updates_per_epoch 300 --scramble_features --target_acc 0.8"
    folder = lab.train("symbolic", flags)
    before = lab.results(folder)
    transmit.main([str(folder.path), "--updates", "200", "--every", "10", "--receivers", "2"])
    assert lab.results(folder) == before

    lines = folder.lines("transmission.jsonl")
    curves = [[line for line in lines if line["receiver"] == index] for index in range(2)]
    distinct = len({tuple(message) for _, message, _ in language(folder)})
    for curve in curves:
        assert [line["updates"] for line in curve] == list(range(10, 201, 10))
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
