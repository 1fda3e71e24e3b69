import json
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from itertools import permutations, product

import numpy as np
import pytest

from compolab import cli, metrics
from compolab.errors import InputError
from compolab.language import Language
from compolab.metrics.summary import language_metrics

PERFECT = "colour,shape,message\n" + "".join(
    f"{colour},{shape},{colour[0]}a {shape[0]}o\n"
    for colour, shape in product(["red", "green", "blue"], ["cube", "sphere", "pill"])
)


def test_a_perfect_code_scores_as_the_formulas_say(saved, measure):
    report = measure(saved(PERFECT), "--permutations=19")
    scores = report.pop("metrics")
    first = {"meaning": {"colour": "red", "shape": "cube"}, "message": ["ra", "co"]}
    assert report.pop("first_rows")[0] == first
    assert report.pop("topsim_options")["correlation"] == "spearman"
    assert report == {
        "format_version": 1,
        "dataset": None,
        "rows": 9,
        "attributes": {"colour": 3, "shape": 3},
        "meanings": 9,
        "messages": 9,
        "vocab_size": 6,
        "max_len": 2,
        "eos": None,
        "notes": [],
        "permutations": 19,
        "seed": 0,
    }
    exact = {"topsim": 1, "posdis": 1, "conflict_count": 0, "context_independence": 1 / 4}
    exact |= {"entropy": np.log2(9), "concept_best_matching": 1, "tree_reconstruction_error": 0}
    assert {key: scores[key]["value"] for key in exact} == pytest.approx(exact)
    assert scores["topsim"]["p_value"] == scores["conflict_count"]["p_value"] == 0.05


def test_chance_is_the_mean_over_all_permutations_of_meanings(saved, measure):
    meanings = [[0, 0], [0, 1], [1, 0], [1, 1]]
    exact = np.mean([metrics.topsim(meanings * 5, p * 5) for p in permutations(meanings)])
    path = saved("a,b,message,count\n" + "".join(f"{a},{b},{a} {b},5\n" for a, b in meanings))
    chance = measure(path, "--permutations=400", "--metric=topsim")["metrics"]["topsim"]["chance"]
    assert chance == pytest.approx(exact, abs=0.06)
    assert (
        measure(path, "--permutations=400", "--metric=topsim", "--seed=1")["metrics"]["topsim"][
            "chance"
        ]
        != chance
    )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("flag", ["--permutations=0", "--permutations=3"])
def test_a_run_scores_as_its_log(saved, values, seed, flag):
    random = np.random.default_rng(seed)
    meanings, messages = random.integers(4, size=(300, 2)), random.integers(8, 12, size=(300, 2))
    names = ["red", "green", "blue", "amber"]
    counts = Counter(
        f"{names[a]},{b},{s} {t}" for (a, b), (s, t) in zip(meanings, messages, strict=True)
    )
    saved("hue,shape,message,count\n" + "".join(f"{row},{n}\n" for row, n in counts.items()))
    config = {"format_version": 1, "attributes": {"hue": names, "b": [*"0123"]}}
    folder = saved(json.dumps(config), "config.json").parent
    logged, measured = language_metrics(meanings, messages), values(folder, flag)
    assert {key: measured[key] for key in logged} == pytest.approx(logged, rel=1e-12)


def test_a_run_is_cut_at_its_own_eos_and_nothing_in_it_is_guessed(saved, measure):
    saved('index,b,message,count\n0,"(1, 2)",1 0 0,1\n1,"(1, 3)",2 3 0,3\n')
    saved('{"state": "finished"}', "status.json")
    config = {"format_version": 1, "attributes": {"index": ["0", "1"], "b": ["(1, 2)", "(1, 3)"]}}
    for eos, flags, length in ((0, [], 1.75), (None, [], 3), (0, ["--eos=none"], 3), (9, [], 3)):
        folder = saved(json.dumps(config | {"eos": eos}), "config.json").parent
        report = measure(folder, *flags)
        assert report["metrics"]["mean_length"]["value"] == length
        assert (report["attributes"], report["notes"]) == ({"index": 2, "b": 2}, [])


