"""An unclear file gets no number, and the flag that its refusal names reads it rightly."""

import json
import re
import shlex
from itertools import product

import numpy as np
import pandas as pd
import pytest

from compolab.errors import InputError

GRID = list(product(range(4), repeat=2))


def language(spell=lambda a, b: f"{a + 1} {b + 5}", **columns):
    rows = [{"a": a, "b": b, "message": spell(a, b)} for a, b in GRID]
    return pd.DataFrame(rows).assign(**columns)


def padded(ending):
    """A perfect code, and then an ending that depends on the row."""
    return language(lambda a, b: f"{a + 1} {b + 5} " + ending((a + b) % 3))


def two_speakers(name):
    other = language(lambda a, b: f"{(a + 1) % 4 + 5} {b + 1}")
    return pd.concat([language(**{name: "A"}), other.assign(**{name: "B"})])


def joined(spell):
    return language(a=[spell(a, b) for a, b in GRID]).drop(columns="b")


def concatenated(name):
    parts = [language().sample(frac=1, random_state=s).reset_index(drop=True) for s in range(3)]
    return pd.concat(parts).reset_index(names=name)


@pytest.fixture
def score(saved, measure):
    """The report on a frame, as CSV, or on a list or dict, as JSON."""

    def read(data, flags=""):
        is_frame = isinstance(data, pd.DataFrame)
        path = saved(data.to_csv(index=False)) if is_frame else saved(json.dumps(data), "a.json")
        return measure(path, "--metric=topsim,posdis", *shlex.split(flags))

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


