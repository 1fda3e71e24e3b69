"""The files of a whole report."""

import csv
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from html.parser import HTMLParser
from unittest.mock import Mock

import pytest
from markdown_it import MarkdownIt

import compolab
from compolab.experiments.report.command import main
from compolab.experiments.report.document import Document, Entry, Table, to_latex
from compolab.experiments.report.figures import catalog

AWKWARD = r"=1+<b>$\x{_}$|*a* [/red](b)&%"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.mark.slow
def test_a_report_is_self_contained_keeps_names_as_text_and_needs_no_torch(
    make_sweep, add_language, add_transmission
):
    def finals(options, seed):
        return {"acc": 0.5 + seed / 10, "topsim": len(options["cell"]) / 50 + seed % 2 / 10}

    folder = make_sweep({"cell": [AWKWARD, "gru"]}, range(3), finals, dataset=f"set {AWKWARD}")
    add_language(folder / "cell0/seed0", {AWKWARD: [AWKWARD]}, [(AWKWARD, "1 2", 1)])
    add_transmission(folder / "cell0/seed0", [{"receiver": 0, "updates": 5, "acc": 0.5}])
    script = "import sys, compolab.cli as c; c.main(sys.argv[1:]); sys.exit('torch' in sys.modules)"
    command = [sys.executable, "-W", "error", "-c", script, "report", folder]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert AWKWARD in done.stderr

    report = folder / "report"
    names = {path.stem for path in (report / "figures").iterdir()}
    assert names == {
        *("metrics", "learning", "transmission"),
        *("given_accuracy", "generalisation", "pair_plot", "languages"),
    }
    for name in names:
        assert (report / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (report / f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
    page = Page((report / "report.html").read_text("utf-8"))
    assert AWKWARD in page.texts and not page.tags & {"script", "link"}
    assert sum(link.startswith("data:image/png") for link in page.links) == len(names)
    assert all(link.startswith(("#", "data:")) for link in page.links)
    markdown = MarkdownIt().enable("table").render((report / "tables.md").read_text("utf-8"))
    assert AWKWARD in Page(markdown).texts
    for name in ("runs.csv", "tidy.csv", "summary.csv"):
        row = next(csv.DictReader((report / name).read_text("utf-8").splitlines()))
        assert (row["dataset"], row["cell"]) == (f"set {AWKWARD}", f"'{AWKWARD}")


def test_latex_escapes_every_special_character_and_names_the_data():
    table = Table(
        "t", "50% of", [("a_b", [r"[\x{$&#}~^", Entry("−1", ["[0]"], "significant")])], []
    )
    latex = to_latex(Document("my {runs}", "X_1", {}, []), [table])
    assert r"\caption{50\% of Data: X\_1.}\label{tab:my-runs-t}" in latex
    assert r"{[}\textbackslash{}x\{\$\&\#\}\textasciitilde{}\textasciicircum{} \\" in latex
    assert r"\textbf{$-$1} {\scriptsize {[}0{]}} \\" in latex


def test_metrics_gives_one_labelled_table_that_states_its_method(make_sweep):
    def finals(options, seed):
        return {
            "acc": 1,
            "train_acc": 1,
            "topsim": options["noise"] + seed**2 / (9 + options["noise"]),
        }

    folder = make_sweep({"noise": [0, 0.5]}, range(3), finals)
    main([str(folder), "--metrics", "topsim", "--no_figures"])
    latex = (folder / "report/tables.tex").read_text("utf-8")
    assert latex.count(r"\begin{table}") == 1 and r"\label{tab:sweep-topsim}" in latex
    assert r"Noise & Seeds & Topsim & Difference \\" in latex and r"\textbf{+0.490}" in latex
    assert "paired t-tests, with Holm's correction for 1 comparison." in latex


@pytest.mark.slow
def test_a_new_report_removes_its_old_figures_but_not_the_users(make_sweep):
    folder = make_sweep([{}], [0], lambda *_: {"loss": 1.0})
    main([str(folder)])
    figures = folder / "report/figures"
    assert (figures / "learning.png").exists()
    (figures / "mine.png").touch()
    (folder / "cell0/seed0/status.json").unlink()
    main([str(folder)])
    assert [path.name for path in figures.iterdir()] == ["mine.png"]
    assert "1 of 1 runs failed or are unfinished" in (folder / "report/report.html").read_text(
        "utf-8"
    )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux draws in workers")
@pytest.mark.slow
def test_several_cores_write_the_same_report_as_one(make_sweep, tmp_path, monkeypatch):
    def finals(options, seed):
        return {"acc": 0.9 - options["noise"]}

    folder = make_sweep({"noise": [0, 0.1]}, [0], finals)
    monkeypatch.setattr(catalog, "MANY_CELLS", 2)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1})
    monkeypatch.setattr(catalog, "ProcessPoolExecutor", pools := Mock(wraps=ProcessPoolExecutor))
    alone = compolab.report(folder, tmp_path / "one")
    main([str(folder), "--out_dir", str(tmp_path / "several")])
    assert len(alone.figures) > 1
    pools.assert_called_once()
    for name in ["report.html", *(f"figures/{name}.png" for name in alone.figures)]:
        assert (tmp_path / "several" / name).read_bytes() == (tmp_path / "one" / name).read_bytes()
