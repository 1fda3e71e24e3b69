import numpy as np
import pytest
import torch
from PIL import Image

from compolab.datasets.attributes import grid_world
from compolab.datasets.splits import random_pairs, row_ids, split_rows
from compolab.datasets.transforms import scramble, shuffle_tiles
from compolab.files.runs import RunFolder


def as_set(rows):
    return set(map(tuple, np.asarray(rows).tolist()))


def test_row_ids_are_numpys_for_rows_too_wide_to_pack():
    rows = np.random.default_rng(0).integers(1000, size=(50, 40))[np.arange(200) % 50]
    assert np.array_equal(row_ids(rows), np.unique(rows, axis=0, return_inverse=True)[1])


@pytest.mark.parametrize(("setting", "n_train"), [("images", 172_800), ("linear", 58)])
def test_train_and_test_share_no_object_and_miss_none(lab, setting, n_train):
    stack = lab.stack(setting, "--train_fraction 0.9", [{"random_seed": 1}, {"random_seed": 2}])
    train, test = map(stack.batches.stacked, (stack.batches.train_rows, stack.batches.test_rows))
    assert train.shape == (2, n_train)
    assert set(test[0].tolist()) != set(test[1].tolist())
    for rows in torch.cat([train, test], dim=1):
        assert torch.equal(rows.sort().values, torch.arange(len(stack.run.data.world)))


def test_copies_of_an_object_stay_on_one_side():
    objects = np.repeat(np.arange(20), np.arange(1, 21))
    split = split_rows(
        objects, objects[:, None], np.zeros(len(objects), bool), 0.5, np.random.default_rng(0)
    )
    assert len(set(objects[split.train])) == len(set(objects[split.test])) == 10
    assert not set(objects[split.train]) & set(objects[split.test])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n_values", [(4, 4), (3, 7, 2), (10, 2)])
def test_holding_out_takes_whole_combinations_and_no_whole_value(n_values, seed):
    meanings = grid_world(n_values).meanings
    held = random_pairs(meanings, 0.25, np.random.default_rng(seed))
    assert len(as_set(meanings[held, :2])) == round(0.25 * n_values[0] * n_values[1])
    assert not as_set(meanings[held, :2]) & as_set(meanings[~held, :2])
    assert tuple(len(set(column)) for column in meanings[~held].T) == n_values


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["images", "symbolic", "linear"])
def test_training_never_sees_a_held_out_combination(lab, setting):
    batches = lab.stack(setting, "--holdout 0.25").batches
    seen = as_set(torch.cat([batch.labels[0] for batch in batches.training(30)]))
    unseen = as_set(batches.run.data.world.meanings[batches.zero_shot_rows[0]])
    assert len(unseen) == np.prod(batches.run.data.world.n_values) / 4
    assert not seen & unseen


@pytest.mark.slow
@pytest.mark.parametrize("tile", [32, 16, 8])
def test_tiles_are_a_permutation_drawn_for_each_image(lab, tile):
    rows = torch.tensor([[5] * 6])
    plain = lab.stack("images").batches.all_objects.inputs(rows)[0, 0]
    shuffled = lab.stack("images", f"--tile {tile}").batches.all_objects.inputs(rows)[0]

    def tiles(image):
        corners = [(y, x) for y in range(0, 64, tile) for x in range(0, 64, tile)]
        return [image[y : y + tile, x : x + tile].numpy().tobytes() for y, x in corners]

    assert all(sorted(tiles(image)) == sorted(tiles(plain)) for image in shuffled)
    assert len({image.numpy().tobytes() for image in shuffled}) > 2


def test_tiles_go_where_the_order_says():
    image = torch.arange(8).view(2, 4, 1)
    assert shuffle_tiles(image, 2, torch.tensor([1, 0]))[..., 0].tolist() == [
        [2, 3, 0, 1],
        [6, 7, 4, 5],
    ]


def test_scrambling_is_a_bijection():
    meanings = np.repeat(grid_world([4, 5]).meanings, 3, axis=0)
    scrambled = scramble(meanings, np.random.default_rng(0))
    assert as_set(scrambled) == as_set(meanings)
    assert len(as_set(np.hstack([meanings, scrambled]))) == 20
    assert (scrambled != meanings).any(1).mean() > 0.7


def test_scrambling_relabels_targets_and_never_the_input(lab):
    members, rows = [{"random_seed": 1}, {"random_seed": 2}], torch.arange(16).expand(2, -1)
    both = (lab.stack("symbolic", f, members).batches for f in ("", "--scramble_features"))
    plain, scrambled = (batches.get(rows, batches.all_objects) for batches in both)
    assert torch.equal(plain[0], scrambled[0])
    assert not torch.equal(plain[1], scrambled[1])
    assert not torch.equal(scrambled[1][0], scrambled[1][1])


def test_symbolic_input_trains_on_all_meanings_and_repeats_them(lab):
    batches = lab.stack("symbolic").batches
    assert set(batches.train_rows[0].tolist()) == set(range(16))
    assert np.bincount(batches.test_rows[0]).tolist() == [100] * 16


@pytest.mark.slow
def test_the_image_game_trains_on_a_users_own_grey_images(lab, capsys):
    rows = ["file,[bold]shade,side"]
    for index in range(40):
        image = np.zeros((20, 24), np.uint8)
        image[:, :8], image[0, 12] = 80 * (1 + index % 3), index  # No two are equal.
        Image.fromarray(image[:, ::-1] if index % 2 else image).save(lab.root / f"{index}.png")
        rows.append(
            f"{index}.png,{['dim', '[/mid]', 'lit'][index % 3]},{['left', 'right'][index % 2]}"
        )
    (lab.root / "labels.csv").write_text("\n".join(rows))
    folder = lab.train(
        "images", f"--dataset {lab.root} --train_fraction 0.7 --updates_per_epoch 100"
    )
    assert folder.lines()[-1]["acc"] == 1
    assert folder.config()["dataset"].startswith("file:")
    assert "[/mid]" in capsys.readouterr().err


@pytest.mark.slow
def test_the_reconstruction_game_trains_on_a_csv(lab, refused):
    world, params = lab.root / "w.csv", f"--dataset {lab.root}/w.csv --n_epochs 1 --out_dir".split()
    objects = "".join(f"{c};{n}\n" for c in ("red", "dark, blue") for n in (1, 2, 3))
    world.write_text(f"Colour;Size\n{objects}")
    lab.module("linear").main([*params, f"{lab.root}/run"])
    attributes = RunFolder(lab.root / "run").config()["attributes"]
    assert attributes == {"colour": ["dark, blue", "red"], "size": ["1", "2", "3"]}
    world.write_text(f"Colour;Count\n{objects}")
    assert "count" in refused(lab.module("linear").main, [*params, f"{lab.root}/other"])


def test_with_a_holdout_every_value_reaches_training(lab):
    run = lab.run("linear", "--n_values 5 --holdout 0.4")
    for seed in range(50):
        trained = run.data.world.meanings[run.data.split(run.options, seed).train]
        assert [len(set(column)) for column in trained.T] == [5, 5]


def test_a_large_world_is_tested_on_a_sample(lab):
    batches = lab.stack("linear", "--n_values 200").batches
    assert (len(batches.train_rows[0]), len(batches.test_rows[0])) == (26_000, 10_000)
