"""Small generated languages with known scores.

In metric_cases.json, each `reference` block comes from an independent implementation. Beside it
stand the values of three peers: facebookresearch/EGG at 54eb11c, emlangkit 0.3.0, and
tomekkorbak/measuring-non-trivial-compositionality at 2b36562.
"""

import json
from math import nan
from pathlib import Path

import pytest

from compolab import metrics

FILE = json.loads(Path(__file__).with_name("metric_cases.json").read_text())

SCORES = {
    "topsim_edit": metrics.topsim,
    "topsim_hamming": lambda x, y: metrics.topsim(x, y, "hamming"),
    "topsim_hamming_all_ordered_pairs": lambda x, y: metrics.topsim(
        x, y, "hamming", self_pairs=True
    ),
    "topsim_edit_cut_at_eos": lambda x, y: metrics.topsim(x, y, eos=0),
    "posdis": metrics.posdis,
    "posdis_zeroed_after_eos": lambda x, y: metrics.posdis(x, y, eos=0),
    "bosdis_all_symbols": metrics.bosdis,
    "bosdis_without_0": lambda x, y: metrics.bosdis(x, [[s for s in row if s] for row in y]),
    "bosdis_cut_at_eos": lambda x, y: metrics.bosdis(x, y, eos=0),
    "conflict_count": metrics.conflict_count,
    "context_independence": metrics.context_independence,
    "message_entropy_bits": lambda x, y: metrics.message_entropy(y),
    "mutual_information_bits": metrics.mutual_information,
}


@pytest.mark.parametrize("case", FILE["cases"], ids=lambda case: case["name"])
def test_every_reference_value(case):
    reference = {"conflict_count": None} | case["reference"]
    expected = {
        key: nan if value is None else value
        for key, value in reference.items()
        if not key.endswith("_over_ties")
    }
    scores = {key: SCORES[key](case["meanings"], case["messages"]) for key in expected}
    assert scores == pytest.approx(expected, abs=FILE["meta"]["tolerance"], nan_ok=True)
