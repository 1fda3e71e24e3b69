"""One language, saved in many ways, has one score."""

import json
import zipfile
from itertools import combinations

import editdistance
import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from compolab.errors import InputError
from compolab.measure import corpus

RANDOM = np.random.default_rng(0)
MEANINGS = RANDOM.integers(3, size=(40, 2))
# Ids past 9 sort differently as text. Symbol 0 is kept for the end.
FIXED = np.c_[MEANINGS * 5 + RANDOM.integers(1, 3, size=(40, 2)), RANDOM.integers(1, 12, size=40)]
LENGTHS = np.r_[0, RANDOM.integers(1, 4, size=39)]
RAGGED = [row[:length].tolist() for row, length in zip(FIXED, LENGTHS, strict=True)]
ROWS = list(zip(MEANINGS.tolist(), RAGGED, strict=True))
WITH_EOS = np.array([[*row, 0, 7, 3, 1][:4] for row in RAGGED])
WORDS = np.array([f"{letter}o" for letter in "abcdefghijklm"])


def table(spell, header="a,b,message"):
    return "\n".join([header, *(f'{a},{b},"{spell(message)}"' for (a, b), message in ROWS)])


def spaced(message):
    return " ".join(map(str, message))


def json_lines(record):
    return "\n".join(json.dumps(record(*row)) for row in ROWS)


@pytest.fixture
def expected(saved, values):
    return pytest.approx(values(saved(table(spaced), "clean.csv")))


def test_topsim_is_scipys(saved, values):
    pairs = list(combinations(ROWS, 2))
    rho = spearmanr(
        [np.not_equal(x[0], y[0]).sum() for x, y in pairs],
        [editdistance.eval(x[1], y[1]) for x, y in pairs],
    ).statistic
    assert values(saved(table(spaced)))["topsim"] == pytest.approx(rho)


