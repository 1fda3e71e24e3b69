"""The example scripts, run as their docstrings say."""

import json
import runpy
from pathlib import Path

import pytest

from compolab.engine.trainers import INSTALL_EGG

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(egg, monkeypatch, capsys):
    def lines_of(script, *flags):
        monkeypatch.setattr("sys.argv", [script, "--no_cuda", *flags])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return lines_of


@pytest.mark.slow
def test_an_egg_game_before_and_after(run):
    _, _, before, _, _, after = run("stock_egg_game.py", "--n_epochs", "3")
    assert min(before["acc_attr"], after["acc_attr"]) > 0.55  # Chance is 1/4.
    assert "topsim" not in before and after["topsim"] > 0.2 and after["topo_pearson"] > 0.5


@pytest.mark.slow
def test_a_game_of_ones_own(run):
    last = run("own_game.py", "--n_epochs", "5")[-1]
    assert last["epoch"] == 5 and last["acc"] > 0.6 and last["topsim"] > 0.4


@pytest.mark.parametrize("name", ["README.md", "docs/zoo.md", ".github/workflows/tests.yml"])
def test_egg_is_installed_by_the_line_that_errors_give(name):
    assert INSTALL_EGG in (EXAMPLES.parent / name).read_text()
