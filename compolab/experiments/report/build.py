"""Putting a report together and writing its files."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from compolab.errors import InputError
from compolab.experiments.report import tables, terminal
from compolab.experiments.report.csv_files import to_csv
from compolab.experiments.report.document import (
    Document,
    Part,
    Table,
    beyond_pdflatex,
    to_html,
    to_latex,
    to_markdown,
)
from compolab.experiments.report.settings import as_settings, describe
from compolab.experiments.report.study import read_study
from compolab.experiments.report.view import View
from compolab.files.writing import write_bytes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAGE = "report.html"
FIGURES = "figures"
FIGURE_LIST = ".figures"


@dataclass(frozen=True)
class Report:
    path: Path
    """The page. The other files lie beside it."""
    figures: "dict[str, Figure]"
    """By the names of their files."""
    notes: list[str]

    def __repr__(self) -> str:
        return "\n".join([f"{self.path}, with figures {', '.join(self.figures)}", *self.notes])


def make_report(
    folder: str | PathLike[str],
    out_dir: str | PathLike[str] | None = None,
    *,
    where: Mapping[str, Any] | None = None,
    last: int = 1,
    figures: bool = True,
    announce: bool = False,
    keep_figures: bool = True,
    **choices: Any,
) -> Report:
    """Write the tables, figures and page of a folder of runs, as `compolab report` does.

    The arguments are that command's flags, which docs/reports.md describes. The `choices` are x,
    metrics, baseline, accuracy, compositionality, best_three, labels, width, font and footer.
    With `announce`, the first table and the warnings are printed. Without `keep_figures`, the
    result may lack the figures, which lets a large report use several cores.
    """
    source = Path(folder).expanduser()
    usual = Path("runs", f"{source.stem}_report") if source.is_file() else source / "report"
    out_dir = Path(out_dir).expanduser() if out_dir else usual
    if out_dir.is_file():
        raise InputError(f"--out_dir {out_dir} is a file: give a folder")
    if source.is_file() and source.resolve().parent == out_dir.resolve():
        raise InputError(f"the report could overwrite {source}: choose another --out_dir")
    view = View(read_study(source, last).where(as_settings(where)), **choices)
    document = compose(view, figures, keep_figures)
    write(view, document, out_dir)
    if announce:
        terminal.show(document, out_dir / PAGE)
    kept = {picture.name: picture.figure for picture in document.pictures if picture.figure}
    return Report(out_dir / PAGE, kept, document.warnings)


def compose(view: View, figures: bool = True, keep_figures: bool = True) -> Document:
    source = view.study.source.resolve()
    title = source.stem if source.is_file() else source.name
    document = Document(title, view.study.dataset, _facts(view), _warnings(view))
    drawn: dict[str, list[Part]] = {}
    if figures and view.metrics:
        # Matplotlib takes a second to load, which a report of tables needn't wait for.
        from compolab.experiments.report.figures.catalog import draw_all

        drawn = draw_all(view, keep_figures)
    for heading, found in _tables(view).items():
        if parts := [*drawn.get(heading, []), *filter(None, found)]:
            document.sections[heading] = parts
    return document


def _tables(view: View) -> dict[str, list[Table | None]]:
    """Every section of the page, in order, with its tables."""
    leading, *others = view.metrics_by_table
    chosen = view.metrics_were_chosen
    return {
        "Results": [
            tables.results(
                view, "-".join(leading) if chosen else "means", leading, differences=chosen
            )
        ],
        "Against the baseline": []
        if chosen
        else [tables.results(view, "differences", leading, means=False)],
        "Learning": [],
        "Transmission": [],
        "Accuracy and compositionality": [tables.correlations(view)],
        "Languages": [],
        "Other metrics": [
            tables.results(
                view,
                f"{kind}-{number}",
                names,
                kind == "means",
                kind != "means",
                f"The {kind} in {', '.join(names)}",
            )
            for kind in ("means", "differences")
            for number, names in enumerate(others, 2)
        ],
        "Runs left out": [tables.left_out(view)],
    }


def _facts(view: View) -> dict[str, str]:
    study = view.study
    states = study.runs["state"].value_counts()
    last = "validation" if study.last == 1 else f"{study.last} validations, averaged"
    facts = {
        "Game": study.game,
        "Data": study.dataset,
        "Swept": "; ".join(f"{name}: {', '.join(study.levels(name))}" for name in study.swept),
        "Fixed": describe(study.fixed),
        "Seeds": tables.ranges(study.runs["seed"]),
        "Runs": ", ".join(f"{count:,} {state}" for state, count in states.items()),
        "Metrics": ", ".join(study.metrics),
        "Values": "" if study.source.is_file() else f"each run's last {last}",
    }
    return {name: value for name, value in facts.items() if value}


def _warnings(view: View) -> list[str]:
    runs, warnings = view.runs, list(view.study.notes)
    if missing := runs["state"].isin(["failed", "unfinished"]).sum():
        warnings.append(
            f"{missing:,} of {len(runs):,} runs failed or are unfinished, and are left out of the"
            " means and figures."
        )
    if copies := (runs["state"] == "duplicate").sum():
        warnings.append(f"{copies:,} of {len(runs):,} runs repeat another run, and are left out.")
    if len(view.finished) and not view.metrics:
        warnings.append("No finished run logged a number. The game must print JSON lines.")
    elif len(view.finished) and view.finished["cell"].is_unique:
        warnings.append("Each cell has only one seed, so there are no intervals.")
    return warnings


def write(
    view: View, document: Document, out_dir: Path, more: Mapping[str, pd.DataFrame] | None = None
) -> None:
    """Write all files. `more` has further CSV files by name."""
    chosen = document.tables[:1] if view.metrics_were_chosen else document.tables
    texts = {"tables.md": to_markdown(document, chosen), "tables.tex": to_latex(document, chosen)}
    if foreign := beyond_pdflatex(texts["tables.tex"]):
        document.warnings.append(f"tables.tex needs XeLaTeX or LuaLaTeX, for {foreign[:20]}.")
    if missing := sorted(set().union(*(each.missing_glyphs for each in document.pictures))):
        document.warnings.append(
            f"The figures' font lacks {''.join(missing[:20])}, which show as boxes. Choose a font"
            " that has them with --font, or rename them with --labels."
        )
    texts |= {
        name: to_csv(rows) for name, rows in {**tables.csv_tables(view), **(more or {})}.items()
    }
    texts[PAGE] = to_html(document)

    figures = {f"{picture.name}.png": picture.png for picture in document.pictures}
    figures |= {f"{picture.name}.pdf": picture.pdf for picture in document.pictures}
    (out_dir / FIGURES).mkdir(parents=True, exist_ok=True)
    # Remove an earlier report's figures, which would pass for this one's, but not the user's files.
    listed = out_dir / FIGURE_LIST
    for name in set(listed.read_text().split() if listed.is_file() else []) - set(figures):
        (out_dir / FIGURES / Path(name).name).unlink(missing_ok=True)
    write_bytes(listed, "\n".join(figures).encode())
    for name, content in figures.items():
        write_bytes(out_dir / FIGURES / name, content)
    for name, text in texts.items():
        write_bytes(out_dir / name, text.encode())
