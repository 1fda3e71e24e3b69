"""What a report says, without drawing it."""

import csv
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import compolab
from compolab.errors import InputError
from compolab.experiments.report import tables
from compolab.experiments.report.command import main
from compolab.experiments.report.document import to_csv
from compolab.experiments.report.study import make_study, read_study
from compolab.experiments.report.view import View
from compolab.experiments.sweep.manifest import Manifest, read_manifest, write_manifest


def view_of(folder, **choices):
    return View(read_study(folder), **choices)


def rows_of(view, name):
    return list(csv.DictReader(to_csv(tables.csv_tables(view)[name]).splitlines()))


def texts(table):
    return [[" ".join([entry.text, *entry.details]) for entry in row] for row in table.rows]


def edit_config(folder, edit):
    config = json.loads((folder / "config.json").read_text())
    edit(config)
    (folder / "config.json").write_text(json.dumps(config))


def test_failed_unfinished_and_undefined_runs_are_counted_and_in_no_mean(make_sweep):
    outcomes = [{"acc": 0.38}, {"acc": 0.4}, {"acc": None}, "failed", "unfinished", "not started"]
    view = view_of(make_sweep({"noise": [0.1]}, range(6), lambda _, seed: outcomes[seed]))
    assert texts(tables.results(view, "", ["acc"])) == [
        ["3 + 1 failed + 2 unfinished", "0.390 [0.263, 0.517] (1 undefined)"]
    ]
    (summary,) = rows_of(view, "summary.csv")
    counts = [summary[key] for key in ("n", "undefined", "finished", "failed", "unfinished")]
    assert counts == ["2", "1", "3", "1", "2"]
    assert [row["acc"] for row in rows_of(view, "runs.csv")] == ["0.38", "0.4", "", "", "", ""]
    assert [row[1:4] for row in texts(tables.left_out(view))] == [
        ["failed", "3", "the loss turned NaN"],
        ["unfinished", "4", "stopped or still running"],
        ["unfinished", "5", "not started"],
    ]


def test_differences_are_paired_t_tests_and_bold_only_after_holms_correction(make_sweep):
    control, steps = np.random.default_rng(0).normal(size=5), np.arange(5)
    values = [control, control + steps + 0.3, control + steps + 0.2, control + steps + 2.5]
    folder = make_sweep(
        {"noise": [0, 1, 2, 3]}, range(5), lambda o, s: {"x": values[o["noise"]][s]}
    )
    _, *rows = tables.results(view_of(folder), "", ["x"]).rows
    tests = [stats.ttest_rel(treated, control) for treated in values[1:]]
    assert all(test.pvalue < 0.05 for test in tests)
    corrected = [2 * tests[0].pvalue, 2 * tests[0].pvalue, 3 * tests[2].pvalue]
    for row, test, p in zip(rows, tests, corrected, strict=True):
        low, high = test.confidence_interval()
        assert row[-1].details == [f"[{low:+.2f}, {high:+.2f}]", f"p = {p:.3f}"]
    assert [bool(row[-1].emphasis) for row in rows] == [False, False, True]