CLEAN["an attribute that follows from another"] = language(legs=lambda frame: frame.a // 2)
CLEAN["empty lists"] = language(lambda a, b: [a + 1] * b)
CLEAN["rows of a batch"] = [{"batch": a, "x": [a, b], "message": [a, b]} for a, b in GRID]


@pytest.mark.parametrize("name", CLEAN)
def test_a_clean_file_is_scored_without_a_note(score, name):
    flags = "--attributes=x" * (name == "rows of a batch")
    assert score(CLEAN[name], flags)["notes"] == []


def test_a_column_that_never_varies_is_left_out(score):
    assert score(language(seed=9))["attributes"] == {"a": 4, "b": 4}


SOMETIMES = [row % 3 % 2 for row in range(16)]
ROWS = [[[a, b], f"k{a} m{b}"] for a, b in GRID]
PERFECT_WITH = [
    ("--attributes a,b", language(id=range(16))),
    ("--attributes a,b", language(gloss=[f"w{row}" for row in range(16)])),
    ("--attributes a,b", pd.concat([language(x=range(16))] * 2)),
    ("--attributes a,b", concatenated("x")),
    ("--attributes a,b", language(correct=SOMETIMES)),
    ("--attributes a,b", language(richtig=SOMETIMES)),
    ("--attributes a,b", language(freq=[1, 2, 3, 4] * 4)),
    ("--attributes a,b", pd.concat([language(is_correct=True), language(is_correct=False)[:3]])),
    ("--eos=0", padded(lambda n: "0 " * n)),
    ("--eos=0", padded(lambda n: f"0 {n + 1} {2 * n}")),
    ("--eos=0", padded(lambda n: f"0 {n + 1} {2 * n}" * (n > 0))),
    ("--eos=9", padded(lambda n: f"9 {n + 1} {2 * n}" * (n > 0))),
    ("--eos=-1", padded(lambda n: "-1 " * n)),
    ("--eos='<eos>'", padded(lambda n: "<eos> " + "<pad> " * n)),
    ("--eos=end", padded(lambda _: "end")),
    ("--eos=none", language(lambda a, b: f"{a + 1} {b + 5} 9")),
    ("--separator=''", language(lambda a, b: "kmnp"[a] + "aeio"[b])),
    ("--separator=-", language(lambda a, b: f"k{a}-m{b}")),
    ("--where 'message!='", language(lambda a, b: "" if a == b == 1 else f"k{a} m{b}")),
    ("--where 'message!=NA'", language(lambda a, b: "NA" if a == b == 1 else f"k{a} m{b}")),
    ("--where 'b!=inf'", language(b=["inf", 1, 2, 3] * 4)),
    ("--where 'b!=NA'", language(b=["NA", "x", "y", "z"] * 4)),
    ("--accept missing", language(b=["NA", "x", "y", "z"] * 4)),
    ("--accept categories", language(b=[0.5, 1, 1.5, 2] * 4)),
    ("--accept punctuation", language(lambda a, b: f"k-{a} m{b}")),
    ("--accept spelling", language(lambda a, b: ["ka", "Ka", "ki", "Ki"][a] + f" m{b}")),
    ("--lowercase", language(lambda a, b: f"{'kK'[a == b]}{a} m{b}")),
    ("--attribute_separator=_", joined(lambda a, b: f"c{a}_s{b}")),
    ("--attribute_separator=,", joined(lambda a, b: f"{a},{b}")),
    ("--attribute_separator=.", joined(lambda a, b: f"{a}.{b}")),
    (
        "--batches",
        [{"a": a, "b": [0, 1, 2], "messages": [f"k{a} {b}" for b in "xyz"]} for a in "pq"],
    ),
]


@pytest.mark.parametrize(("advice", "data"), PERFECT_WITH, ids=range(len(PERFECT_WITH)))
def test_a_refusals_advice_gives_a_perfect_code_its_score(score, advice, data):
    with pytest.raises(InputError, match=re.escape(advice)):
        score(data)
    scores = score(data, advice)["metrics"]
    assert scores["topsim"]["value"] == pytest.approx(1)
    assert scores["posdis"]["value"] > 0.95  # Without one row, the attributes are not independent.


@pytest.mark.parametrize("flags", ["", "--attributes=a,b"])
@pytest.mark.parametrize("name", ["speaker", "x"])
def test_two_speakers_are_never_pooled_unasked(score, name, flags):
    with pytest.raises(InputError, match=f"--group_by {name}"):
        score(two_speakers(name), flags)
    groups = score(two_speakers(name), f"{flags} --group_by {name}")["groups"]
    assert [group["metrics"]["topsim"]["value"] for group in groups] == pytest.approx([1, 1])


def test_speakers_who_share_their_symbols_are_refused_but_can_be_an_attribute(score):
    other = language(lambda a, b: f"{(a + 1) % 4 + 1} {(b + 2) % 4 + 5}", x="B")
    data = pd.concat([language(x="A"), other])
    with pytest.raises(InputError, match=r"--group_by x; .* --attributes a,b,x"):
        score(data)
    assert score(data, "--attributes a,b,x")["meanings"] == 32


def test_repeats_show_an_eos_in_a_language_without_structure(score):
    random = np.random.default_rng(0)
    names = [np.r_[code + 1, 5, 6][: 2 + sum(code) % 3] for code in random.permutation(GRID)]
    said = [np.r_[name, 0, random.integers(9, size=2)][:4] for name in names * 8]
    data = pd.concat([language()] * 8).assign(message=said)
    with pytest.raises(InputError, match="--eos=0"):
        score(data)
    assert score(data, "--eos=0")["messages"] == 16


CUBE = np.indices((4, 4, 4)).reshape(3, -1).T
NOT_COMPOSITIONAL = {
    "arbitrary": lambda random: random.integers(5, size=(64, 4)),
    "ragged": lambda random: [random.integers(9, size=random.integers(1, 7)) for _ in CUBE],
    "noisy": lambda random: np.where(random.random((64, 3)) < 0.3, 0, CUBE),
    "free order": lambda random: random.permuted(CUBE + np.array([0, 4, 8]), axis=1),
    "one attribute dropped": lambda _: CUBE[:, 1:],
    "shifted by the first": lambda _: CUBE @ [[1, 1, 1], [0, 1, 0], [0, 0, 1]] % 4,
    "running sums": lambda _: CUBE.cumsum(axis=1) % 4,
    "all shifted": lambda _: CUBE @ [[1, 0, 1], [1, 1, 1], [0, 1, 1]] % 4,
    "fused": lambda random: np.c_[random.integers(20, size=16).repeat(4), CUBE[:, 2]],
}


@pytest.mark.parametrize("kind", NOT_COMPOSITIONAL)
def test_a_language_that_is_only_not_compositional_is_scored(score, kind):
    messages = list(NOT_COMPOSITIONAL[kind](np.random.default_rng(100)))
    report = score(pd.DataFrame(CUBE, columns=[*"abc"]).assign(message=messages))
    assert report["meanings"] == 64 and report["metrics"]["topsim"]["value"] < 0.9


@pytest.mark.parametrize(
    ("data", "flags", "cause"),
    [
        (pd.get_dummies(language(), columns=["a", "b"], dtype=int), "", "one-hot"),
        (language(lambda a, b: f"k{a} | m{b}"), "", r"'\|' is read as a symbol"),
        (language(lambda a, b: f"k{a} m{b}\u200b"), "", "is read as a symbol"),
        (language(lambda a, b: np.array([a, b]) / 7 + 0.1), "", "argmax"),
        (language(lambda a, _: np.eye(4)[a]), "", "one-hot"),
        (language(lambda a, b: "0 " * b + f"{a + 1} 2 1 2 "[: 8 - 2 * b]), "", "on the left"),
        (language(lambda a, b: f'[1] "k{a}" "m{b}"'), "", "brackets"),
        (padded(lambda n: "0 " * n), "--eos=-1", "use --eos=0"),
        (padded(lambda n: "<eos> " + "<pad> " * n), "--eos=<pad>", "use --eos='<eos>'"),
        (language(lambda a, b: "kKmn"[a] + "aeio"[b]), "--separator=", "'K' and 'k'"),
        (language(lambda a, b: f"{a}{' ' * (a == b)}{b}"), "--separator=", "spaces"),
        (language(), "--circular=a", "degrees"),
        ([["red", "ka"], ["blue", "mo"]], "", "--message_column"),
        ({"A": [["x", "k"], ["y", "m"]]}, "--json_path={g} --message_column=1", r"/\*"),
        ([{"epoch": a, "x": [0, 1], "message": [a, 1]} for a in (1, 2)], "", "--batches"),
    ],
    ids=range(15),
)
def test_other_unclear_files_are_refused(score, data, flags, cause):
    with pytest.raises(InputError, match=cause):
        score(data, flags)


@pytest.mark.parametrize(("data", "path"), [({"x": ROWS}, "x"), ({"A": ROWS, "B": ROWS}, "*")])
def test_lists_of_rows_are_found_at_the_end_of_a_path(score, data, path):
    report = score(data, f"--json_path={path} --message_column=1")
    assert (report["rows"], report["meanings"]) == (16 * len(data), 16)


def test_an_eos_that_never_occurs_is_not_reported_as_cut(score):
    assert score(language(), "--eos=0")["eos"] is None


def test_an_empty_line_in_a_corpus_may_be_a_message(saved, measure):
    path = saved('message\nka mo\n""\n"ka\nti"\n\nzu mu\n')
    with pytest.raises(InputError, match="2 of 5 messages are empty"):
        measure(path)
    assert [measure(path, flag)["rows"] for flag in ("--where=message!=", "--accept=empty")] == [
        3,
        5,
    ]
