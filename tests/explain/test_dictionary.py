"""Dictionaries of languages whose words are known."""

import itertools
import json
import sys

import numpy as np
import pytest

import compolab
from compolab.cli import main
from compolab.language import Language

GRID = np.indices((5, 5)).reshape(2, -1).T


def explain(meanings, messages):
    length = max(map(len, messages))
    padded = np.array([[*message, *[99] * (length - len(message))] for message in messages])
    return compolab.explain(Language.from_trials(np.array(meanings), padded, eos=99))


def words(dictionary):
    return {
        (int(x["attribute"][-1]) - 1, int(x["value"]), x["word"], x["position"])
        for x in dictionary["entries"]
    }


@pytest.mark.parametrize("sizes", [(3, 3), (5, 5), (100, 2), (3, 3, 3)])
def test_a_positional_code_is_explained_whole(sizes):
    meanings = np.indices(sizes).reshape(len(sizes), -1).T
    dictionary = explain(meanings, meanings + 100)
    assert words(dictionary) == {
        (a, v, str(v + 100), a) for a, size in enumerate(sizes) for v in range(size)
    }
    assert dictionary["explained"] == {"symbols": 1, "values": 1}
    assert dictionary["synonyms"] == dictionary["ambiguous"] == dictionary["no_word"] == []


def test_long_words_that_move_are_found_whole_and_without_the_separator():
    first = [list(range(100 + v, 140, 5)) for v in range(5)]
    second = [[30 + v, 40] for v in range(5)]
    messages = [[*first[a], 0, *second[b]] for a, b in GRID]
    messages += [[*second[b], 0, *first[a]] for a, b in GRID]
    found = {word[:3] for word in words(explain([*GRID, *GRID], messages))}
    # 40 and 0 are in every message.
    assert found == {(0, v, " ".join(map(str, first[v]))) for v in range(5)} | {
        (1, v, str(30 + v)) for v in range(5)
    }


def test_synonyms_ambiguous_words_and_values_without_a_word():
    meanings = np.indices((5, 8)).reshape(2, -1).T.repeat(4, axis=0)
    # Value 0 is 10 three times in four, or else 11. 1 and 2 are both 12. 4 says nothing.
    spoken = [[10, 10, 10, 11], [12] * 4, [12] * 4, [13] * 4, [99] * 4]
    dictionary = explain(meanings, [[b, spoken[a][i % 4]] for i, (a, b) in enumerate(meanings)])
    scores = {(x["value"], x["word"]): (x["precision"], x["recall"]) for x in dictionary["entries"]}
    assert scores["0", "10"] == (1, 0.75) and scores["0", "11"] == (1, 0.25)
    assert scores["1", "12"] == scores["2", "12"] == (0.5, 1)
    assert [[x["word"] for x in each["words"]] for each in dictionary["synonyms"]] == [["10", "11"]]
    [ambiguous] = dictionary["ambiguous"]
    assert (ambiguous["word"], [x["value"] for x in ambiguous["values"]]) == ("12", ["1", "2"])
    assert dictionary["no_word"] == [{"attribute": "attribute_1", "value": "4"}]
    assert dictionary["explained"] == {"symbols": 1, "values": pytest.approx(0.9)}


@pytest.mark.parametrize("rows", [2000, 30_000])
def test_noise_lowers_the_scores_and_adds_no_words(rows):
    rng = np.random.default_rng(0)
    meanings = rng.integers(6, size=(rows, 2))
    clean = (meanings[:, :, None] + [[0, 6, 12], [18, 24, 30]]).reshape(rows, 6)
    messages = np.where(rng.random(clean.shape) < 0.1, rng.integers(36, size=clean.shape), clean)
    dictionary = compolab.explain(Language.from_trials(meanings, messages))
    assert {word[:3] for word in words(dictionary)} == {
        (a, v, f"{18 * a + v} {18 * a + v + 6} {18 * a + v + 12}") for a in (0, 1) for v in range(6)
    }
    is_intact = (messages[:, :3] == [0, 6, 12]).all(axis=1)
    assert dictionary["entries"][0]["recall"] == is_intact[meanings[:, 0] == 0].mean()


def test_arbitrary_names_have_no_words_however_often_they_are_said():
    rng, meanings = np.random.default_rng(0), np.indices((8, 8)).reshape(2, -1).T
    found = [
        explain(meanings.repeat(50, axis=0), rng.permutation(meanings).repeat(50, axis=0))
        for _ in range(10)
    ]
    assert sum(len(dictionary["entries"]) for dictionary in found) <= 1


def test_with_one_attribute_each_trial_counts():
    meanings = np.arange(3).repeat(20)[:, None]
    assert words(explain(meanings, meanings + 5)) == {(0, v, str(v + 5), 0) for v in range(3)}


def test_empty_messages_and_missing_meanings():
    assert explain(GRID, [[99]] * 25)["entries"] == []
    dictionary = explain(np.zeros((3, 0)), [[1, 2], [3], [3]])
    assert dictionary["explained"] is None
    assert dictionary["commonest_messages"] == [
        {"message": "3", "count": 2},
        {"message": "1 2", "count": 1},
    ]


@pytest.fixture
def study(tmp_path):
    shapes, fills = ["kamo", "tu", "weli", "nixa"], ["po", "ges", "hy", "rud"]
    lines = ["chain;shape;fill;word"]
    for (i, shape), (j, fill) in itertools.product(enumerate(shapes), enumerate(fills)):
        lines += [f"a;s{i};\x1bf{j};{shape}{fill}", f"b;s{i};\x1bf{j};{shape}"]
    (tmp_path / "study.csv").write_text("\n".join(lines))
    return tmp_path / "study.csv"


def test_a_file_is_read_with_the_flags_of_measure(study, capsys):
    main(["explain", str(study), "--message_column=word", "--separator=", "--group_by=chain"])
    printed = json.loads(capsys.readouterr().out)
    a, b = ([x["word"] for x in group["entries"]] for group in printed["groups"])
    assert (a, b) == (["kamo", "tu", "weli", "nixa", "po", "ges", "hy", "rud"], a[:4])
    flags = {"message_column": "word", "separator": ""}
    assert compolab.explain(study, group_by=["chain"], **flags) == printed
    alone = compolab.explain(study, where={"chain": "b"}, **flags)
    assert alone["entries"] == printed["groups"][1]["entries"]


def test_a_terminal_gets_a_table_and_no_control_characters(study, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    main(["explain", str(study), "--message_column=word", "--separator=", "--group_by=chain"])
    out = capsys.readouterr().out
    assert "kamo" in out and "Values with no word" in out
    assert "\\x1bf0" in out and "\x1bf0" not in out


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ({}, "--separator"),
        ({"separator": ""}, "--group_by"),
        ({"page": "study.csv"}, ".html"),
        ({"page": "a.html", "group_by": "chain"}, "--where"),
        ({"separator": "", "group_by": "chain", "game": "mine"}, "--game"),
        ({"permutations": 5}, "--permutations"),
    ],
)
def test_a_refusal_names_the_flag(study, flags, named):
    with pytest.raises(compolab.InputError, match=named):
        compolab.explain(study, message_column="word", **flags)
