"""Putting a report together, and writing its files."""

import gc
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from compolab.errors import InputError
from compolab.experiments.report import tables, terminal
from compolab.experiments.report.document import (
    Document,
    Picture,
    Section,
    Table,
    beyond_pdflatex,
    to_html,
    to_latex,
    to_markdown,
)
from compolab.experiments.report.figures import (
    curves,
    language_grids,
    languages,
    levels,
    relations,
    style,
    thresholds,
)
from compolab.experiments.report.figures.workers import Drawing, draw_in_workers
from compolab.experiments.report.sheets import sheets
from compolab.experiments.report.study import describe
from compolab.experiments.report.view import LEADING, Series, View
from compolab.files.writing import write_bytes

PAGE = "report.html"
FIGURES = "figures"
WRITTEN = ".figures"
MOST_SERIES = 24
MOST_LANGUAGES = 120
MOST_OTHER_METRICS = 20
MANY_CELLS = 24

T = TypeVar("T")
Part = str | Table | Picture | None


def compose(view: View, keep_figures: bool = True) -> Document:
    study = view.study
    document = Document(study.folder.resolve().name, study.dataset, _facts(view), _warnings(view))
    parts: dict[str, list[Part]] = {}
    if study.metrics and view.metrics:
        with style.house_style(view.look.font), _rare_collections():
            parts = _drawn(_sections(view), not keep_figures and len(view.cells) >= MANY_CELLS)
    parts["Runs left out"] = [tables.left_out(view)]
    for title, candidates in parts.items():
        if present := [part for part in candidates if part is not None]:
            document.sections.append(Section(title, present))
    if lacking := sorted(set().union(*(picture.lacking for picture in document.pictures))):
        document.warnings.append(
            f"The figures' font lacks {''.join(lacking[:20])}, which show as boxes. Choose a font"
            " that has them with --font, or rename them with --labels."
        )
    if foreign := beyond_pdflatex(document):
        document.warnings.append(f"tables.tex needs XeLaTeX or LuaLaTeX, for {foreign[:20]}.")
    return document


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Figures are many small objects that all stay. Searching them for garbage is slow."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _drawn(sections: dict[str, list[Part | Drawing]], in_workers: bool) -> dict[str, list[Part]]:
    drawings = [part for parts in sections.values() for part in parts if callable(part)]
    pictures = iter(draw_in_workers(drawings) if in_workers else [draw() for draw in drawings])
    return {
        title: [next(pictures) if callable(part) else part for part in parts]
        for title, parts in sections.items()
    }


def _sections(view: View) -> dict[str, list[Part | Drawing]]:
    drawn = view.series[:MOST_SERIES]
    groups = _chunks(drawn, len(style.COLOURS))
    leading = _chunks(view.metrics, LEADING)
    others = _chunks(view.other_metrics, LEADING)
    return {
        "Results": [
            *_metric_figures(view, groups, view.metrics, "metrics"),
            partial(levels.heat_map, view, drawn) if len(drawn) > 1 else None,
            *(tables.means(view, names) for names in leading),
        ],
        "Against the baseline": [tables.differences(view, names) for names in leading],
        "Learning": [
            partial(curves.learning, view, group, names, name)
            for name, (group, names) in _named("learning", _sheets_of(view, groups, view.metrics))
        ],
        "Transmission": _for_each(groups, view, curves.transmission),
        "Accuracy and compositionality": [
            *_for_each(groups, view, thresholds.given_accuracy),
            *_for_each(groups, view, relations.generalisation),
            tables.correlations(view),
            *_for_each(groups, view, relations.pair_plot),
        ],
        "Languages": [*_languages(view)],
        "Other metrics": [
            *_metric_figures(
                view,
                groups if sum(levels.density_rows(view, g) for g in groups) <= 2 else [],
                view.other_metrics[:MOST_OTHER_METRICS],
                "other_metrics",
            ),
            *(_folded(tables.means(view, names), "Means", names) for names in others),
            *(_folded(tables.differences(view, names), "Differences", names) for names in others),
        ],
    }


def _for_each(
    groups: list[Sequence[Series]],
    view: View,
    draw: Callable[[View, Sequence[Series], str], Picture | None],
) -> list[Part | Drawing]:
    return [partial(draw, view, group, name) for name, group in _named(draw.__name__, groups)]


def _sheets_of(
    view: View, groups: list[Sequence[Series]], metrics: list[str]
) -> list[tuple[Sequence[Series], Sequence[str]]]:
    """The series and the metrics of each figure, with as many metrics as fit across it."""
    across = _chunks(list(filter(view.defined, metrics)), style.panels_across(view))
    return [(group, names) for group in groups for names in across]


