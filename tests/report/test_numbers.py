"""What a report says, without drawing it."""

import csv
import math

import pytest

from compolab.errors import InputError
from compolab.experiments.report import tables
from compolab.experiments.report.command import main
from compolab.experiments.report.sheets import sheets
from compolab.experiments.report.study import read_study
from compolab.experiments.report.view import choose_view
from compolab.experiments.sweep.manifest import Manifest, read_manifest, write_manifest


def view_of(folder, **choices):
    return choose_view(read_study(folder), **choices)


def rows_of(view, name):
    return list(csv.DictReader(sheets(view)[name].splitlines()))


def texts(table):
    return [[f"{entry.text} {entry.detail}".strip() for entry in row] for row in table.rows]


def test_failed_unfinished_and_undefined_runs_are_counted_and_in_no_mean(make_sweep):
    outcomes = [{"acc": 0.2}, {"acc": 0.4}, {"acc": None}, "failed", "unfinished", "not started"]
    view = view_of(make_sweep({"noise": [0.1]}, range(6), lambda _, seed: outcomes[seed]))
    assert texts(tables.means(view, ["acc"])) == [
        ["3 + 1 failed, 2 unfinished", "0.300 [0.200, 0.400] (1 undefined)"]
    ]
    (summary,) = rows_of(view, "summary.csv")
    counts = [summary[key] for key in ("n", "undefined", "finished", "failed", "unfinished")]
    assert counts == ["2", "1", "3", "1", "2"]
    assert [row["acc"] for row in rows_of(view, "runs.csv")] == ["0.2", "0.4", "", "", "", ""]
    assert [row[1:4] for row in texts(tables.left_out(view))] == [
        ["failed", "3", "the loss turned NaN"],
        ["unfinished", "5", "not started"],
        ["unfinished", "4", "stopped or still running"],
    ]


@pytest.mark.parametrize("name", ["metrics.jsonl", "config.json", "status.json"])
def test_a_damaged_run_is_named_and_the_others_are_reported(make_sweep, name):
    folder = make_sweep([{}], range(2), lambda *_: {"acc": 0.5})
    (folder / "cell0/seed1" / name).write_text("{oops\n")
    view = view_of(folder)
    assert view.mean(view.cells[0], "acc").n == 1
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
        found = [row[key] for key in ("difference", "difference_low", "difference_high")]
        assert found == [f"{expected:g}" if expected else ""] * 3
    view = view_of(folder, baseline={"vocab_size": "8"})
    assert {row[-1] for row in texts(tables.differences(view, ["acc"]))} == {"−4.00 [−4.00, −4.00]"}


def test_where_keeps_cells_and_makes_the_option_fixed(make_sweep):
    folder = make_sweep({"ct": [0, 1.0], "noise": [0, 0.5]}, [0], additive)
    study = read_study(folder, where={"ct": "1"})
    assert (study.fixed, study.swept) == ({"ct": "1"}, ["noise"])
    assert study.values("acc").tolist() == [1, 1.5]


def test_an_option_added_later_takes_its_recorded_default(make_sweep):
    folder = make_sweep([{"noise": 0}, {"noise": 0.0, "ct": 1}], [0], additive)
    assert [cell.options for cell in read_study(folder).cells] == [{"ct": "0"}, {"ct": "1"}]


@pytest.mark.parametrize(
    ("seeds", "cells"), [((0, 1), [("0", 2)]), ((0, 0), [("default", 1), ("0", 1)])]
)
def test_a_default_joins_the_cell_that_spells_it_out_unless_a_seed_is_in_both(
    make_sweep, seeds, cells
):
    folder = make_sweep([{}, {"ct": 0}], range(2), lambda *_: {"acc": 1})
    manifest = read_manifest(folder)
    runs = [manifest.runs[seeds[0]], manifest.runs[2 + seeds[1]]]
    write_manifest(folder, Manifest(manifest.game, runs))
    study = read_study(folder)
    assert [((study.fixed | c.options)["ct"], len(c.finished)) for c in study.cells] == cells


def test_a_run_that_awaits_its_extension_is_in_no_mean(make_sweep):
    view = view_of(make_sweep({"n_epochs": ["2", 3]}, [0], lambda *_: {"acc": 0.5}))
    assert [view.mean(cell, "acc").n for cell in view.cells] == [1, 0]
    (row,) = texts(tables.left_out(view))
    assert row[:4] == ["n_epochs 3", "unfinished", "0", "not yet extended from epoch 2"]


def test_best_three_stands_beside_the_mean_of_all_and_uses_the_games_accuracy(make_sweep):
    def finals(_, seed):
        return {"acc": -seed, "acc_attr": seed / 10, "topsim": 1 - seed / 10}

    folder = make_sweep([{}], range(6), finals, headline=["acc_attr", "topsim"])
    table = tables.means(view_of(folder, best_three=True), ["acc_attr", "topsim"])
    assert table.header == [
        *("Seeds", "Attribute accuracy, all", "Best three", "Topsim, all", "Best three")
    ]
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
    assert study.results[0].final == pytest.approx(expected, nan_ok=True)
    assert choose_view(study).metrics == ["loss", "entropy", "train_loss", "hold out_acc"]
    assert read_study(folder, last=2).results[0].final["loss"] == 6


def test_a_curve_keeps_its_steps_through_odd_values_and_a_change_of_layout(make_sweep):
    lines = [
        {"epoch": 1, "loss": 4.0, "acc": 0},
        {"epoch": 2, "loss": math.inf, "acc": None},
        {"acc": 0.5, "loss": 2.0, "epoch": 3},
        {"epoch": 4, "loss": 1.0, "acc": 1.0},
    ]
    curves = read_study(make_sweep([{}], [0], lambda *_: lines)).results[0].curves
    assert list(curves["loss"]) == list(curves["acc"]) == [1, 2, 3, 4]
    assert list(curves["loss"].values()) == pytest.approx([4, math.nan, 2, 1], nan_ok=True)
    assert list(curves["acc"].values()) == pytest.approx([0, math.nan, 0.5, 1], nan_ok=True)


def test_one_runs_folder_is_a_study_of_one(make_sweep):
    study = read_study(make_sweep({"noise": [0.5]}, [7], additive) / "cell0/seed7")
    assert (study.fixed, study.dataset) == ({"ct": "0", "noise": "0.5"}, "toy_set")
    assert study.cells[0].by_seed("acc") == {7: 7.5}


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
    first, second = read_study(folder).results
    assert first.transmission["acc"] == {10: 0.6, 30: 0.8}
    assert (first.final["transmission_updates"], first.final["transmission_mean_acc"]) == (20, 0.7)
    assert math.isnan(second.final["transmission_updates"])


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
    assert sheets(view)["runs.csv"].splitlines()[:2] == [
        "dataset,option_dataset,option_temperature,seed,state,temperature,metric_seed",
        "toy_set,a,1,0,finished,0.5,3",
    ]
    assert len(rows_of(view, "tidy.csv")) == 4 * 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--x", "lr"], "--x: 'lr' is not a swept option here; choose from noise"),
        (["--metrics", "acc,topo"], "--metrics: 'topo' is not a metric"),
        (["--baseline", "noise=0.3"], "choose from 0, 0.5"),
        (["--baseline", "noise"], "expected OPTION=VALUE"),
        (["--where", "noise=1,features=a,b"], "no runs with noise 1, features a,b"),
        (["--last", "0"], "--last must be at least 1"),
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
