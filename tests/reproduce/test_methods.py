import csv
import math
from pathlib import Path

import pytest

from compolab.errors import InputError
from compolab.experiments.report.results import Result
from compolab.experiments.reproduce.command import main
from compolab.experiments.reproduce.methods import design
from compolab.experiments.reproduce.methods.contest import Trial
from compolab.experiments.reproduce.methods.scoreboard import score
from compolab.files.runs import RunFolder


def trial(topsims, state="finished", zero_shot=0.0):
    finals = ({"topsim": topsim, "zero_shot_acc": zero_shot} for topsim in topsims)
    runs = [Result(Path(), seed, {}, state, final=final) for seed, final in enumerate(finals)]
    return Trial("", {}, runs)


@pytest.mark.parametrize("budget", [design.BUDGETS["quick"], design.BUDGETS["paper"]])
def test_every_method_has_the_same_budget_of_updates_and_of_candidates(budget):
    candidates = design.candidates(budget.updates)
    assert {len(each) for each in candidates.values()} == {len(design.RATES)}
    for flags in candidates[design.ITERATED]:
        played = flags["updates_per_epoch"]
        handovers = sum(update % flags["generation_updates"] == 0 for update in range(1, played))
        assert played + handovers * flags["imitation_updates"] == budget.updates


def test_combinations_add_the_best_methods_in_turn_and_never_both_kinds_of_renewal():
    ranked = {
        design.ITERATED: {"generation_updates": 9},
        "noise": {"noise": 0.1},
        design.RESETS: {"receiver_reset": 5},
        "stronger KL": {"kl": 0.3},
        "topographic pressure": {"ct": 1},
    }
    two = {"generation_updates": 9, "noise": 0.1}
    assert design.combinations(ranked) == [two, two | {"kl": 0.3}, two | {"kl": 0.3, "ct": 1}]


def test_a_diverged_or_constant_language_counts_as_zero_in_tuning():
    assert trial([0.8, math.nan], zero_shot=0.2).merit == pytest.approx((0.8 + 0.2 + 0.2) / 4)
    assert trial([0.8, 0.8], "failed").merit == 0


def test_marks_follow_differences_within_each_seed():
    base = [0.1 * seed for seed in range(8)]
    plain = trial(base)
    better, worse = (trial([x + step for x in base]) for step in (0.02, -0.02))
    mixed = trial([x + 0.01 + 0.2 * (-1) ** seed for seed, x in enumerate(base)])
    rivals = [plain, better, worse, mixed]
    entries = [tuple(score(each, rivals, "topsim")) for each in rivals]
    assert entries == [
        ("0.350", "", ""),
        ("0.370", "↑", "best"),
        ("0.330", "↓", ""),
        ("0.360", "", "best"),
    ]


def test_too_few_seeds_get_no_marks():
    rivals = [trial([0.1, 0.2]), trial([0.5, 0.6])]
    assert tuple(score(rivals[1], rivals, "topsim")) == ("0.550", "", "")


def test_a_contest_tunes_on_low_seeds_and_reports_the_winners_on_fresh_ones(tmp_path, monkeypatch):
    monkeypatch.setitem(design.GAMES["referential"], "engine", "builtin")
    command = ["methods", "--scale=smoke", "--games=referential", f"--out_dir={tmp_path}"]
    main([*command, "--seeds", "1", "--jobs", "1"])

    def runs(stage):
        configs = (tmp_path / "referential" / stage).rglob("config.json")
        return [RunFolder(path.parent) for path in configs]

    def merit(run):
        return (run.lines()[-1]["topsim"] or 0) + run.lines()[-1]["zero_shot_acc"]

    tuned = runs("rates") + runs("strengths") + runs("combinations")
    assert [run.config()["options"]["random_seed"] for run in tuned] == [0] * 21
    best_rate = max(runs("rates"), key=merit).config()["options"]["lr"]
    assert {run.config()["options"]["lr"] for run in runs("finals")} == {best_rate}
    sheet = (tmp_path / "report" / "runs.csv").read_text()
    rows = list(csv.DictReader(sheet.splitlines()))
    assert len({row["method"] for row in rows}) == 7
    assert {row["seed"] for row in rows} == {"100"}
    assert sorted(float(row["topsim"]) for row in rows) == pytest.approx(
        sorted(run.lines()[-1]["topsim"] for run in runs("finals"))
    )
    assert all(0 < float(row["transmission_mean_acc"]) <= 1 for row in rows)

    main([*command, "--report_only"])
    assert (tmp_path / "report" / "runs.csv").read_text() == sheet
    with pytest.raises(InputError, match="another --scale"):
        main([*command, "--report_only", "--scale", "quick"])
