"""Putting a report together and writing its files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from compolab.errors import InputError
from compolab.experiments.report import document, tables, terminal
from compolab.experiments.report.cells import describe
from compolab.experiments.report.document import Document, Part, Picture, Table
from compolab.experiments.report.study import read_study
from compolab.experiments.report.view import View
from compolab.files.writing import write_bytes

PAGE = "report.html"
SECTIONS = (
    *("Results", "Against the baseline", "Learning", "Populations", "Transmission"),
    *("Accuracy and compositionality", "Languages", "Other metrics", "Runs left out"),
)


@dataclass(frozen=True)
class Report:
    """The page's path, the Matplotlib figures by name, and the page's warnings."""

    path: Path
    figures: dict[str, Any]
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
    parallel: bool = False,
    **choices: Any,
) -> Report:
    """Write the tables, figures and page of a folder of runs, as `compolab report` does.

    The arguments are that command's flags, which docs/reports.md describes. The `choices` are x,
    metrics, baseline, accuracy, compositionality, best_three, labels, width, font and footer.
    With `announce`, the first table and the warnings are printed. With `parallel`, a large
    report is drawn on several cores, and the result then has no figures.
    """
    source = Path(folder).expanduser()
    usual = Path("runs", f"{source.stem}_report") if source.is_file() else source / "report"
    out_dir = Path(out_dir).expanduser() if out_dir else usual
    if out_dir.is_file():
        raise InputError(f"--out_dir {out_dir} is a file: give a folder")
    if source.is_file() and source.resolve().parent == out_dir.resolve():
        raise InputError(f"the report could overwrite {source}: choose another --out_dir")
    view = View(read_study(source, last).where(where or {}), **choices)
    page = compose(view, figures, parallel)
    write(view, page, out_dir, {}, announce)
    kept = {picture.name: picture.figure for picture in page.parts(Picture) if picture.figure}
    return Report(out_dir / PAGE, kept, page.warnings)


def compose(view: View, figures: bool = True, parallel: bool = False) -> Document:
    parts: list[tuple[str, Part | None]] = []
    if figures and view.metrics:
        # Matplotlib takes a second to load, which a report of tables needn't wait for.
        from compolab.experiments.report.figures.catalog import draw_all

        parts += draw_all(view, parallel)
    source = view.study.source.resolve()
    title = source.stem if source.is_file() else source.name
    page = Document(title, view.study.dataset, _facts(view), [*view.study.notes, *_warnings(view)])
    for heading, part in sorted([*parts, *_tables(view)], key=lambda x: SECTIONS.index(x[0])):
        if part:
            page.sections.setdefault(heading, []).append(part)
    return page


def _tables(view: View) -> Iterator[tuple[str, Table | None]]:
    if view.one_table:
        yield "Results", tables.results(view, "-".join(view.metrics), view.metrics)
    else:
        yield "Results", tables.results(view, "means", view.metrics, differences=False)
        yield "Against the baseline", tables.results(view, "differences", view.metrics, means=False)
    yield "Accuracy and compositionality", tables.correlations(view)
    for kind, is_means in ("means", True), ("differences", False):
        for number, names in enumerate(view.by_table[1:], 2):
            if table := tables.results(view, f"{kind}-{number}", names, is_means, not is_means):
                table.folded = f"The {kind} of {', '.join(names)}"
                yield "Other metrics", table
    yield "Runs left out", tables.left_out(view)


def _facts(view: View) -> dict[str, str]:
    study = view.study
    last = "validation" if study.last == 1 else f"{study.last} validations, averaged"
    facts = {
        "Game": study.game,
        "Data": study.dataset,
        "Swept": "; ".join(f"{name}: {', '.join(study.levels(name))}" for name in study.swept),
        "Fixed": describe(study.fixed),
        "Seeds": tables.ranges(study.runs["seed"]),
        "Runs": ", ".join(f"{n:,} {state}" for state, n in view.counts.sum().items() if n),
        "Metrics": ", ".join(study.metrics),
        "Values": "" if study.source.is_file() else f"each run's last {last}",
    }
    return {name: value for name, value in facts.items() if value}


def _warnings(view: View) -> Iterator[str]:
    counts, total = view.counts.sum(), len(view.runs)
    if missing := counts["failed"] + counts["unfinished"]:
        yield f"{missing:,} of {total:,} runs failed or are unfinished, and are left out."
    if copies := counts["duplicate"]:
        yield f"{copies:,} of {total:,} runs repeat another run, and are left out."
    if counts["finished"] and not view.metrics:
        yield "No finished run logged a number. The game must print JSON lines."
    elif view.counts["finished"].max() == 1:
        yield "Each cell has only one seed, so there are no intervals."


def write(
    view: View, page: Document, out_dir: Path, more: dict[str, pd.DataFrame], announce: bool = True
) -> None:
    """Write all files. `more` has further CSV files by name."""
    pictures, chosen = page.parts(Picture), page.parts(Table)[: 1 if view.one_table else None]
    latex = document.to_latex(page, chosen)
    texts = {"tables.md": document.to_markdown(page, chosen), "tables.tex": latex}
    if foreign := sorted(char for char in set(latex) if char > "\u017f"):  # The end of T1 fonts.
        page.warnings.append(f"tables.tex needs XeLaTeX or LuaLaTeX, for {''.join(foreign[:20])}.")
    if missing := sorted({char for picture in pictures for char in picture.missing_glyphs}):
        page.warnings.append(
            f"The figures' font lacks {''.join(missing[:20])}, which show as boxes. Choose a font"
            " that has them with --font, or rename them with --labels."
        )
    texts |= {name: document.to_csv(x) for name, x in (tables.csv_tables(view) | more).items()}
    texts[PAGE] = document.to_html(page)

    figures = {f"{p.name}.{suffix}": file for p in pictures for suffix, file in p.files.items()}
    (out_dir / "figures").mkdir(parents=True, exist_ok=True)
    # Remove an earlier report's figures, which would pass for this one's, but not the user's files.
    listed = out_dir / ".figures"
    for name in set(listed.read_text().split() if listed.is_file() else []) - set(figures):
        (out_dir / "figures" / Path(name).name).unlink(missing_ok=True)
    write_bytes(listed, "\n".join(figures).encode())
    for name, content in figures.items():
        write_bytes(out_dir / "figures" / name, content)
    for name, text in texts.items():
        write_bytes(out_dir / name, text.encode())
    if announce:
        terminal.show(page, out_dir / PAGE)
