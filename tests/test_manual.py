"""The commands of the tutorial, the study and examples/mine.py, on a few short runs."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import compolab
from compolab.cli import main

ROOT = Path(__file__).parents[1]
SHORT = ["--seeds", "2", "--n_epochs", "1", "--updates_per_epoch", "20", "--jobs", "1"]


def run_commands(text, more=()):
    """Run each `compolab sweep` and the `compolab report` after it. Returns the sweep's folder."""
    lines = re.findall(
        r"^compolab (?:sweep |report runs/).*", text.replace("\\\n", ""), re.MULTILINE
    )
    sweep, report = (shlex.split(line)[1:] for line in lines)
    for flag in SHORT[::2]:
        if flag in sweep:
            del sweep[sweep.index(flag) : sweep.index(flag) + 2]
    main([*sweep, *SHORT, *more])
    main(report)
    return Path(report[1])


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.slow
def test_the_tutorial_ends_in_the_files_that_it_names():
    folder = run_commands((ROOT / "docs/tutorial.md").read_text(), ["--dataset", "symbolic"])
    for name in ("report.html", "figures/metrics.pdf", "tables.tex"):
        assert (folder / "report" / name).stat().st_size


@pytest.mark.slow
def test_the_study_is_one_stack_and_one_table():
    shutil.copytree(ROOT / "examples", "examples")
    folder = run_commands((ROOT / "docs/study.md").read_text())
    assert '"stack": 1' not in (folder / "sweep.json").read_text()
    table = (folder / "report/tables.tex").read_text()
    assert table.count(r"\label") == 1 and "near misses" in table


@pytest.mark.slow
def test_a_channel_loss_and_metric_in_one_short_file_are_swept_and_reported(capsys):
    source = Path(shutil.copy(ROOT / "examples/mine.py", ".")).read_text()
    assert len(source.splitlines()) < 40
    folder = run_commands(source)
    assert "a seed at a time, because the channel mine:Sticky" in capsys.readouterr().err
    results = compolab.load_results(folder)
    assert not any("a seed at a time" in str(each) for each in results["warnings"])
    assert sorted(results["weight"]) == [0, 0, 0.1, 0.1]
    assert (results["symbols_changed"] > 0).all()
    assert ((results["short_words"] > 0) == (results["weight"] > 0)).all()
    for run in results.itertuples():
        lines = Path(run.folder, "language.csv").read_text().splitlines()[1:]
        assert run.distinct == len({line.split(",")[2] for line in lines})
    assert "distinct" in (folder / "report/tables.md").read_text().lower()
