"""One language, saved in many ways, has one score."""

import gzip
import json
import zipfile
from collections import Counter
from itertools import combinations

import editdistance
import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy, spearmanr

from compolab.errors import InputError
from compolab.measure.options import parse
from compolab.measure.scores import make_report

RANDOM = np.random.default_rng(0)
MEANINGS = RANDOM.integers(3, size=(40, 2))
# Ids past 9 sort differently as text. Symbol 0 is kept for the end.
FIXED = np.c_[MEANINGS * 5 + RANDOM.integers(1, 3, size=(40, 2)), RANDOM.integers(1, 12, size=40)]
LENGTHS = np.r_[0, RANDOM.integers(1, 4, size=39)]
RAGGED = [row[:length].tolist() for row, length in zip(FIXED, LENGTHS, strict=True)]
ROWS = list(zip(MEANINGS.tolist(), RAGGED, strict=True))
WITH_EOS = np.array([[*row, 0, 7, 3, 1][:4] for row in RAGGED])
WORDS = np.array([f"{letter}o" for letter in "abcdefghijklm"])
FRAME = pd.DataFrame(MEANINGS, columns=["a", "b"]).assign(message=RAGGED)


def table(spell, header="a,b,message"):
    return "\n".join([header, *(f'{a},{b},"{spell(message)}"' for (a, b), message in ROWS)])


def spaced(message):
    return " ".join(map(str, message))


def json_lines(record):
    return "\n".join(json.dumps(record(*row)) for row in ROWS)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "language.csv"
    path.write_text(table(spaced))
    report = make_report(*parse([str(path), "--accept=empty", "--permutations=0"]))
    scores = {name: row["value"] for name, row in report["metrics"].items()}
    return pytest.approx({name: None if np.isnan(x) else x for name, x in scores.items()})


def test_topsim_is_scipys(saved, values):
    pairs = list(combinations(ROWS, 2))
    rho = spearmanr(
        [np.not_equal(x[0], y[0]).sum() for x, y in pairs],
        [editdistance.eval(x[1], y[1]) for x, y in pairs],
    ).statistic
    assert values(saved(table(spaced)), "--accept=empty")["topsim"] == pytest.approx(rho)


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
    "scalars.csv": (table(lambda m: list(np.array(m))), []),
    "r_vectors.csv": (table(lambda m: f"c({', '.join(f'{s}L' for s in m)})"), []),
    "r_table.txt": (
        '"a" "b" "message"\n'
        + "".join(f'"{i}" {a} {b} "{spaced(m)}" \n' for i, ((a, b), m) in enumerate(ROWS, 1)),
        [],
    ),
    "r_escaped.tsv": (
        '"a"\t"b"\t"message"\n'
        + "".join(f"{a}\t{b}\t{json.dumps(json.dumps(WORDS[m].tolist()))}\n" for (a, b), m in ROWS),
        [],
    ),
    "joined.csv": (
        "item,message\n" + "".join(f"{a}_{b},{spaced(m)}\n" for (a, b), m in ROWS),
        ["--attribute_separator=_"],
    ),
    "one_hots.csv": (
        "item,message\n" + "".join(f"{np.eye(3)[x].ravel()},{spaced(m)}\n" for x, m in ROWS),
        [],
    ),
    **{
        f"{form}.json": (FRAME.to_json(orient=form), []) for form in ("records", "columns", "split")
    },
    "index.json": (FRAME.to_json(orient="index"), ["--json_path=*"]),
    "wrapped.json": (FRAME.to_json(orient="table"), ["--json_path=data"]),
    "values.json": (FRAME.to_json(orient="values"), ["--message_column=2"]),
    "flat.jsonl": (json_lines(lambda m, s: {"A": m[0], "b": WORDS[m[1]], "Message": s}), []),
    "nested.jsonl": (
        json_lines(lambda m, s: {"meaning": m, "message": spaced(s), "note": None}),
        ["--attributes=meaning"],
    ),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_formats_agree(saved, values, expected, name):
    text, flags = TEXTS[name]
    assert values(saved(text, name), *flags, "--accept=empty") == expected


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
    assert values(tmp_path / "a.npz", "--eos=0", "--accept=categories") == expected


@pytest.mark.parametrize(
    ("name", "text", "flags"),
    [
        ("a.csv", FRAME[["message"]].to_csv(index=False), []),
        ("a.csv", table(spaced), ["--attributes="]),
        ("a.json", json.dumps(RAGGED), []),
        ("a.jsonl", json_lines(lambda _, message: {"message": message}), []),
        ("a.txt", "\n".join(map(str, RAGGED)), []),
        ("a.txt", "\n".join(spaced(WORDS[m]) for m in WITH_EOS), ["--no_header", "--eos=ao"]),
    ],
    ids=range(6),
)
def test_messages_alone_get_the_metrics_that_need_no_meanings(saved, values, name, text, flags):
    assert values(saved(text, name), *flags, "--accept=empty") == pytest.approx(
        {
            "entropy": entropy(list(Counter(map(tuple, RAGGED)).values()), base=2),
            "mean_length": LENGTHS.mean(),
            "length_entropy": entropy(np.bincount(LENGTHS), base=2),
        }
    )


def test_an_escaped_accent_is_one_letter_however_it_is_composed(saved, measure):
    records = [{"a": word, "message": [word]} for word in ("é", "e\u0301")]
    report = measure(saved(json.dumps(records), "a.json"))
    assert (report["meanings"], report["messages"]) == (1, 1)