@pytest.mark.parametrize("seeds", [5, 10])
@pytest.mark.slow
def test_with_no_true_effect_at_most_7_tables_in_100_have_a_bold_entry(seeds):
    """One report has 1,000 tables of differences, each of 5 metrics at 2 levels of noise."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(1, seeds, 5000)) + rng.normal(size=(3, seeds, 5000))
    runs = pd.DataFrame(values.reshape(-1, 5000)).add_prefix("m")
    runs["options"] = [{"noise": noise} for noise in (0, 0.1, 0.3) for _ in range(seeds)]
    runs["seed"] = [*range(seeds)] * 3
    view = View(make_study(Path(), "", runs.to_dict("records")), metrics=list(runs)[:5])
    assert len(view.by_table) == 1000
    uncorrected, bold = (
        (view.differences[["p", "p_holm"]] < 0.05).to_numpy().T.reshape(2, 1000, -1).any(axis=2)
    )
    assert bold.mean() <= 0.07 and uncorrected.mean() > 0.3
    for index in (*np.flatnonzero(bold)[:3], *np.flatnonzero(uncorrected & ~bold)[:3]):
        rows = tables.results(view, "", view.by_table[index], means=False).rows
        assert any(entry.emphasis for row in rows for entry in row) == bold[index]


def test_cells_with_other_seeds_are_compared_by_welchs_test(tmp_path):
    first, second = [0.1, 0.4, 0.2, 0.3], [0.5, 0.9, 0.6]
    rows = {"noise": [0] * 4 + [1] * 3, "seed": [0, 1, 2, 3, 3, 4, 5], "acc": first + second}
    pd.DataFrame(rows).to_csv(tmp_path / "runs.csv", index=False)
    view = view_of(tmp_path / "runs.csv")
    test = stats.ttest_ind(second, first, equal_var=False)
    found = view.differences.iloc[1][["low", "high", "p"]]
    assert list(found) == pytest.approx([*test.confidence_interval(), test.pvalue])
    table = tables.results(view, "", ["acc"])
    assert "(unpaired)" in table.rows[1][-1].details and "Welch" in table.caption


def test_an_interval_stays_within_the_metrics_range_unless_the_values_dont(make_sweep):
    folder = make_sweep([{}], range(2), lambda _, s: {"acc": 0.9 + s / 10, "posdis": 90 + 10 * s})
    assert list(view_of(folder).means["high"]) == pytest.approx([1, 95 + 5 * 12.7062])


def test_a_copy_of_a_run_is_a_duplicate_and_not_a_failure(make_sweep, tmp_path):
    sweep = make_sweep([{}], range(2), lambda _, seed: {"acc": seed})
    for name, seed in zip("abc", (0, 1, 1), strict=True):
        shutil.copytree(sweep / f"cell0/seed{seed}", tmp_path / "all" / name)
    report = compolab.report(tmp_path / "all", figures=False)
    assert report.notes == ["1 of 3 runs repeat another run, and are left out."]
    page = report.path.read_text("utf-8").partition("</style>")[2]
    assert "2 finished, 1 duplicate" in page and "failed" not in page and "0.500" in page


def test_runs_with_the_same_flags_but_another_default_are_reported_separately(make_sweep):
    folder = make_sweep(
        [{}], range(4), lambda _, seed: {"acc": seed} if seed < 3 else "failed", execution={}
    )
    edit_config(folder / "cell0/seed2", lambda config: config["options"].update(ct=1))
    view = view_of(folder)
    assert [row[:2] for row in texts(tables.results(view, "", ["acc"]))] == [
        ["0", "2"],
        ["1", "1 + 1 failed"],
    ]
    assert "differ in ct, so they are reported separately" in view.study.notes[0]


def test_runs_that_were_scored_per_row_are_not_averaged_with_newer_ones(make_sweep):
    folder = make_sweep([{}], range(2), lambda _, seed: {"acc": seed})
    edit_config(folder / "cell0/seed0", lambda config: config.update(scored_per_row=True))
    view = view_of(folder)
    assert list(view.cells["scoring"]) == ["per row", "per object"]
    assert list(view.means["value"]) == [0, 1]


def test_a_users_metric_leads_and_a_plugins_parameter_is_an_option(make_sweep):
    ours = ["loss", "acc", "acc_all", "topsim", "posdis", "conflict_count", "symbols_changed"]
    ours += ["zero_shot_acc", "zero_shot_acc_all", "zero_shot_acc_near"]

    def finals(options, seed):
        return dict.fromkeys(ours, 0.5) | {"distinct": seed + options.get("stay", 0)}

    grid = [{"channel": "matrix"}, *({"channel": "mine:Sticky", "stay": s} for s in (1, 2))]
    view = view_of(make_sweep(grid, range(2), finals), baseline={"channel": "matrix"})
    assert view.metrics == [*ours[-3:], "acc", "topsim", "distinct"]
    assert [row[:2] + row[-1:] for row in texts(tables.results(view, "", ["distinct"]))] == [
        ["matrix", "n/a", "–"],
        ["mine:Sticky", "1", "+1.00 p = 1.000"],
        ["mine:Sticky", "2", "+2.00 p = 1.000"],
    ]


def test_a_runs_warning_is_in_every_form_of_the_report(make_sweep, capsys, tmp_path):
    warning = "the receiver was reset 3 updates before the end"
    folder = make_sweep({"noise": [0, 0.5]}, range(2), additive)
    edit_config(folder / "cell1/seed0", lambda config: config.update(warnings=[warning]))
    report = compolab.report(folder, metrics=["acc"], figures=False, announce=True)
    assert report.notes == [f"With noise 0.5: {warning}"] and warning in capsys.readouterr().err
    for path in report.path.parent.glob("[!.]*.*"):
        lines = path.read_text("utf-8").splitlines()
        assert any(warning in line and not line.startswith("%") for line in lines), path
    for source in (folder, folder / "report/runs.csv"):
        with pytest.warns(UserWarning, match=warning):
            assert list(compolab.load_results(source)["warnings"]) == ["", "", warning, ""]


def test_runs_csv_gives_the_same_tables_as_the_runs(make_sweep, tmp_path):
    def finals(options, seed):
        return "failed" if seed == 3 else {"acc": (seed + 1) ** options["noise"] / 4, "seed": None}

    folder = make_sweep({"dataset": ["=a", "007"], "noise": [0, 1]}, range(4), finals)
    main([str(folder), "--no_figures", "--metrics", "acc"])
    main([f"{folder}/report/runs.csv", "--no_figures", "--metrics=acc", f"--out_dir={tmp_path}"])
    for name in ("runs.csv", "summary.csv"):
        assert (tmp_path / name).read_text() == (folder / "report" / name).read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("noise,seed,acc\n0,1,0.5\n0,x,0.5", "line 3: seed must be a whole number, not 'x'"),
        ("noise;seed;acc\n0;1;0,5", "line 2: acc must be a number such as 0.5"),
        ("seed,cell,acc\n1,gru,0.5", "or else stand left of seed"),
        ("seed,noise,acc\n1,0,0.5\n1,1,0.7", "has seed 1 twice"),
        ("acc,seed\n0.5,1", "has no metrics"),
    ],
)
def test_an_unclear_csv_file_is_refused(tmp_path, text, message):
    (tmp_path / "runs.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_study(tmp_path / "runs.csv")


@pytest.mark.parametrize("name", ["metrics.jsonl", "config.json", "status.json"])
def test_a_damaged_run_is_named_and_the_others_are_reported(make_sweep, name):
    folder = make_sweep([{}], range(2), lambda *_: {"acc": 0.5})
    (folder / "cell0/seed1" / name).write_text("{oops\n")
    view = view_of(folder)
    assert list(view.means["n"]) == [1]
    assert f"{name} is damaged" in texts(tables.left_out(view))[0][3]


def additive(options, seed):
    return {"acc": seed + options["noise"] + options.get("ct", 0) + options.get("vocab_size", 0)}


def test_default_baseline_has_the_least_noise_and_ct_and_other_options_alike(make_sweep):
    grid = {"vocab_size": [4, 8], "ct": [1, 0], "noise": [0.25, 0.5, 0]}
    folder = make_sweep(grid, range(3), additive)
    view = view_of(folder)
    assert (view.x, view.levels) == ("noise", ["0", "0.25", "0.5"])
    for row in rows_of(view, "summary.csv"):
        expected = float(row["noise"]) + float(row["ct"])
        assert row["difference"] == (f"{expected:g}" if expected else "")
    view = view_of(folder, baseline={"vocab_size": "8"})
    assert {row[-1].text for row in tables.results(view, "", ["acc"], means=False).rows} == {
        "−4.00"
    }


def test_where_keeps_cells_and_makes_the_option_fixed(make_sweep):
    folder = make_sweep({"ct": [0, 1.0], "noise": [0, 0.5]}, [0], additive)
    study = read_study(folder).where({"ct": "1"})
    assert (study.fixed, study.swept) == ({"ct": "1"}, ["noise"])
    assert study.runs["acc"].tolist() == [1, 1.5]


def test_an_option_added_later_takes_its_recorded_default(make_sweep):
    folder = make_sweep([{"noise": 0}, {"noise": 0.0, "ct": 1}], [0], additive)
    assert read_study(folder).cells.to_dict("list") == {"ct": ["0", "1"]}


@pytest.mark.parametrize(("seeds", "second"), [((0, 1), "finished"), ((0, 0), "duplicate")])
def test_a_default_joins_the_cell_that_spells_it_out(make_sweep, seeds, second):
    folder = make_sweep([{}, {"ct": 0}], range(2), lambda *_: {"acc": 1})
    manifest = read_manifest(folder)
    runs = [manifest.runs[seeds[0]], manifest.runs[2 + seeds[1]]]
    write_manifest(folder, Manifest(manifest.game, runs))
    study = read_study(folder)
    assert study.fixed == {"ct": "0"} and list(study.runs["state"]) == ["finished", second]


def test_a_run_that_awaits_its_extension_is_in_no_mean(make_sweep):
    view = view_of(make_sweep({"n_epochs": ["2", 3]}, [0], lambda *_: {"acc": 0.5}))
    assert list(view.means["n"]) == [1, 0]
    (row,) = texts(tables.left_out(view))
    assert row[:4] == ["n_epochs 3", "unfinished", "0", "not yet extended from epoch 2"]


def test_best_three_stands_beside_the_mean_of_all_and_uses_the_games_accuracy(make_sweep):
    def finals(_, seed):
        return {"acc": -seed, "acc_attr": seed / 10, "topsim": 1 - seed / 10}

    folder = make_sweep([{}], range(6), finals, headline=["acc_attr", "topsim"])
    table = tables.results(view_of(folder, best_three=True), "", ["acc_attr", "topsim"])
    assert table.header == ("Seeds", "Attribute accuracy", "Best three", "Topsim", "Best three")
    assert [entry.text for entry in table.rows[0]] == ["6", "0.250", "0.400", "0.750", "0.600"]


def test_stock_games_modes_are_kept_apart_and_lines_of_an_epoch_joined(make_sweep):
    lines = [
        {"loss": 9.0, "mode": "test", "epoch": 1},
        {"entropy": 2.0, "mode": "test", "epoch": 1},
        {"loss": 3.0, "mode": "test", "epoch": 2, "note": "words", "length": math.nan},
        {"loss": 1.0, "mode": "train", "epoch": 2},
        {"hold out": {"acc": 0.5}},
    ]
    folder = make_sweep([{}], [0], lambda *_: lines, "egg.zoo.basic_games.play", dataset=None)
    study = read_study(folder)
    expected = {"loss": 3, "entropy": 2, "length": math.nan, "train_loss": 1, "hold out_acc": 0.5}
    assert dict(study.runs.loc[0, study.metrics]) == pytest.approx(expected, nan_ok=True)
    assert View(study).metrics == ["loss", "entropy", "train_loss", "hold out_acc"]
    assert read_study(folder, last=2).runs.loc[0, "loss"] == 6


def test_a_curve_keeps_its_steps_through_odd_values_and_a_change_of_layout(make_sweep):
    lines = [
        {"epoch": 1, "loss": 4.0, "acc": 0},
        {"epoch": 2, "loss": math.inf, "acc": None},
        {"acc": 0.5, "loss": 2.0, "epoch": 3},
        {"epoch": 4, "loss": 1.0, "acc": 1.0},
    ]
    curves = read_study(make_sweep([{}], [0], lambda *_: lines)).runs.loc[0, "curves"]
    assert list(curves.index) == [1, 2, 3, 4]
    assert list(curves["loss"]) == pytest.approx([4, math.nan, 2, 1], nan_ok=True)
    assert list(curves["acc"]) == pytest.approx([0, math.nan, 0.5, 1], nan_ok=True)


def test_one_runs_folder_is_a_study_of_one(make_sweep):
    study = read_study(make_sweep({"noise": [0.5]}, [7], additive) / "cell0/seed7")
    assert (study.fixed, study.dataset) == ({"ct": "0", "noise": "0.5"}, "toy_set")
    assert study.runs[["seed", "acc"]].to_numpy().tolist() == [[7, 7.5]]


def test_transmission_averages_receivers_and_one_that_never_arrives_is_undefined(
    make_sweep, add_transmission
):
    folder = make_sweep([{}], range(2), lambda *_: {"acc": 1})
    for seed, slower in enumerate([30, None]):
        rows = [(0, 10, 1.0, 10), (1, 10, 0.2, None), (1, 30, 0.6, slower)]
        keys = "receiver", "updates", "acc", "updates_to_target"
        add_transmission(
            folder / f"cell0/seed{seed}", [dict(zip(keys, r, strict=True)) for r in rows]
        )
    first, second = read_study(folder).runs.itertuples()
    assert dict(first.transmission["acc"]) == {10: 0.6, 30: 0.8}
    assert (first.transmission_updates, first.transmission_mean_acc) == (20, 0.7)
    assert math.isnan(second.transmission_updates)


def test_correlations_count_only_runs_that_reach_the_training_accuracy(make_sweep):
    def finals(_, seed):
        fitted = seed < 5
        return {
            "train_acc": 0.96 if fitted else 0.6,
            "acc": seed,
            "topsim": seed if fitted else -seed,
        }

    rows = texts(tables.correlations(view_of(make_sweep([{}], range(10), finals))))
    assert [row[2] for row in rows] == ["10", "5", "5", "5", "0"]
    assert rows[0][3].startswith("−0.758") and rows[3][3] == "1.000"


def test_csv_columns_stay_distinct_and_each_row_names_its_data(make_sweep):
    grid = {"dataset": ["a", "b"], "temperature": [1, 2]}
    view = view_of(make_sweep(grid, [0], lambda *_: {"temperature": 0.5, "seed": 3}))
    assert to_csv(tables.csv_tables(view)["runs.csv"]).splitlines()[:2] == [
        "dataset,option_dataset,option_temperature,seed,state,temperature,metric_seed,warnings",
        "toy_set,a,1,0,finished,0.5,3,",
    ]
    assert len(rows_of(view, "tidy.csv")) == 4 * 2
    assert ",".join(rows_of(view, "summary.csv")[0]) == (
        "dataset,option_dataset,temperature,metric,mean,ci_low,ci_high,n,undefined,finished,failed,"
        "unfinished,duplicate,baseline,difference,difference_low,difference_high,pairs,p,p_holm,"
        "warnings"
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--x", "lr"], "--x: 'lr' is not a swept option here; choose from noise"),
        (["--metrics", "acc,topo"], "--metrics: 'topo' is not a metric"),
        (["--baseline", "noise=0.3"], "choose from 0, 0.5"),
        (["--baseline", "noise"], "expected OPTION=VALUE"),
        (["--where", "noise=1,features=a,b"], "no runs with noise 1, features a,b"),
        (["--last", "0"], "--last must be a whole number from 1"),
    ],
)
def test_mistakes_are_named_and_write_nothing(make_sweep, flags, message):
    folder = make_sweep({"noise": [0, 0.5]}, [0], additive)
    with pytest.raises(InputError, match=message):
        main([str(folder), *flags])
    assert not (folder / "report").exists()


def test_a_folder_without_runs_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"has no sweep\.json, and no run's config\.json"):
        main([str(tmp_path)])
