"""What a paper needs of a report: the right lead, its own labels and width, and LaTeX that runs."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

import compolab
from compolab.experiments.report import document, tables
from compolab.experiments.report.command import main
from compolab.experiments.report.figures import curves, languages, levels
from compolab.experiments.report.study import read_study
from compolab.experiments.report.view import View


def texts(figure):
    return {text.get_text() for text in figure.findobj(Text)}


def test_zero_shot_accuracy_leads_and_its_axes_stay_within_its_range(make_sweep):
    def finals(options, seed):
        return {"acc": 1.0, "topsim": 0.5, "zero_shot_acc": seed * options["noise"]}

    view = View(read_study(make_sweep({"noise": [0, 1]}, range(2), finals)))
    assert tables.results(view, "", view.metrics).header[:3] == (
        "Noise",
        "Seeds",
        "Zero-shot accuracy",
    )
    for draw in (levels.metrics, curves.learning):
        zero_shot, accuracy, *_ = draw(view, view.finished, view.metrics).axes
        assert zero_shot.get_title() == "Zero-shot accuracy"
        assert zero_shot.get_ylim() == (0, 1) and accuracy.get_ylim()[1] == 1


def test_held_out_meanings_are_framed_by_whether_they_were_understood(make_sweep, add_language):
    folder = make_sweep([{}], [0], lambda *_: {"topsim": 0.5})
    add_language(folder / "cell0/seed0", {"a": ["x", "y"], "b": ["p", "q"]}, [("x", "p", "0 0", 9)])
    (folder / "cell0/seed0/held_out.csv").write_text(
        "a,b,message,count,understood\nx,q,0 1,4,3\ny,p,1 0,4,1\n"
    )
    view = View(read_study(folder))
    (grid,), _ = languages.median_grids(view)
    assert grid.messages == {(0, 0): [0, 0], (0, 1): [0, 1], (1, 0): [1, 0]}
    assert grid.understood == {(0, 1): True, (1, 0): False}
    assert {"held out, understood", "held out, misunderstood"} < texts(
        languages.sheet(view, [grid])
    )


def test_empty_panels_are_left_out_and_series_differ_without_colour(make_sweep):
    def finals(options, seed):
        topsim = seed / 3 if options["ct"] else None
        return [{"epoch": 2, "acc": seed / 2, "topsim": topsim, "posdis": None}]

    view = View(read_study(make_sweep({"noise": [0, 1], "ct": [0, 1]}, range(2), finals)))
    names = ["acc", "topsim", "posdis"]
    learning = curves.learning(view, view.finished, names)
    assert [ax.get_title() for ax in learning.axes if ax.get_visible()] == [
        "Accuracy",
        "",
        "Topsim",
    ]
    assert len({line.get_linestyle() for line in learning.axes[0].lines}) == 2
    first, second = levels.metrics(view, view.finished, names).axes[0].lines
    assert first.get_marker() != second.get_marker()
    assert first.get_linestyle() != second.get_linestyle()


@pytest.mark.slow
def test_labels_width_and_footer_are_the_users(make_sweep):
    folder = make_sweep({"cell": ["gru", "lstm"]}, [0], lambda *_: {"acc": 0.5})
    labels = {"acc": "Hits", "cell": "Core", "gru": "网络"}
    report = compolab.report(folder, labels=labels, width=3.25, footer=False)
    for name, figure in report.figures.items():
        assert isinstance(figure, Figure) and set(labels.values()) < texts(figure)
        assert not any("toy_set" in text for text in texts(figure))
        with Image.open(folder / f"report/figures/{name}.png") as image:
            assert image.width / image.info["dpi"][0] == pytest.approx(3.25, abs=0.01)
    assert "| Core | Seeds | Hits |" in (folder / "report/tables.md").read_text("utf-8")
    assert sum("font lacks 络网" in note for note in report.notes) == 1

    plain = compolab.report(folder)
    assert any("Data: toy_set" in text for text in texts(plain.figures["metrics"]))
    assert not any("lacks" in note for note in plain.notes)


def test_other_versions_get_a_note_and_stay_in_their_cell(make_sweep):
    folder = make_sweep([{}], range(3), lambda *_: {"acc": 1}, versions={"torch": "2.6"})
    path = folder / "cell0/seed2/config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"versions": {"torch": "2.13"}}))
    study = read_study(folder)
    assert list(study.finished["cell"]) == [0] * 3
    assert study.notes == ["The runs used several versions: torch 2.6 (2 runs) and 2.13 (1 run)."]


def test_intervals_are_whole_in_80_columns(make_sweep, monkeypatch, capsys):
    def finals(*_):
        return dict(zip(["acc", "topsim", "posdis", "bosdis", "loss"], -rng.random(5), strict=True))

    rng = np.random.default_rng(0)
    folder = make_sweep({"noise": [0, 0.1], "sender_cell": ["gru", "lstm"]}, range(3), finals)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "80")
    main([str(folder), "--no_figures"])
    shown = re.sub("\x1b.*?m", "", capsys.readouterr().err)
    assert len(re.findall(r"\[−?\d\.\d+, −?\d\.\d+\]", shown)) == 4 * 5
    assert max(len(line) for line in shown.splitlines() if "[" in line) <= 80


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.slow
def test_the_tables_compile(make_sweep, tmp_path):
    def finals(options, seed):
        return "failed" if seed == 3 else {"acc": seed / 3, "train_acc": 1, "topsim": -seed / 4}

    values = [r"[*\x{$&#}~^_%<>|", "é±×≥≤→–—’…" + "".join(document._GREEK)]
    folder = make_sweep({"name": values, "noise": list(range(20))}, range(4), finals)
    compolab.report(folder, best_three=True, figures=False)
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\usepackage[T1]{fontenc}"
        r"\begin{document}\input{sweep/report/tables.tex}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout and "too large" not in done.stdout
