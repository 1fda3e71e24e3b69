"""`compolab measure --metric module:name`."""

import sys

import numpy as np
import pytest

from compolab import cli
from compolab.metrics.summary import choose_metrics, language_metrics

MINE = """
import numpy as np

def distinct(meanings, messages) -> float:
    return len(np.unique(messages, axis=0))

def total(meanings, messages, power: float = 1, seed: int = 0, negate: bool = False):
    score = sum(message.sum() * (1 + row.sum()) for row, message in zip(meanings, messages))
    return (-1) ** negate * score**power + seed

def raises(meanings, messages):
    return {}["key"]

def text(meanings, messages):
    return "0.5"

def several(meanings, messages):
    return [1, 2]
"""
RANDOM = np.random.default_rng(0)
MEANINGS, MESSAGES = RANDOM.integers(3, size=(30, 2)), RANDOM.integers(3, size=(30, 3)) * 5
COUNTS = RANDOM.integers(1, 4, size=30)


@pytest.fixture
def path(saved, tmp_path, monkeypatch):
    saved(MINE, "my_measures.py")
    monkeypatch.syspath_prepend(tmp_path)
    rows = zip(MEANINGS, MESSAGES, COUNTS, strict=True)
    yield saved("a,b,message,count\n" + "".join(f"{a},{b},{m},{n}\n" for (a, b), m, n in rows))
    sys.modules.pop("my_measures", None)


def test_a_users_metric_gets_the_rows_that_the_logger_gives(path, values):
    scores = values(path, "--eos=0", "--metric=my_measures:distinct,my_measures:total")
    cut = {tuple(row[: [*row, 0].index(0)]) for row in MESSAGES}
    assert scores["distinct"] == len(cut) and len({*map(len, cut)}) > 1
    rows = MEANINGS.repeat(COUNTS, axis=0), MESSAGES.repeat(COUNTS, axis=0)
    total = choose_metrics([sys.modules["my_measures"].total])
    assert scores["total"] == language_metrics(*rows, 0, total)["total"]


def test_a_metrics_arguments_are_flags(path, values):
    flags = ["--eos=0", "--metric", "my_measures:total"]
    changed = values(path, *flags, "--power", "0.5", "--total_seed=7", "--negate")["total"]
    assert changed == pytest.approx(7 - values(path, *flags)["total"] ** 0.5)


@pytest.mark.parametrize("name", ["topsim", "posdis"])
def test_ours_as_a_users_metric_equals_the_built_in_one(path, measure, name):
    report = measure(
        path, "--eos=0", "--permutations=5", f"--metric={name},compolab.metrics:{name}"
    )
    assert report["metrics"][f"metrics_{name}"] == pytest.approx(report["metrics"][name])


@pytest.mark.parametrize(
    ("name", "cause"),
    [("raises", "line 12: KeyError"), ("text", "one number"), ("several", "one number")],
)
def test_a_failing_metric_gets_one_line(path, capsys, name, cause):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["measure", str(path), "--eos=0", f"--metric=my_measures:{name}"])
    [line] = capsys.readouterr().err.splitlines()
    assert name in line and cause in line
