"""examples/tour.ipynb, run in a Jupyter kernel."""

import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import compolab

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_tour_goes_from_a_sweep_to_a_figure(tmp_path, monkeypatch):
    # Not a kernel of the user's own, which may have another Python.
    monkeypatch.setenv("JUPYTER_PATH", str(Path(sys.prefix, "share", "jupyter")))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    NotebookClient(notebook).execute(cwd=tmp_path)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [output["data"] for output in outputs if "data" in output]
    assert sum("image/png" in data for data in shown) == 2
    assert "read_shape" in shown[-1]["text/plain"]
    assert not any("Warning" in output.get("text", "") for output in outputs)
    assert (tmp_path / "runs/tour/for_the_paper.pdf").read_bytes().startswith(b"%PDF")
    results = compolab.load_results(tmp_path / "runs/tour")
    assert list(results["state"]) == ["finished"] * 30
    assert results["acc"].mean() > 0.8  # Chance is 1/16.
