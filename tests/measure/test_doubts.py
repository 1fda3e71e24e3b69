"""A likely misreading gets one note, whose advice settles it. A clean file gets none."""

import re
import shlex
from itertools import product

import numpy as np
import pandas as pd
import pytest

GRID = list(product(range(4), repeat=2))


def language(spell=lambda a, b: f"{a + 1} {b + 5}", **columns):
    rows = [{"a": a, "b": b, "message": spell(a, b)} for a, b in GRID]
    return pd.DataFrame(rows).assign(**columns)


def padded(ending):
    return language(lambda a, b: f"{a + 1} {b + 5} " + "4 1 "[: 2 * b] + ending(min(b, 2)))


def joined(spell):
    return language(a=[spell(a, b) for a, b in GRID]).drop(columns="b")


def concatenated(name):
    parts = [language().sample(frac=1, random_state=s).reset_index(drop=True) for s in range(3)]
    return pd.concat(parts).reset_index(names=name)


@pytest.fixture
def notes(saved, measure):
    def read(frame, *flags):
        return measure(saved(frame.to_csv(index=False)), "--metrics=entropy", *flags)["notes"]

    return read


CLEAN = {
    "ids": language(),
    "shared ids": language(lambda a, b: f"{a} {b}"),
    "0 in the last place": language(lambda a, b: f"{a + 4} {b}"),
    "words": language(lambda a, b: f"k'{a} m_{b} " + "ŋé" * (a % 2)),
    "one id": language(lambda a, b: 4 * a + b),
    "a wide grid": pd.DataFrame(product(range(3), range(9)), columns=["a", "b"]).assign(
        message=lambda frame: [f"k{a} m{b}" for a, b in frame.to_numpy()]
    ),
}


@pytest.mark.parametrize("name", CLEAN)
def test_a_clean_file_gets_no_note(notes, name):
    assert notes(CLEAN[name]) == []


SETTLED_BY = {
    "--eos=0": padded(lambda n: "0 " * (2 - n)),
    "--eos=-1": padded(lambda n: "-1 " * (2 - n)),
    "--eos=99": padded(lambda n: "99 " * (2 - n)),
    "--eos='<eos>'": padded(lambda n: "<eos> " + "<pad> " * (2 - n)),
    "--eos=end": padded(lambda _: "end"),
    "--separator=''": language(lambda a, b: "kmnp"[a] + "aeio"[b]),
    "--separator=-": language(lambda a, b: f"k{a}-m{b}"),
    "--where 'message!='": language(lambda a, b: "" if a == b else f"k{a} m{b}"),
    "--where 'message!=NA'": language(lambda a, b: "NA" if a == b else f"k{a} m{b}"),
    "--where 'message!=tensor([])'": language(lambda a, b: f"tensor({[a, b] * (a != b)})"),
    "--where 'b!=inf'": language(b=["inf", 1, 2, 3] * 4),
    "--separator=' '": language(lambda a, b: [f"k{a} m{b}"]),
    "--where 'b!=NA'": language(b=["NA", "x", "y", "z"] * 4),
    "--attribute_separator=_": joined(lambda a, b: f"c{a}_s{b}"),
    "--attribute_separator=,": joined(lambda a, b: f"{a},{b}"),
}


@pytest.mark.parametrize("advice", SETTLED_BY)
def test_a_notes_advice_settles_it(notes, advice):
    [note] = notes(SETTLED_BY[advice])
    assert note.endswith(f"use {advice}")
    assert notes(SETTLED_BY[advice], *shlex.split(advice)) == []


DOUBTED = {
    "'n' differs in every row": language(n=range(16)),
    "'n' never varies": language(n=9),
    "'x' may be row numbers": concatenated("x"),
    "'n' tells the objects apart": pd.concat([language(n=range(16))] * 2),
    "'seed' counts as an attribute": pd.concat([language(seed=0), language(seed=1)]),
    "'inputlanguage' counts as": pd.concat([language(InputLanguage=name) for name in "AB"]),
    "'a' is the only attribute": joined(lambda a, b: 4 * a + b),
    "one-hots of 2": pd.get_dummies(language(), columns=["a", "b"], dtype=int),
    "--numeric": language(b=[0.5, 1, 1.5, 2] * 4),
    "'Ka' and 'ka'": language(lambda a, b: f"{'kK'[a % 2]}a m{b}"),
    "'|' counts as a symbol": language(lambda a, b: f"k{a} | m{b}"),
    "'m0\\u200b' counts as a symbol": language(lambda a, b: f"k{a} m{b}\u200b"),
    "save their argmax": language(lambda a, b: np.array([a, b]) / 7 + 0.1),
    "if they are one-hots": language(lambda a, _: np.eye(4)[a]),
    "padding on the left": language(lambda a, b: "0 " * b + f"{a + 1} 2 1 2 "[: 8 - 2 * b]),
}


@pytest.mark.parametrize("sign", DOUBTED)
def test_a_likely_misreading_gets_one_note(notes, sign):
    [note] = notes(DOUBTED[sign])
    assert sign in note


def test_an_eos_that_never_occurs_is_not_reported_as_cut(saved, measure):
    report = measure(saved(language().to_csv(index=False)), "--eos=0")
    assert report["eos"] is None
    assert re.match("--eos '0' never occurs", report["notes"][0])


@pytest.mark.parametrize(
    ("frame", "flag", "sign"),
    [
        (padded(lambda n: "0 " * (2 - n)), "--eos=-1", "use --eos=0"),
        (padded(lambda n: "<eos> " + "<pad> " * (2 - n)), "--eos=<pad>", "use --eos='<eos>'"),
        (language(lambda a, b: f"{a} {b + 5}"), "--eos=0", "4 of 16 messages are empty once cut"),
        (language(lambda a, b: "kKmn"[a] + "aeio"[b]), "--separator=", "'K' and 'k'"),
        (language(lambda a, b: f"{a}{' ' * (a == b)}{b}"), "--separator=", "spaces are no symbols"),
    ],
)
def test_a_flag_that_leaves_a_doubt_gets_a_note(notes, frame, flag, sign):
    assert sign in notes(frame, flag)[-1]


def test_values_joined_by_a_point_may_be_several(notes):
    assert "--attribute_separator=." in notes(joined(lambda a, b: f"{a}.{b}"))[0]


def test_a_corpus_counts_the_empty_lines_that_it_skips(saved, measure):
    report = measure(saved('message\nka mo\n""\n"ka\nti"\n\nzu mo\n'))
    assert report["rows"] == 3
    assert "empty lines are skipped (2)" in report["notes"][0]


@pytest.mark.parametrize(("first", "doubted"), [("1 2 1", True), ("2 1 1", False)])
def test_a_closing_symbol_that_others_follow_may_be_a_word(saved, measure, first, doubted):
    notes = measure(saved(f"a,message\n0,{first}\n1,2 3 1\n2,3 2 1\n"))["notes"]
    (note,) = [note for note in notes if "ends every message" in note]
    assert ("may be a word" in note) == doubted
