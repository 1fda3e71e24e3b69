"""The referential game without labels: on embeddings, and on pictures with a made-up backbone."""

import json
import re

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

from compolab.cli import main as compolab
from compolab.datasets import embeddings
from games import load_run, referential
from games.parts.unlabelled import HIDDEN

SMALL = "--n_distractors 7 --batch_size 32 --train_fraction 0.8 --max_len 2"
PATTERN = r"(?P<red>\d)-(?P<green>\d)"


@pytest.fixture
def vectors(tmp_path, monkeypatch):
    """200 objects in x.npy, whose two attributes, in x.csv, set two of their six numbers."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    labels, vectors = rng.integers(3, size=(200, 2)), rng.normal(size=(200, 6)).astype(np.float32)
    vectors[:, :2] += 6 * labels
    np.save("x.npy", vectors)
    np.savetxt("x.csv", labels, "%d", ",", header="size,hue", comments="")
    return vectors


@pytest.fixture
def pictures(tmp_path, monkeypatch):
    """48 pictures in named folders, and a table that lists them backwards."""

    class Thumbnail:
        side, batch_size, weights_digest = 8, 16, "made up"

        def __init__(self, name, side, device):
            pass

        def __call__(self, pictures):
            return np.float32([np.ravel(x.convert("RGB").resize((2, 2))) for x in pictures])

    monkeypatch.setattr(embeddings, "Backbone", Thumbnail)
    monkeypatch.setenv("COMPOLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    rng, rows = np.random.default_rng(0), []
    for red, green, copy in np.ndindex(2, 3, 8):
        (folder := tmp_path / "photos" / f"{red}-{green}").mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(40, size=(8, 8, 3)) + np.array([200 * red, 100 * green, 25 * copy])
        Image.fromarray(np.uint8(pixels)).save(folder / f"{copy}.png")
        rows.append(f"{folder.name}/{copy}.png,{red},{green}")
    (tmp_path / "photos.csv").write_text("\n".join(["file,red,green", *rows[::-1]]))
    return f"{SMALL} --dataset photos --vision timm:any"


@pytest.mark.slow
def test_it_learns_with_only_a_data_set(lab, vectors):
    folder = lab.train("referential", "--dataset x.npy --n_distractors 15 --updates_per_epoch 60")
    assert folder.lines()[-1]["acc"] > 0.5  # Chance is 1/16.


@pytest.mark.slow
def test_labels_for_evaluation_change_no_weight(lab, pictures):
    flags = f"{pictures} --noise 0.1 --ct 0.1"
    more = ["", "--labels photos.csv", f"--unlabelled --folder_pattern {PATTERN}"]
    bare, by_table, by_name = (lab.train("referential", f"{flags} {each}") for each in more)
    weights = [lab.results(each)["weights"] for each in (bare, by_table, by_name)]
    assert weights[0] == weights[1] == weights[2]
    assert by_table.lines() == by_name.lines()
    without, labelled = bare.lines()[-1], by_name.lines()[-1]
    assert without.items() < labelled.items() and "view_agreement" in without
    assert {"topsim", "posdis", "probe_red", "probe_green"} <= labelled.keys() - without.keys()


def test_training_batches_hold_no_labels(lab, vectors):
    batches = lab.stack("referential", f"{SMALL} --dataset x.npy --labels x.csv").batches
    assert next(iter(batches.training(1))).aux_input["meanings"].shape == (1, 32, 0)
    assert next(iter(batches.test())).aux_input["meanings"].shape == (1, 40, 2)


def test_the_agents_never_share_a_view(lab, pictures):
    stack = lab.stack("referential", f"{pictures} --views 3")
    views, pairs = stack.run.data.table_on(torch.device("cpu")).view(3, 48, -1), set()
    for batch in stack.batches.training(3):
        own = views[:, batch.aux_input["rows"][0]]
        seen = [(own == x).all(-1) for x in (batch.sender_input[0], batch.receiver_input[0, 0])]
        assert all((each.sum(0) == 1).all() for each in seen)
        pairs |= {*zip(*(each.int().argmax(0).tolist() for each in seen), strict=True)}
    assert pairs == {(a, b) for a in range(3) for b in range(3) if a != b}
    test = next(iter(stack.batches.test()))
    assert (test.sender_input[0] != test.receiver_input[0, 0]).any(-1).all()


def test_an_object_drawn_twice_is_not_its_own_rival(lab, vectors):
    batches = lab.stack("referential", f"{SMALL} --dataset x.npy").batches
    batch = batches.for_training(torch.tensor([[5, 9, 5]]))
    losses, _ = batches.task.loss(None, None, None, torch.zeros(1, 3, 3), batch.labels, batch[3])
    np.testing.assert_allclose(losses.exp(), [[2, 3, 2]], rtol=1e-5)


@pytest.mark.parametrize("n_distractors", [1, 31, 200])
def test_evaluation_has_the_stated_number_of_unseen_candidates(lab, vectors, n_distractors):
    np.save("many.npy", np.random.default_rng(0).normal(size=(1040, 3)))
    flags = f"--dataset many.npy --train_fraction 0.75 --n_distractors {n_distractors}"
    batches = lab.stack("referential", flags).batches
    for batch in batches.test():
        shown, rows = ~batch.aux_input[HIDDEN][0], batch.aux_input["rows"][0]
        assert (shown.sum(-1) == n_distractors + 1).all() and shown.diagonal().all()
        assert len(rows.unique()) == len(rows) and not np.isin(rows, batches.train_rows[0]).any()


def test_equal_rows_are_one_object(lab, vectors):
    vectors[:, 5] = 0
    np.savez("twice.npz", np.r_[vectors, vectors[:80] * [1, 1, 1, 1, 1, -1]])
    run = lab.run("referential", f"{SMALL} --dataset twice.npz")
    assert sorted(np.concatenate(run.data.split(run.options, 1))) == list(range(200))


def test_a_picture_saved_twice_is_one_object(lab, pictures):
    Image.open("photos/0-0/3.png").save("photos/1-2/again.bmp")
    run = lab.run("referential", pictures)
    assert sorted(np.concatenate(run.data.split(run.options, 1))) == list(range(48))


@pytest.mark.slow
def test_logged_metrics_are_those_of_the_stored_agents(lab, pictures, monkeypatch, tmp_path):
    (tmp_path / "own_sum.py").write_text("def total(meanings, messages): return meanings.sum()")
    monkeypatch.syspath_prepend(tmp_path)
    flags = f"{pictures} --train_fraction 0.5 --metric own_sum:total"
    folder, run = lab.train("referential", flags), lab.run("referential", flags)
    first, second = run.data.array.reshape(2, 48, -1)[:, run.data.split(run.options, 1).test]
    said, again = (np.array(load_run(folder.path).describe(x)) for x in (first, second))
    shares = np.unique(said, axis=0, return_counts=True)[1] / len(said)
    expected = {
        "embedding_topsim": spearmanr(pdist(first, "cosine"), pdist(said, "hamming")).statistic,
        "messages_used": len(shares),
        "entropy": -(shares * np.log2(shares)).sum(),
        "view_agreement": (said == again).all(axis=1).mean(),
        "total": first.sum(),
    }
    assert {name: folder.lines()[-1][name] for name in expected} == pytest.approx(expected)


@pytest.mark.slow
def test_resuming_and_stacking_change_nothing(lab, pictures, engine):
    flags = f"{pictures} --noise 0.1 --ct 0.1 --engine {engine}"
    alone = lab.train("referential", flags)
    lab.train("referential", f"{flags} --n_epochs 1", "resumed")
    assert lab.results(lab.train("referential", flags, "resumed")) == lab.results(alone)
    _, stacked = lab.train_many("referential", [f"{flags} --random_seed 2", flags], "stacked")
    assert len(stacked.config()["execution"]["stack"]) == 2
    assert stacked.lines()[0] == pytest.approx(alone.lines()[0], abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        "--agents recurrent --variable_length --labels x.csv",
        "--variable_length --estimator reinforce --channel deletion --noise 0.1",
        "--generation_updates 10 --receiver_updates 2 --imitation_updates 2",
    ],
)
def test_other_agents_and_schedules(lab, vectors, flags):
    line = lab.train("referential", f"{SMALL} --dataset x.npy {flags}").lines()[-1]
    assert 0 < line["loss"] < 10 and 1 <= line["messages_used"] <= 40


def test_measure_reads_a_run_without_attributes(lab, vectors, capsys):
    folder = lab.train("referential", f"{SMALL} --dataset x.npy")
    capsys.readouterr()
    compolab(["measure", str(folder.path), "--json"])
    report, line = json.loads(capsys.readouterr().out), folder.lines()[-1]
    assert report["messages"] == line["messages_used"]
    assert report["metrics"]["entropy"]["value"] == pytest.approx(line["entropy"])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--holdout 0.2 --labels x.csv", "--holdout needs labels"),
        ("--ct 0.1 --topo_reference meaning", "--topo_reference meaning needs labels"),
        ("--power_law 1", "--power_law needs labels"),
        ("--estimator exact", "gumbel or reinforce"),
        ("--metric posdis", "posdis needs attributes"),
        ("--views 2", "--views needs pictures"),
        ("--vision timm:any", "--vision needs images"),
        ("--n_distractors 40", "testing 40"),
        ("--dataset grid --unlabelled", "needs pictures or embeddings"),
        ("--dataset grid --views 2", "need --unlabelled"),
        ("--dataset nan.npy", "NaN or infinity in 2 of 200 rows, first at index 7"),
        ("--dataset objects.npy", "can't be read as an array of numbers"),
        ("--dataset cut.npy", "can't be read as an array of numbers"),
        ("--dataset flat.npy", "shape (1200,)"),
        ("--dataset two.npz", "named 'images' or 'embeddings'"),
        ("--dataset x.pt", "numpy.save"),
        ("--dataset short.npy --labels x.csv", "one for each of the 199"),
        ("--dataset .", "needs a backbone"),
    ],
)
def test_refusals(lab, vectors, capsys, tmp_path, flags, cause):
    if flags == "--dataset .":
        (tmp_path / "x.csv").unlink()
    np.save("objects.npy", np.array([{}]), allow_pickle=True)
    np.save("flat.npy", vectors.ravel())
    np.save("short.npy", vectors[1:])
    np.savez("two.npz", vectors, vectors)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-9])
    (tmp_path / "x.pt").touch()
    vectors[7, 0], vectors[9, 1] = np.nan, np.inf
    np.save("nan.npy", vectors)
    with pytest.raises(SystemExit) as stop:
        referential.main(lab.params("referential", f"{SMALL} --dataset x.npy {flags}"))
    assert stop.value.code == 2 and cause in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.slow
def test_a_report_and_a_page_need_no_attributes(lab, pictures, tmp_path):
    flags = [f"{pictures} --noise {x} --random_seed {seed}" for x in (0, 0.1) for seed in (1, 2)]
    lab.train_many("referential", flags, "study/run")
    for flag in ("--metrics=embedding_topsim", "--no_figures"):  # Every figure takes a second.
        compolab(["report", "study", flag])
        assert "Embedding topsim" in (tmp_path / "study/report/report.html").read_text()
    compolab(["explain", "study/run0"])


@pytest.mark.slow
def test_the_page_groups_pictures_by_what_the_sender_calls_them(lab, pictures):
    folder = lab.train("referential", pictures)
    compolab(["explain", str(folder.path), "--page", "page.html"])
    page = (lab.root / "page.html").read_text()
    said = load_run(folder.path).describe(folder.samples()["inputs"])
    galleries = [part.split("”", 1) for part in page.split("<h3>“")[1:]]
    assert galleries and "rank 1" in page
    for message, gallery in galleries:
        shown = re.findall(r'aria-label="sample (\d+)"', gallery)
        assert {" ".join(map(str, said[int(index)])) for index in shown} == {message}
