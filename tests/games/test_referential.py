from collections import Counter
from itertools import combinations, product

import pytest
import torch
from scipy.stats import chisquare

from compolab.metrics import topsim
from games import load_run, transmit
from games.parts.candidates import distinct_below


def shown(batch):
    """The candidates' meanings in X(8, 2), as one number each: (R, B, C)."""
    return batch.receiver_input.unflatten(-1, (2, 8)).argmax(-1) @ torch.tensor([8, 1])


def test_floyds_algorithm_gives_every_subset_equally_often():
    # One draw from the middle of each interval that the algorithm tells apart.
    draws = torch.tensor(list(product(*[(torch.arange(n) + 0.5) / n for n in (4, 5, 6)])))
    counts = Counter(map(frozenset, distinct_below(torch.tensor(6), draws).tolist()))
    assert counts == dict.fromkeys(map(frozenset, combinations(range(6), 3)), 6)


def test_training_shows_only_training_objects_and_each_once_in_any_place(lab):
    members = [{"random_seed": 1}, {"random_seed": 2}]
    batches = lab.stack("referential", "--holdout 0.25 --n_distractors 6", members).batches
    drawn = list(batches.training(40))
    candidates = torch.cat([shown(batch) for batch in drawn], dim=1)
    places = torch.cat([batch.labels for batch in drawn], dim=1)
    targets = torch.cat([batch.aux_input["rows"] for batch in drawn], dim=1)
    assert torch.equal(candidates.gather(-1, places[..., None])[..., 0], targets)
    assert candidates.sort().values.diff().all()
    for run in range(2):
        objects, counts = candidates[run].unique(return_counts=True)
        assert objects.tolist() == sorted(batches.train_rows[run].tolist())
        assert chisquare(counts).pvalue > 0.001
        assert chisquare(places[run].bincount(minlength=7)).pvalue > 0.001


def test_no_distractor_is_another_image_of_the_targets_meaning(lab):
    batches = lab.stack("referential", "--dataset rendered_shapes3d --n_distractors 15").batches
    objects = batches.training_objects
    rows, _ = batches.task.candidates(objects.pool[:, :50], objects)
    meanings = objects.meanings(rows.flatten(1)).view(50, 16, 2) @ torch.tensor([4, 1])
    assert meanings.sort().values.tolist() == [list(range(16))] * 50
    assert torch.isin(rows, objects.pool).all() and len(rows.unique()) > 700


@pytest.mark.slow
@pytest.mark.parametrize("estimator", ["gumbel", "reinforce"])
def test_it_learns_and_logs_the_language_of_the_whole_world(lab, estimator):
    flags = f"--estimator {estimator} --variable_length --noise 0.02 --ct 0.1 --holdout 0.1"
    folder = lab.train("referential", f"{flags} --n_values 4 --updates_per_epoch 200")
    last, run = folder.lines()[-1], load_run(folder.path)
    assert last["train_acc"] > 0.7  # Chance is 0.2.
    meanings = list(product(range(4), repeat=2))
    messages = [run.describe(meaning) for meaning in meanings]
    assert last["topsim"] == pytest.approx(topsim(meanings, messages))
    picked = [meanings[run.pick(message, meanings)] for message in messages]
    assert sum(map(tuple.__eq__, picked, meanings)) >= 6


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        "--dataset rendered_obverter --images_per_combination 3 --batch_size 4 --n_distractors 2",
        "--dataset rendered_obverter --images_per_combination 3 --vision pretrained "
        "--vision_updates 2 --channel permutation --receiver_reset 4",
        "--agents recurrent --estimator reinforce --variable_length --holdout 0.2 --power_law 1",
    ],
)
def test_a_stack_resumes_exactly_and_is_transmitted(lab, flags):
    flags = [
        f"{flags} --updates_per_epoch 3 --noise 0.1 --ct 0.1 --random_seed {s}" for s in (1, 2)
    ]
    whole = lab.train_many("referential", flags, "whole")
    lab.train_many("referential", [f"{each} --n_epochs 1" for each in flags], "parts")
    parts = lab.train_many("referential", flags, "parts")
    assert list(map(lab.results, parts)) == list(map(lab.results, whole))
    transmit.main([str(whole[0].path), "--updates=2", "--every=2"])
    assert len(whole[0].lines("transmission.jsonl")) == 3


def test_a_table_is_read_as_objects(lab):
    rows = "".join(f"{colour},{size}\n" for colour in ("red", "blue", "grey") for size in "SML")
    (lab.root / "w.csv").write_text(f"colour,size\n{rows}")
    folder = lab.train("referential", f"--dataset {lab.root}/w.csv")
    assert (folder.path / "language.csv").read_text().count("\n") == 1 + 9


@pytest.mark.parametrize(
    "flags",
    [
        "--n_distractors 64",
        "--n_distractors 48 --holdout 0.25 --train_fraction 1",
        "--n_distractors 16 --dataset rendered_shapes3d",
        "--length_cost 0.1",
        "--vision pretrained",
        "--n_values 4 --dataset rendered_shapes3d",
        "--generation_updates 50 --receiver_updates 50",
        "--receiver_reset 5 --generation_updates 500",
        "--batch_size 1",
    ],
)
def test_impossible_settings_get_one_line(lab, refused, flags):
    assert flags.split()[0] in refused(lab.train, "referential", flags)
    assert not list(lab.root.iterdir())