def test_formulas_in_a_runs_language_read_back_the_same(saved, measure):
    attributes = {"=a": ["=1+1", "-x"], "b": ["+x", "@x"]}
    grid = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    content = Language.from_trials(grid, grid - 2, attributes).to_csv()
    saved(json.dumps({"format_version": 2, "attributes": attributes}), "config.json")
    for path in (saved(content), saved(content, "copy.csv"), saved(content).parent):
        report = measure(path, "--where=b=+x,@x", "--eos=none")
        first = {"meaning": {"=a": "=1+1", "b": "+x"}, "message": ["-2", "-2"]}
        assert (report["first_rows"][0], report["metrics"]["topsim"]["value"]) == (first, 1)


def test_an_unfinished_run_is_scored_with_a_note(saved, measure):
    saved(PERFECT)
    report = measure(saved('{"format_version": 1}', "config.json").parent)
    assert report["metrics"]["topsim"]["value"] == pytest.approx(1)
    assert report["notes"] == ["the run is unfinished, so this language is from an earlier epoch"]


def test_a_runs_data_set_is_named(saved, measure, capsys):
    language, other = saved(PERFECT), saved(PERFECT, "other.csv")
    saved('{"format_version": 1, "dataset": "rendered_shapes3d"}', "config.json")
    named = [measure(path)["dataset"] for path in (language.parent, language, other)]
    assert named == ["rendered_shapes3d", "rendered_shapes3d", None]
    cli.main(["measure", str(language.parent), "--permutations=0"])
    assert capsys.readouterr().out.startswith("Data: rendered_shapes3d\n")


@pytest.mark.parametrize(("version", "cause"), [(1, "the run is unfinished"), (99, "upgrade")])
def test_a_run_without_a_language_says_why(saved, measure, version, cause):
    with pytest.raises(InputError, match=cause):
        measure(saved(json.dumps({"format_version": version}), "config.json").parent)


@pytest.mark.parametrize("rows", ["x,[]\ny,[]\n", "x,k\n", "x,ka mo\ny,ka mo\n"])
def test_an_undefined_metric_is_null(saved, values, rows):
    assert values(saved("a,message\n" + rows), "--permutations=5")["topsim"] is None


def test_the_table_shows_names_as_text(saved, capsys):
    path = saved(PERFECT.replace("colour,shape", "[/red],\x1b[2jx"))
    cli.main(["measure", str(path), "--metric=topsim,relative_length"])
    out, err = capsys.readouterr()
    assert "[/red] (3), \\x1b[2jx (3)" in out
    assert ["topsim", "1.000"] in [line.split()[:2] for line in out.splitlines()]
    assert "199 permutations" in out
    assert not err


def test_control_characters_never_reach_the_terminal(saved, capsys):
    path = saved("g,a,message\n\x1b[1m,\x9b2J,k\x1b]0 x\x07\n\x1b[1m,y,\u202eab c\n")
    for flags in ([], ["--csv"], ["--json"], ["--where=a=\x1b"]):
        with suppress(SystemExit):
            cli.main(
                [
                    "measure",
                    str(path),
                    "--group_by=g",
                    "--accept=punctuation",
                    "--permutations=2",
                    *flags,
                ]
            )
        shown = "".join(capsys.readouterr())
        assert "1b" in shown
        assert shown.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "flag",
    [
        *("--permutations=-1", "--seed=-1", "--meanings=labels", "--where=phase"),
        *(
            "--metric=topsin",
            "--accept=all",
            "--circular=a=0",
            "--json_path=a",
            "--segment_threshold=nan",
        ),
    ],
)
def test_a_bad_flag_gets_one_line(saved, capsys, flag):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["measure", str(saved(PERFECT)), flag])
    [line] = capsys.readouterr().err.splitlines()
    assert flag.partition("=")[0] in line


IMPORTS = """
import sys

import compolab.measure.command, compolab.metrics, compolab.theory
assert not {"torch", "scipy", "pandas", "rich"} & sys.modules.keys()
import compolab.cli
compolab.cli.main()
import compolab.explain.words
assert callable(compolab.explain) and "torch" not in sys.modules
"""


@pytest.mark.slow
def test_help_waits_for_no_slow_import_and_text_needs_no_torch(saved):
    command = [
        sys.executable,
        "-c",
        IMPORTS,
        "measure",
        saved(PERFECT),
        "--json",
        "--permutations=1",
    ]
    report = json.loads(subprocess.check_output(command))
    assert report["metrics"]["posdis"]["value"] == pytest.approx(1)
