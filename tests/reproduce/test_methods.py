import csv
import math
from types import SimpleNamespace

import pytest

from compolab.errors import InputError
from compolab.experiments.reproduce import rivals, training
from compolab.experiments.reproduce.command import main
from compolab.experiments.reproduce.tuning import tuning_score
from compolab.files.runs import RunFolder
from games import transmit


@pytest.mark.parametrize("budget", [rivals.BUDGETS["quick"], rivals.BUDGETS["paper"]])
def test_every_method_has_the_same_budget_of_updates_and_of_candidates(budget):
    candidates = rivals.candidates(budget.updates)
    assert {len(each) for each in candidates.values()} == {len(rivals.RATES)}
    for flags in candidates[rivals.ITERATED]:
        played = flags["updates_per_epoch"]
        handovers = sum(update % flags["generation_updates"] == 0 for update in range(1, played))
        assert played + handovers * flags["imitation_updates"] == budget.updates


def test_combinations_add_the_best_methods_in_turn_and_never_both_kinds_of_renewal():
    ranked = {
        rivals.ITERATED: {"generation_updates": 9},
        "noise": {"noise": 0.1},
        rivals.RESETS: {"receiver_reset": 5},
        "stronger KL": {"kl": 0.3},
        "topographic pressure": {"ct": 1},
    }
    two = {"generation_updates": 9, "noise": 0.1}
    assert rivals.combinations(ranked) == [two, two | {"kl": 0.3}, two | {"kl": 0.3, "ct": 1}]


def test_a_diverged_or_constant_language_counts_as_zero_in_tuning():
    runs = [{"topsim": topsim, "zero_shot_acc": 0.2} for topsim in (0.8, math.nan)]
    assert tuning_score(runs) == pytest.approx((0.8 + 0.2 + 0.2) / 4)
    assert tuning_score([{"state": "failed"}] * 2) == 0


def in_this_process(command, stdout):
    """Saves importing torch again. test_experiments.py starts the real command."""
    assert command[1:3] == ["-m", "games.transmit"]
    transmit.main([*command[3:], "--receivers=1"])
    return SimpleNamespace(returncode=0)


@pytest.mark.slow
def test_it_tunes_on_low_seeds_and_reports_the_winners_on_fresh_ones(tmp_path, monkeypatch):
    small = {"engine": "builtin", "n_values": 4, "hidden_size": 8}
    monkeypatch.setitem(rivals.GAMES, "referential", rivals.GAMES["referential"] | small)
    monkeypatch.setitem(rivals.BUDGETS, "smoke", rivals.Budget(30, 1, 1))
    monkeypatch.setattr(training, "subprocess", SimpleNamespace(run=in_this_process, DEVNULL=None))
    command = ["methods", "--scale=smoke", "--games=referential", f"--out_dir={tmp_path}"]
    main([*command, "--jobs", "1"])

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
