"""`RunFolder`, and whether two runs are the same."""

import importlib
import sys

import numpy as np
import pytest

from compolab.errors import InputError
from compolab.files.identity import differences_between_seeds
from compolab.files.records import source_digests
from compolab.files.runs import RunFolder
from compolab.language import Language

OPTIONS = {"random_seed": 1, "lr": 0.1, "n_epochs": 2, "features": ("a", "b"), "out_dir": "x"}


def config(inputs=None, **options):
    return {"game": "mine", "options": OPTIONS | options, "inputs": inputs or {"mine.py": "1"}}


@pytest.fixture
def finished(tmp_path):
    folder = RunFolder(tmp_path / "run")
    folder.start(config())
    for epoch in (1, 2):
        folder.append({"epoch": epoch, "loss": 1 / epoch})
    folder.end_from_log(n_epochs=3)
    return folder


def test_a_run_goes_on_after_an_epoch_and_fails_on_a_nan(finished):
    assert finished.has_ended(3) and not finished.has_ended(4)
    assert finished.start(config(), epoch=1) == [{"epoch": 1, "loss": 1}]
    assert not finished.has_ended()
    finished.append({"epoch": 2, "loss": float("nan")})
    finished.end_from_log()
    assert [line["loss"] for line in finished.lines()] == [1, None]
    assert finished.status()["state"] == "failed" and finished.has_ended(9)


def test_a_language_reads_back(finished):
    language = Language.from_trials(np.array([[0], [1]]), np.array([[2], [3]]), {"a": ["=1", "b"]})
    finished.update_config(attributes=language.attributes)
    finished.write_language(language)
    assert finished.language().columns() == language.columns()


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (config(random_seed=2), r"--random_seed 1 \(now 2\)"),
        (config(lr=1), r"--lr 0.1 \(now 1\)"),
        (config(gained=1), r"--gained 0 \(now 1\)"),
        (config() | {"game": "yours"}, "the game mine"),
        (config({"mine.py": "2"}), "mine.py changed"),
    ],
)
def test_another_run_is_refused_by_name(finished, other, cause):
    with pytest.raises(InputError, match=cause):
        finished.check_same(other, defaults={"gained": 0})


def test_the_same_run_may_grow_move_and_gain_flags(finished):
    finished.check_same(config(n_epochs=9, out_dir="y", gained=0), defaults={"gained": 0})
    finished.check_same(config({"mine.py": "2"}), accept_changes=True)


def test_seeds_differ_by_what_was_not_accepted():
    configs = [config(), config({"mine.py": "2"}, random_seed=2)]
    assert differences_between_seeds(configs) == ["mine.py"]
    assert differences_between_seeds(configs, {"mine.py": ["1", "2"]}) == []


def test_a_games_source_is_its_file_and_the_users_modules_that_are_imported(tmp_path, monkeypatch):
    for name, text in [("a_game", "import json, a_helper"), ("a_helper", ""), ("unused", "")]:
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    file = importlib.import_module("a_game").__file__
    assert list(source_digests(file)) == ["a_game.py", "a_helper.py"]
    assert source_digests(sys.modules[RunFolder.__module__].__file__) == {}


def test_an_installed_games_source_leaves_out_the_libraries_beside_it(tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    (site / "a_zoo").mkdir(parents=True)
    (site / "a_library.py").touch()
    (site / "a_zoo/__init__.py").write_text("import a_library")
    monkeypatch.syspath_prepend(site)
    assert list(source_digests(importlib.import_module("a_zoo").__file__)) == ["a_zoo/__init__.py"]