TEXTS = {
    "words.csv": (table(lambda m: spaced(WORDS[m])), []),
    "lists.csv": (table(str), []),
    "arrays.csv": (table(lambda m: np.array(m, dtype=float)), []),
    "word_lists.csv": (table(lambda m: WORDS[m].tolist()), []),
    "commas.csv": (table(lambda m: ",".join(map(str, m))), []),
    "dashes.csv": (table(lambda m: "-".join(WORDS[m])), ["--separator=-"]),
    "letters.csv": (table(lambda m: "".join(chr(97 + s) for s in m)), ["--separator="]),
    "eos.csv": (table(lambda m: spaced([*m, 0, 5])), ["--eos=0"]),
    "renamed.csv": (table(spaced, "A,B,Said"), ["--message_column=SAID"]),
    "count_is_attribute.csv": (table(spaced, "a,count,message"), ["--attributes=a,count"]),
    "excel.CSV": ("\ufeffStudy 1;;\r\n" + table(spaced).replace(",", ";"), []),
    "tabs.tsv": (table(spaced).replace(",", "\t"), []),
    "flat.jsonl": (json_lines(lambda m, s: {"A": m[0], "b": WORDS[m[1]], "Message": s}), []),
    "nested.jsonl": (
        json_lines(lambda m, s: {"meaning": m, "message": spaced(s), "note": None}),
        ["--attributes=meaning"],
    ),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_formats_agree(saved, values, expected, name):
    text, flags = TEXTS[name]
    assert values(saved(text, name), *flags) == expected


ARRAYS = {
    "ids": {"meanings": MEANINGS, "messages": WITH_EOS, "unused": np.array([None])},
    "columns": {"a": MEANINGS[:, 0] / 10, "b": WORDS[MEANINGS[:, 1]], "message": WITH_EOS},
    "relaxed": {"meanings": np.eye(3)[MEANINGS], "messages": np.eye(13)[WITH_EOS] * 0.8 + 0.01},
    "joined": {"meanings": np.eye(3, dtype=int)[MEANINGS].reshape(40, 6), "messages": WITH_EOS},
    "text": {"meanings": MEANINGS, "messages": np.array([spaced(m) for m in WITH_EOS], "S")},
}


@pytest.mark.parametrize("form", ARRAYS)
def test_arrays_agree(tmp_path, values, expected, form):
    np.savez(tmp_path / "a.npz", **ARRAYS[form])
    assert values(tmp_path / "a.npz", "--eos=0") == expected


def test_a_count_stands_for_repeated_rows(tmp_path, values, expected):
    frame = pd.DataFrame(MEANINGS, columns=["a", "b"]).assign(message=list(map(spaced, RAGGED)))
    counted = frame.value_counts().reset_index()
    assert counted["count"].max() > 1
    counted.loc[len(counted)] = [9, 9, "1 1 1 1 1", 0]
    counted.to_csv(tmp_path / "counted.csv")
    assert values(tmp_path / "counted.csv") == expected


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "message\nka\n", "no attribute columns"),
        ("a.csv", "a,message\nx,ka\n,mo\n", "line 3: 'a' is empty"),
        ("a.csv", "a,message,count\nx,ka,2\ny,mo,-1\n", "line 3: count is '-1'"),
        ("a.csv", "a,message,count\nx,ka,1.000\n", "line 2: count is '1.000'"),
        ("a.csv", "a,message,count\nx,ka,2\ny,mo,3\nSumme,,5\n", "line 4: .* a total"),
        ("a.csv", "a,b,message\nx,1,ka\ny,2,mo\nTotal,3,\n", "line 4: .* a total"),
        ("a.jsonl", "{}\n" * 1_000_001, "limit of 1,000,000 rows"),
        ("a.csv", "a,message,count\nx,ka,0\n", "every count is 0"),
        ("a.csv", "a,message,count\nx,ka,1000000000000\n", "rows, and the limit"),
        ("a.csv", "a,message\nx," + "1 " * 201, "201 symbols in one message"),
        ("a.csv", "a,message\n" + "".join(f"{i},1\n" for i in range(3001)), "--attributes"),
        ("a.jsonl", '{"a": 1, "message": 1}\n\n{"a": 1', "line 3: expected one JSON object"),
        ("a.jsonl", '{"a": 1, "message": 1}\n{"message": 1}', "line 2: 'a' is empty"),
        ("a.jsonl", '{"a": 1}', "line 1: there is no 'message'"),
        ("a.jsonl", '{"a": 1, "A": 2, "message": 1}', "line 1: a key is repeated"),
        ("a.jsonl", '{"a": 1, "message": [[1]]}', "line 1: a message must be"),
        ("a.jsonl", "[" * 100_000, "line 1"),
        ("a.npz", "text", "not an npz file"),
        ("a.xlsx", "", "save its sheet as CSV"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_text_names_its_cause(saved, measure, name, text, cause):
    with pytest.raises(InputError, match=cause):
        measure(saved(text, name))


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"meanings": MEANINGS}, "no array 'message'"),
        ({"meanings": MEANINGS[:5], "messages": FIXED}, "40 messages, but 5 of 'meanings'"),
        ({"meanings": MEANINGS, "messages": np.array(RAGGED, dtype=object)}, "Object arrays"),
        ({"meanings": MEANINGS, "messages": FIXED / 7}, "neither whole symbol ids"),
        ({"meanings": MEANINGS * np.nan, "messages": FIXED}, "'meanings'.*NaN"),
        ({"meanings": MEANINGS, "messages": FIXED, "count": -LENGTHS}, "index 1: count"),
    ],
)
def test_bad_arrays_name_their_cause(tmp_path, measure, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        measure(tmp_path / "a.npz")


def test_an_archive_is_limited_by_its_unpacked_size(tmp_path, measure, monkeypatch):
    monkeypatch.setattr(corpus, "MAX_ARCHIVE_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("messages.npy", bytes(100_000))
    with pytest.raises(InputError, match="unpacks to more than"):
        measure(tmp_path / "a.npz")