def test_a_count_stands_for_repeated_rows(tmp_path, values, expected):
    frame = pd.DataFrame(MEANINGS, columns=["a", "b"]).assign(message=list(map(spaced, RAGGED)))
    counted = frame.value_counts().reset_index()
    assert counted["count"].max() > 1
    counted.loc[len(counted)] = [9, 9, "1 1 1 1 1", 0]
    counted.to_csv(tmp_path / "counted.csv")
    assert values(tmp_path / "counted.csv", "--accept=empty") == expected


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "a,message\nx,ka\n,mo\n", "line 3: 'a' is empty"),
        ("a.csv", "a,message,count\nx,ka,2\ny,mo,-1\n", "line 3: count is '-1'"),
        ("a.csv", "a,message,count\nx,ka,1.000\n", "line 2: count is '1.000'"),
        ("a.csv", "a,message,count\nx,ka,2\ny,mo,3\nTotal,,5\n", "1 of 3 messages are empty"),
        ("a.jsonl", "{}\n" * 1_000_001, "limit of 1,000,000 rows"),
        ("a.csv", "a,message,count\nx,ka,0\n", "every count is 0"),
        ("a.csv", "a,message,count\nx,ka,1000000000000\n", "limit of 1,000,000 rows"),
        ("a.csv", "a,message\nx," + "1 " * 201, "200 symbols in one message, with 201"),
        ("a.csv", "a,message\n" + "".join(f"{i},1\n" for i in range(3001)), "--attributes"),
        ("a.jsonl", '{"a": 1, "message": 1}\n\n{"a": 1', "line 3: expected one JSON object"),
        ("a.jsonl", '{"a": 1, "message": 1}\n{"message": 1}', "line 2: 'a' is empty"),
        ("a.jsonl", '{"a": 1}', "record 1: there is no 'message'"),
        ("a.jsonl", '{"a": 1, "A": 2, "message": 1}', "record 1: a key is repeated"),
        ("a.jsonl", '{"a": 1, "message": [[1, 2], [3, 4]]}', "record 1: .* not one-hots"),
        ("a.jsonl", "[" * 100_000, "line 1"),
        ("a.csv", 'a,message\nx,[1]\ny,"[1, 2"\n', "line 3: .* never closed"),
        ("a.csv", "a,message\n[1 2],k\n[1],m\n", "line 3: 'a' has 1 items"),
        ("a.json", '{"x": {"y": "ka"}, "z": 1}', "--json_path"),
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
    monkeypatch.setattr("compolab.measure.arrays.MAX_ARCHIVE_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("messages.npy", bytes(100_000))
    with pytest.raises(InputError, match="unpacks to more than"):
        measure(tmp_path / "a.npz")


PAIRS = [(a, b) for a in range(3) for b in range(3)]


@pytest.mark.parametrize(
    ("name", "head", "row", "flags"),
    [
        ("a.txt", "", "{a}\t{b}\t{a},{b}", "--no_header --message_column=2"),
        ("a.csv", "", "{a}.{b};{a} {b}", "--no_header --message_column=0 --separator=."),
        ("a.csv", '"","a","b","message"\n', '"s{a}.{b}",{a},{b},"{a} {b}"', ""),
        ("a.csv", "a,b,count,message\n", "{a},{b},2.000E+00,{a} {b}", ""),
        ("a.csv", "a,b,message\n", "{a},{b},[{a}. {b}. -0.]", "--eos=none"),
        ("a.jsonl", "", '{{"a": [{a}], "b": [{b}], "message": ["k{a}{b}"]}}', "--separator="),
    ],
)
def test_other_layouts_of_a_perfect_code(saved, measure, name, head, row, flags):
    text = head + "\n".join(row.format(a=a, b=b) for a, b in PAIRS)
    report = measure(saved(text, name), *flags.split())
    assert report["meanings"] == 9
    assert report["vocab_size"] == 3 + ("k" in row)
    assert report["metrics"]["topsim"]["value"] == pytest.approx(1)


def test_a_dump_with_its_settings_is_no_single_record(saved, measure):
    report = measure(saved(json.dumps({"seed": 1, "messages": PAIRS, "meanings": PAIRS}), "a.json"))
    assert (report["rows"], report["metrics"]["topsim"]["value"]) == (9, pytest.approx(1))
    assert report["notes"] == ["'seed' is left out: it has no item for each message"]


def test_pairs_of_lists_are_told_the_flag_that_reads_them(saved, measure):
    with pytest.raises(InputError, match=r"as --message_column"):
        measure(saved(json.dumps([[pair, pair] for pair in PAIRS]), "a.json"))


@pytest.mark.parametrize("name", ["10s", "chain.OUT", "lexicon.dat"])
def test_text_is_a_table_under_any_name(saved, values, name):
    rows = "ka\t0\t0\nki\t0\t1\nma\t1\t0\nmi\t1\t1\n"
    for header, flags in [("", ["--no_header", "--message_column=0"]), ("message\ta\tb\n", [])]:
        scores = values(saved(header + rows, name), "--separator=", *flags)
        assert scores["topsim"] == pytest.approx(1)


def test_a_compressed_table_is_named_as_such(saved, measure):
    path = saved(gzip.compress(b"a,word\n0,ka\n"), "language.csv.gz")
    with pytest.raises(InputError, match="unpack it first"):
        measure(path, "--message_column=word")
