import csv
import json

import numpy as np
import pytest
from scipy.stats import spearmanr

from compolab.experiments.report.figures import catalog
from compolab.experiments.reproduce.command import main
from compolab.experiments.reproduce.noise import TOPSIM, score_language
from compolab.files.migrations import FORMAT_VERSION
from compolab.files.runs import RunFolder
from compolab.metrics import conflict_count

MEANINGS = [(colour, shape) for colour in range(4) for shape in range(4)]
# Tables 2 and 3 of the workshop paper, a row per colour, with their topsim and conflicts.
PRINTED = [
    ("23 25 31 21  54 55 36 16  64 65 32 12  44 45 30 10", 0.68, 9),
    ("22 32 42 12  24 34 44 14  20 31 01 11  23 33 03 13", 0.88, 0),
]


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize(("language", "topsim", "conflicts"), PRINTED)
def test_the_printed_languages_get_their_printed_scores(tmp_path, language, topsim, conflicts):
    words = language.split()
    lines = ["color,shape,message,count"]
    for index, ((colour, shape), word) in enumerate(zip(MEANINGS, words, strict=True)):
        # Neither a rare slip nor how often a meaning occurs may count.
        lines += [f"c{colour},s{shape},0 0,1", f"c{colour},s{shape},{' '.join(word)},{2 + index}"]
    (tmp_path / "language.csv").write_text("\n".join(lines) + "\n")
    attributes = {"color": [f"c{i}" for i in range(4)], "shape": [f"s{i}" for i in range(4)]}
    config = {"format_version": FORMAT_VERSION, "attributes": attributes}
    (tmp_path / "config.json").write_text(json.dumps(config))
    RunFolder(tmp_path).set_status("finished", epoch=1)
    assert score_language(tmp_path)[TOPSIM] == pytest.approx(topsim, abs=0.005)
    assert conflict_count(MEANINGS, [[*map(int, word)] for word in words]) == conflicts


@pytest.mark.slow
def test_a_smoke_run_scores_one_message_per_meaning_of_the_training_images(tmp_path, monkeypatch):
    monkeypatch.setattr(catalog, "draw_all", lambda *_: [])
    flags = "workshop --scale smoke --seeds 1 --images_per_combination 3 --engine builtin --jobs 1"
    main([*flags.split(), "--out_dir", str(tmp_path)])

    said = rows_of(min(tmp_path.glob("*/seed_100")) / "language.csv")
    assert sum(int(row["count"]) for row in said) == 16 * 3
    commonest = {}
    for row in sorted(said, key=lambda row: -int(row["count"])):
        commonest.setdefault((row["color"], row["shape"]), row["message"].split())
    first, second = np.triu_indices(16, 1)
    sides = np.array(list(commonest)), np.array(list(commonest.values()))
    expected = spearmanr(*[(side[first] != side[second]).sum(1) for side in sides])[0]

    published = rows_of(tmp_path / "report/published.csv")
    (row,) = (row for row in published if (row["metric"], row["level"]) == (TOPSIM, "0"))
    assert float(row["ours"]) == pytest.approx(expected, abs=1e-4)
    assert float(row["published"]) == 0.51
    assert "say how long it trained" in (tmp_path / "report/report.html").read_text("utf-8")
