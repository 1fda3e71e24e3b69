"""Scores on a table with gaps and repeated rows, and the ways to hold combinations out."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import chisquare

from compolab.metrics import topsim
from games import load_run

ANIMALS = Path(__file__).parents[2] / "examples/animals.csv"
TABLE = pd.read_csv(ANIMALS)
OBJECTS = TABLE.drop_duplicates(ignore_index=True)
STUDY = f"--dataset {ANIMALS} --variable_length --holdout 0.2"


def named(batches, rows):
    world = batches.run.data.world
    values = list(world.attributes.values())
    return [tuple(map(tuple.__getitem__, values, world.meanings[row])) for row in rows]


@pytest.mark.slow
def test_each_score_counts_each_object_of_its_set_once(lab):
    folder = lab.train(
        "referential", f"{STUDY} --length_cost 0.02 --n_epochs 1 --updates_per_epoch 300 --lr 0.01"
    )
    run, line = load_run(folder.path), folder.lines()[-1]
    messages = run.describe(OBJECTS)
    assert len(set(map(len, messages))) > 1
    assert line["topsim"] == pytest.approx(topsim(OBJECTS.rank(method="dense").values, messages))
    assert line["length"] == pytest.approx(np.mean([len(each) + 1 for each in messages]))
    assert run.language["count"].tolist() == [1] * 58

    held_out = pd.read_csv(folder.path / "held_out.csv")
    assert held_out["count"].nunique() == 1
    held_out, everything, near = held_out[list(TABLE)], [], []
    for _, target in held_out.iterrows():
        message, differences = run.describe(target), (target != OBJECTS).sum(axis=1)
        for picks, shown in (everything, OBJECTS), (near, OBJECTS[differences <= 1]):
            picks.append(shown.iloc[run.pick(message, shown)].equals(target))
    assert line["zero_shot_acc_all"] == pytest.approx(np.mean(everything))
    assert line["zero_shot_acc_near"] == pytest.approx(np.mean(near))
    assert 0 < line["zero_shot_acc_near"] < line["zero_shot_acc"]
    assert run.pick(messages, OBJECTS) == [run.pick(each, OBJECTS.values) for each in messages]


@pytest.mark.parametrize("as_column", [False, True])
def test_training_draws_an_object_by_its_frequency(lab, as_column):
    path = shutil.copy(ANIMALS, lab.root)
    if as_column:
        TABLE.value_counts().rename("frequency").reset_index().to_csv(path, index=False)
    batches = lab.stack("referential", f"--dataset {path} --batch_size 2000").batches
    assert list(batches.run.data.world.attributes) == list(TABLE)
    rows = torch.cat([batch.aux_input["rows"][0] for batch in batches.training(3)])
    drawn, counts = Counter(named(batches, rows)), TABLE.value_counts()
    trained = named(batches, batches.train_rows[0])
    expected = counts[trained] / counts[trained].sum() * 6000
    assert drawn.keys() == set(trained)
    assert chisquare([drawn[each] for each in trained], expected).pvalue > 0.001


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["referential", "referential_lstm"])
def test_splits_of_different_sizes_stack_and_log_what_they_log_alone(lab, setting):
    common = f"{STUDY} --noise 0.2 --n_epochs 1 --optimizer sgd --lr 0.05 --eval_messages sample"
    flags = [f"{common} --random_seed {seed}" for seed in range(3)]
    folders = lab.train_many(setting, flags, "stack")
    assert len({len(folder.language("held_out.csv").commonest()) for folder in folders}) > 1
    for folder, own in zip(folders, flags, strict=True):
        assert len(folder.config()["execution"]["stack"]) == 3
        alone = lab.train(setting, own)
        assert folder.lines()[0] == pytest.approx(alone.lines()[0], abs=1e-4)
        for name in ("language.csv", "held_out.csv"):
            assert (folder.path / name).read_text() == (alone.path / name).read_text()


@pytest.mark.slow
def test_a_test_set_of_a_few_objects_is_not_scored(lab):
    flags = f"--dataset {ANIMALS} --train_fraction 0.95 --n_epochs 1"
    folder = lab.train("referential", flags)
    line = folder.lines()[-1]
    assert (line["acc"], line["acc_noisy"], line["acc_all"]) == (None, None, None)
    assert line["train_acc"] > 0 and line["topsim"] is not None
    assert "not scored" in folder.config()["warnings"][0]
    line = lab.train("linear", "--n_values 3 --n_epochs 1").lines()[-1]
    assert (line["acc_attr"], line["topsim"]) == (None, None)


def held_out(lab, flags):
    batches = lab.stack("referential", f"--dataset {ANIMALS} {flags}").batches
    parts = batches.zero_shot_rows[0], [*batches.train_rows[0], *batches.test_rows[0]]
    unseen, seen = (set(named(batches, rows)) for rows in parts)
    assert len(unseen) + len(seen) == len(unseen | seen) == 58
    return unseen, set(named(batches, batches.train_rows[0])), seen


def test_named_combinations_are_held_out(lab):
    unseen, _, _ = held_out(
        lab, "--holdout_combinations animal=eel+colour=red,size=large+animal=cat"
    )
    wanted = OBJECTS.query(
        "animal == 'eel' and colour == 'red' or size == 'large' and animal == 'cat'"
    )
    assert unseen == set(wanted.itertuples(index=False, name=None))


def test_a_chosen_pair_of_attributes_is_held_out(lab):
    unseen, _, seen = held_out(lab, "--holdout 0.25 --holdout_attributes size,colour")
    pairs = {meaning[1:] for meaning in unseen}
    assert len(pairs) == 3 and not pairs & {meaning[1:] for meaning in seen}


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_value_is_trained_on_in_one_meaning(lab, seed):
    unseen, trained, _ = held_out(
        lab, f"--holdout_value animal=cat,colour=red --random_seed {seed}"
    )
    assert all("cat" in meaning or "red" in meaning for meaning in unseen)
    assert [sum(value in meaning for meaning in trained) for value in ("cat", "red")] == [1, 1]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--holdout_combinations animal=eel", "hide animal=eel from training"),
        ("--holdout_combinations animal=yak+colour=red", "with one of"),
        ("--holdout_combinations smell=sweet", "no attribute"),
        ("--holdout_combinations animal=eel+animal=cat", "no object has"),
        ("--holdout_value cat", "no attribute"),
        ("--holdout_attributes size,colour", "needs --holdout"),
        ("--holdout_attributes size,size --holdout 0.2", "two different"),
    ],
)
def test_an_impossible_holdout_gets_one_line(lab, refused, flags, cause):
    line = refused(lab.train, "referential", f"--dataset {ANIMALS} {flags}")
    assert cause in line and flags.split()[0] in line


def test_formulas_stay_text_in_a_runs_files_and_read_back_the_same(lab):
    values = ["=1+1", "@a", "+b", "c"]
    table = pd.DataFrame([(a, b) for a in values for b in "wxyz"], columns=["=name", "other"])
    table.to_csv(lab.root / "w.csv", index=False)
    folder = lab.train("referential", f"--dataset {lab.root}/w.csv --holdout 0.25 --n_epochs 1")
    for name in ("language.csv", "held_out.csv"):
        assert not any(line[0] in "=@+" for line in (folder.path / name).read_text().splitlines())
    assert set(load_run(folder.path).language["=name"]) == set(values)


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "share"), [("", 1), ("--noise_eos protect", 0)])
def test_the_share_of_symbols_changed_is_measured(lab, flags, share):
    (lab.root / "w.txt").write_text("1 0 0\n" * 3)
    flags += f" --variable_length --vocab_size 3 --noise_matrix {lab.root}/w.txt --n_epochs 1"
    folder = lab.train("referential", f"{flags} --train_fraction 1 --lr 1e-9")
    words = np.array([len(message) for message in load_run(folder.path).language.message])
    # Every word becomes an EOS, and the sender's own EOS, if it said one, stays.
    expected = share * np.mean(words / np.minimum(words + 1, 4))
    assert words.any() and folder.lines()[-1]["symbols_changed"] == pytest.approx(expected)