def _metric_figures(
    view: View, groups: list[Sequence[Series]], metrics: list[str], stem: str
) -> Iterable[Drawing]:
    if len(view.study.results) > 1:  # A lone dot says no more than the table.
        for name, (group, names) in _named(stem, _sheets_of(view, groups, metrics)):
            yield partial(levels.metrics, view, group, names, name)


def _languages(view: View) -> Iterable[str | Drawing]:
    medians = [
        (cell, language_grids.median_run(cell, view.compositionality)) for cell in view.cells
    ]
    found = [(cell, result) for cell, result in medians if result]
    if len(found) > MOST_LANGUAGES:
        yield f"These are the first {MOST_LANGUAGES} of {len(found)} cells. --where picks others."
    grids = []
    for cell, result in found[:MOST_LANGUAGES]:
        try:
            grids.append(language_grids.read_grid(view, cell, result))
        except InputError as error:
            yield str(error)
    if grids:
        for name, group in _named("languages", _chunks(grids, languages.per_sheet(view, grids))):
            yield partial(languages.sheet, view, group, name)


def _chunks(items: Sequence[T], most: int) -> list[Sequence[T]]:
    """As few chunks as hold the items, of nearly equal size."""
    size = -(-len(items) // -(-len(items) // most)) if items else 1
    return [items[start : start + size] for start in range(0, len(items), size)]


def _named(stem: str, items: Sequence[T]) -> list[tuple[str, T]]:
    return [(f"{stem}_{i + 1}" if i else stem, item) for i, item in enumerate(items)]


def _folded(table: Table | None, kind: str, names: Sequence[str]) -> Table | None:
    if table:
        table.folded = f"{kind}: {', '.join(names)}"
    return table


def _facts(view: View) -> dict[str, str]:
    study = view.study
    states = Counter(result.state for result in study.results)
    last = "validation" if study.last == 1 else f"{study.last} validations, averaged"
    facts = {
        "Game": study.game,
        "Data": study.dataset,
        "Swept": "; ".join(f"{name}: {', '.join(study.levels(name))}" for name in study.swept),
        "Fixed": describe(study.fixed),
        "Seeds": tables.ranges([result.seed for result in study.results]),
        "Runs": ", ".join(f"{states[s]:,} {s}" for s in ("finished", "failed", "unfinished")),
        "Metrics": ", ".join(study.metrics),
        "Values": f"each run's last {last}",
    }
    return {name: value for name, value in facts.items() if value}


def _warnings(view: View) -> list[str]:
    study, warnings = view.study, list(view.study.notes)
    if missing := sum(result.state != "finished" for result in study.results):
        warnings.append(
            f"{missing:,} of {len(study.results):,} runs failed or are unfinished. They are counted"
            " in the tables, and are in no mean or figure."
        )
    warnings += study.damage
    counts = [len(cell.finished) for cell in study.cells if cell.finished]
    if counts and not view.metrics:
        warnings.append("No finished run logged a number. The game must print JSON lines.")
    elif counts and max(counts) == 1:
        warnings.append("With one seed to a cell there are no intervals.")
    if len(view.series) > MOST_SERIES:
        warnings.append(
            f"Figures by {view.x} show the first {MOST_SERIES} of {len(view.series)} combinations"
            " of the other options. The tables have all, and --where picks others."
        )
    return warnings


def write(view: View, document: Document, out_dir: Path) -> None:
    figures = out_dir / FIGURES
    figures.mkdir(parents=True, exist_ok=True)
    files = {f"{picture.name}.png": picture.png for picture in document.pictures}
    files |= {f"{picture.name}.pdf": picture.pdf for picture in document.pictures}
    # An earlier report's figure would pass for one of this report. Other files are the user's.
    record = out_dir / WRITTEN
    for name in set(record.read_text().split() if record.is_file() else []) - set(files):
        (figures / Path(name).name).unlink(missing_ok=True)
    write_bytes(record, "\n".join(files).encode())
    for name, content in files.items():
        write_bytes(figures / name, content)
    texts = sheets(view) | {"tables.md": to_markdown(document), "tables.tex": to_latex(document)}
    for name, text in (texts | {PAGE: to_html(document)}).items():
        write_bytes(out_dir / name, text.encode())


def announce(document: Document, out_dir: Path) -> None:
    """Show the first table and the warnings on the terminal, and say where the page is."""
    terminal.show(document, out_dir / PAGE)
