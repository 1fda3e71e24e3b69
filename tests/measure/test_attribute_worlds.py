from itertools import product

import numpy as np
import pytest

from compolab.datasets.attributes import grid_world, read_world
from compolab.errors import InputError


@pytest.mark.parametrize(
    ("n_values", "name"), [((50, 50), "X(50,2)"), ((3, 4, 5), "X(3x4x5)"), ((7,), "X(7,1)")]
)
def test_a_grid_lists_every_combination_in_order(n_values, name):
    world = grid_world(n_values)
    assert (world.name, world.n_values) == (name, n_values)
    assert list(map(tuple, world.meanings)) == list(product(*map(range, n_values)))


@pytest.mark.parametrize(
    "n_values", [[1001, 1000], [2**32, 2**32], [10**400], [50] * 10**6, [], [0, 3], [-2, -2]]
)
def test_an_impossible_grid_names_both_flags(n_values):
    with pytest.raises(InputError, match=r"--n_values .* --n_attributes"):
        grid_world(n_values)


@pytest.mark.parametrize(
    "text", ["2 1\n10 0\n2 1\n", "\ufeff# Objects\r\n2\t1 \r\n\r\n10  0\r\n2 1"]
)
def test_egg_files_keep_their_order_and_duplicates(saved, text):
    world = read_world(saved(text, "train.txt"))
    assert world.name == "file:train.txt"
    assert world.attributes == {"a0": ("2", "10"), "a1": ("0", "1")}
    assert world.meanings.tolist() == [[0, 1], [1, 0], [0, 1]]


def test_a_table_names_its_attributes(saved):
    world = read_world(saved("Toys\nColour;Shape\nred;cube\nblue;cube\n", "toys.CSV"))
    assert world.attributes == {"colour": ("blue", "red")}  # The shape never varies.
    assert world.meanings.tolist() == [[1], [0]]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.txt", {}),
        ("a.txt", {"header": "my objects"}),
        ("a.csv", {"delimiter": ","}),
        ("a.csv", {"delimiter": ",", "fmt": "%d"}),
        ("a.csv", {"delimiter": ",", "header": "a0,a1"}),
        ("a.csv", {"delimiter": ",", "header": "seed 1, run 2\na0,a1", "footer": "end"}),
        ("a.tsv", {"delimiter": "\t", "fmt": "%.1f"}),
    ],
)
def test_a_world_saved_by_numpy_loses_no_object(tmp_path, name, options):
    np.savetxt(tmp_path / name, [[7, 8], [0, 0], [10, 0]], **options)
    world = read_world(tmp_path / name)
    assert list(world.attributes) == ["a0", "a1"]
    assert world.meanings.tolist() == [[1, 1], [0, 0], [2, 0]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.txt", '"a" "b"\n"1" "x" "u"\n"2" "x" "v"\n"3" "y" "v"\n'),
        ("bare.txt", "a b\nx u\nx v\ny v\n"),
        ("vectors.csv", "object\n[0. 3.]\n[0. 4.]\n[1. 4.]\n"),
        ("savetxt.csv", "a b\n0.0e+00 3.0e+00\n0.0e+00 4.0e+00\n1.0e+00 4.0e+00\n"),
        ("thrice.csv", ",Unnamed: 0.1,Unnamed: 0,a,b\n0,0,0,x,u\n1,1,1,x,v\n2,2,2,y,v\n"),
    ],
)
def test_a_world_follows_the_rules_of_measure(saved, name, text):
    assert read_world(saved(text, name)).meanings.tolist() == [[0, 0], [0, 1], [1, 1]]


TOYS = [(colour, shape) for colour in ("red", "blue", "green") for shape in ("cube", "ball")]


def toys(name, cells):
    rows = (f"{colour},{shape},{cell}\n" for (colour, shape), cell in zip(TOYS, cells, strict=True))
    return f"colour,shape,{name}\n" + "".join(rows)


@pytest.mark.parametrize("name", ["freq", "Frequency", "count", "word_freq", "probability"])
def test_a_frequency_column_gives_weights_and_is_no_attribute(saved, name):
    path = saved(toys(name, [40, 2, 2, 1, 0.5, 9]))
    for world in (read_world(path), read_world(path, ["colour", "shape"])):
        assert list(world.attributes) == ["colour", "shape"]
        assert world.weights.tolist() == [40, 2, 2, 1, 0.5, 9]
    as_stored_runs_read_it = read_world(path, ["colour", "shape", name])
    assert len(as_stored_runs_read_it.attributes) == 3 and as_stored_runs_read_it.weights is None


def test_a_count_of_things_is_an_attribute(saved):
    world = read_world(saved("shape,count\ncube,1\ncube,2\nball,1\nball,2\n"))
    assert list(world.attributes) == ["shape", "count"] and world.weights is None


@pytest.mark.parametrize(
    ("text", "flag", "settled"),
    [
        (toys("weight", [4, 2, 2, 1, 1, 9]), "--frequency_column", {"frequency_column": "weight"}),
        (toys("anzahl", [4, 2, 2, 1, 1, 9]), "--features", {"frequency_column": "Anzahl"}),
        (toys("name", "klmnop"), "--features colour,shape", {"features": ["colour", "shape"]}),
    ],
)
def test_an_unclear_column_is_refused_until_a_flag_settles_it(saved, text, flag, settled):
    with pytest.raises(InputError, match=flag):
        read_world(saved(text))
    assert list(read_world(saved(text), **settled).attributes) == ["colour", "shape"]


def test_numbers_beside_a_grid_with_gaps_are_refused(saved):
    with pytest.raises(InputError, match="'times' adds a number"):
        read_world(saved(toys("times", [4, 2, 2, 1, 1, 9]).replace("red,cube,4\n", "")))


def test_features_may_name_the_items_of_a_sequence(saved):
    path = saved("id,object\n1,[0 3]\n2,[0 4]\n3,[1 4]\n")
    for features in (["object"], ["object.0", "object.1"]):
        assert read_world(path, features).meanings.tolist() == [[0, 0], [0, 1], [1, 1]]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "1 2\n\n3\n", "line 3: expected 2 cells"),
        ("a.txt", "1 0 . 0 1 . 1\n", "line 1: expected only numbers"),
        ("a.txt", "\n", "is empty"),
        ("a.txt", "1 2\n#DIV/0! 3\n", "line 2: expected only numbers"),
        ("a.csv", toys("freq", ["1.200", 2, 3, 4, 5, 6]), "line 2: .* thousands"),
        ("a.csv", "object\nred_cube\nred_ball\nblue_cube\n", "several attributes.* --features"),
        ("a.csv", toys("freq", [1, 2, 3, 4, 5, -1]), "line 7: .* above 0"),
        ("a.csv", toys("freq", [1, 2, 3, 4, 5, "many"]), "line 7: .* not a number"),
        ("a.csv", "0,1\n0,0\n1,0\n", "no header"),
        ("a.csv", "Red,Cube\nRed,Ball\nBlue,Ball\n", "no header"),
    ],
)
def test_a_bad_file_names_its_cause(saved, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read_world(saved(text, name))


@pytest.mark.parametrize(("name", "header", "row"), [("a.txt", "", "1 2"), ("a.csv", "a,b", "1,2")])
def test_reading_stops_at_the_limit_of_rows(saved, monkeypatch, name, header, row):
    monkeypatch.setattr("compolab.tables.MAX_ROWS", 2)
    assert len(read_world(saved("\n".join([header, row, "", row]), name))) == 2
    with pytest.raises(InputError, match="limit of 2 rows"):
        read_world(saved("\n".join([header, row, row, row, "never reached"]), name))
