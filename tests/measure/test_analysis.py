"""Many languages in one file, and the options of topsim, against SciPy and editdistance."""

import io
import json
from itertools import combinations, permutations, product

import editdistance
import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr, spearmanr

from compolab.errors import InputError
from compolab.measure.command import main

RANDOM = np.random.default_rng(0)
STUDY = pd.DataFrame(
    product("AB", [2, 10], ["x", "y"], [10, 100, 350]),
    columns=["chain", "generation", "shape", "angle"],
).assign(message=["".join(RANDOM.choice([*"kamo"], RANDOM.integers(1, 6))) for _ in range(24)])
GROUPS = ["--separator=", "--group_by=chain,generation", "--metrics=topsim", "--accept=categories"]


def hamming(x, y):
    return (x.shape != y.shape) + (x.angle != y.angle)


def correlate(rows, words=None, meaning=hamming, message=editdistance.eval, by=spearmanr):
    meanings = [meaning(x, y) for x, y in combinations(rows.itertuples(), 2)]
    messages = [message(x, y) for x, y in combinations(words or rows.message, 2)]
    return by(np.round(meanings, 10), messages).statistic


@pytest.fixture
def study(saved):
    return saved(STUDY.sample(frac=1, random_state=0).to_csv(index=False))


def test_each_group_is_a_language_in_json_csv_and_the_table(study, measure, capsys):
    right = {key: correlate(rows) for key, rows in STUDY.groupby(["chain", "generation"])}
    groups = measure(study, *GROUPS)["groups"]
    assert [tuple(each["group"].values()) for each in groups] == [(c, str(g)) for c, g in right]
    assert [each["metrics"]["topsim"]["value"] for each in groups] == pytest.approx(
        [*right.values()]
    )

    main([str(study), *GROUPS, "--csv", "--permutations=9"])
    sheet = pd.read_csv(io.StringIO(capsys.readouterr().out), index_col=["chain", "generation"])
    assert sheet.topsim.to_dict() == pytest.approx(right, abs=1e-5)
    assert list(sheet)[-3:] == ["topsim_chance", "topsim_p_value", "topsim_z"]

    main([str(study), *GROUPS, "--permutations=0"])
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert all([c, str(g), "6", f"{value:z.3f}"] in lines for (c, g), value in right.items())


def test_a_group_scores_as_it_does_alone(study, measure):
    flags = ["--separator=", "--permutations=5", "--accept=categories"]
    group = measure(study, *flags, "--group_by=chain,generation")["groups"][-1]
    assert group["metrics"] == measure(study, *flags, "--where=chain=B,generation=10")["metrics"]


def test_a_group_name_is_no_formula_in_csv(saved, capsys):
    main([str(saved("g,a,message\n=1+1,x,k\n")), "--group_by=g", "--csv", "--metrics=entropy"])
    assert capsys.readouterr().out.splitlines()[1].startswith("'=1+1,")


def test_keys_of_nested_json_become_columns(saved, measure):
    nested = {
        chain: [
            {"lexicon": {f"{row.shape}_{row.angle}": row.message for row in rows.itertuples()}}
            for _, rows in of_chain.groupby("generation")
        ]
        for chain, of_chain in STUDY.groupby("chain")
    }
    path = ["--json_path={chain}/{generation}/lexicon/{item}", "--attribute_separator=_"]
    groups = measure(saved(json.dumps(nested), "a.json"), *GROUPS, *path)["groups"]
    assert groups[-1]["metrics"]["topsim"]["value"] == pytest.approx(correlate(STUDY[-6:]))


@pytest.mark.parametrize(
    ("tests", "query"),
    [
        (["Chain=A"], "chain == 'A'"),
        (["angle=10.0,350"], "angle in (10, 350)"),
        (["angle!=10", "generation>2"], "angle != 10 and generation > 2"),
        (["angle<=100,shape=x,y,chain==B"], "angle <= 100 and chain == 'B'"),
    ],
)
def test_where_keeps_the_rows_that_pandas_keeps(study, values, tests, query):
    flags = ["--separator=", "--attributes=shape,angle", *(f"--where={test}" for test in tests)]
    flags.append("--accept=pooled,categories")
    assert values(study, *flags)["topsim"] == pytest.approx(correlate(STUDY.query(query)))


def apart(x, y, turn):
    return min(abs(x.angle - y.angle), turn - abs(x.angle - y.angle)) / (turn / 2)


@pytest.mark.parametrize("by", [pearsonr, spearmanr])
@pytest.mark.parametrize(
    ("flag", "distance"),
    [
        ("--numeric=angle", lambda x, y: abs(x.angle - y.angle) / 340),
        ("--circular=angle", lambda x, y: apart(x, y, 360)),
        ("--circular=angle=400", lambda x, y: apart(x, y, 400)),
    ],
)
def test_scaled_attributes_and_edits_over_the_longer_word(study, values, flag, distance, by):
    flags = [flag, f"--correlation={by.__name__[:-1]}", "--message_distance=edit_over_longer"]
    right = correlate(
        STUDY,
        meaning=lambda x, y: (x.shape != y.shape) + distance(x, y),
        message=lambda x, y: editdistance.eval(x, y) / max(len(x), len(y)),
        by=by,
    )
    scores = values(study, "--separator=", "--attributes=shape,angle", "--accept=pooled", *flags)
    assert scores["topsim"] == pytest.approx(right)


def test_mantels_z_is_that_of_all_permutations(saved, measure):
    rows = STUDY[:5].assign(message=["ka", "ki", "kuu", "ma", "mi"])
    every = [correlate(rows, words, by=pearsonr) for words in permutations(rows.message)]
    flags = [*GROUPS, "--correlation=pearson", "--permutations=1000"]
    [group] = measure(saved(rows.to_csv(index=False)), *flags)["groups"]
    right = (every[0] - np.mean(every)) / np.std(every)
    assert group["metrics"]["topsim"]["z"] == pytest.approx(right, rel=0.08)


@pytest.mark.parametrize("flag", ["--numeric=size", "--where=size>1"])
def test_a_comma_is_decimal_only_where_it_cant_mark_thousands(saved, values, flag):
    def score(*sizes):
        rows = map(";".join, zip(sizes, ["k a", "k o", "m u"], strict=True))
        path = saved("\n".join(["size;message", *rows]))
        return values(path, flag, "--metrics=topsim", "--accept=categories")

    assert score("1,200", "2,5", "9") == score("1.2", "2.5", "9")
    for other in ("2.5", "25"):
        with pytest.raises(InputError, match=r"line 2: .* decimals or thousands"):
            score("1,200", other, "9")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--where=chain=C", "no row is left with 'chain=C'; its values: '[AB]'"),
        ("--where=chain!=a", "spells it 'A'"),
        ("--where=phase=say", "no column 'phase'"),
        ("--where=chain>1", "line 2: 'chain' is '[AB]', which is not a number"),
        ("--group_by=phase", "no column 'phase'"),
        ("--numeric=shape", "line .*'shape' is 'x', which is not a number"),
        ("--numeric=size", "'size' is not among the attributes"),
        ("--numeric=angle --circular=angle", "twice"),
        ("--attributes= --metrics=topsim", "topsim needs meanings"),
    ],
)
def test_a_bad_choice_names_its_cause(study, measure, flags, cause):
    with pytest.raises(InputError, match=cause):
        measure(study, *flags.split())
