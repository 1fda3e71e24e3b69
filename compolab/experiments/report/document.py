"""A report's parts, and writing them as CSV, HTML, Markdown and LaTeX. Text stays text."""

import base64
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import Environment, PackageLoader

from compolab.language import spreadsheet_csv


class Entry(NamedTuple):
    """A table's value, with `details` in small type. `emphasis` is a CSS class, and means bold."""

    text: str
    details: Sequence[str] = ()
    emphasis: str = ""


Column = tuple[str, Iterable[object]]
"""A heading, and an `Entry` or a plain value for each row."""


class Table:
    """Columns of `words`, aligned left, and then columns of `numbers`."""

    def __init__(self, name: str, caption: str, words: Sequence[Column], numbers: Sequence[Column]):
        self.name, self.caption, self.text_columns = name, caption, len(words)
        self.folded = ""  # If set, the page shows only this line until it is clicked.
        self.header, columns = zip(*words, *numbers, strict=True)
        self.rows = [
            [value if isinstance(value, Entry) else Entry(str(value)) for value in row]
            for row in zip(*columns, strict=True)
        ]


class Picture(NamedTuple):
    name: str
    caption: str
    files: dict[str, bytes]  # By their suffix.
    inches: float
    missing_glyphs: set[str]
    figure: Any


Part = str | Table | Picture


@dataclass
class Document:
    title: str
    dataset: str
    facts: dict[str, str]
    warnings: list[str]
    sections: dict[str, list[Part]] = field(default_factory=dict)

    def parts(self, kind: type) -> list:
        return [p for parts in self.sections.values() for p in parts if isinstance(p, kind)]

    def caption(self, part: Table | Picture) -> str:
        return f"{part.caption} Data: {self.dataset}."


def to_csv(frame: pd.DataFrame) -> str:
    """An undefined value is an empty field."""

    def text(value: Any) -> str:
        if isinstance(value, str):
            return " ".join(value.splitlines())
        return "" if pd.isna(value) else f"{value:.6g}" if value % 1 else str(int(value))

    return spreadsheet_csv([frame.columns, *frame.astype(object).map(text).to_numpy()])


def to_html(document: Document) -> str:
    loader = PackageLoader(__package__, ".")
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.tests["table"] = lambda part: isinstance(part, Table)
    return environment.get_template("page.html").render(document=document)


def to_markdown(document: Document, tables: Sequence[Table]) -> str:
    def entry(cell: Entry) -> str:
        text = f"**{_markdown(cell.text)}**" if cell.emphasis else _markdown(cell.text)
        return " ".join([text, *map(_markdown, cell.details)])

    blocks = [f"# {_markdown(document.title)}"]
    blocks += [f"Warning: {_markdown(warning)}" for warning in document.warnings]
    for table in tables:
        rule = [":--" if i < table.text_columns else "--:" for i in range(len(table.header))]
        rows = [map(_markdown, table.header), rule, *(map(entry, row) for row in table.rows)]
        blocks.append(_markdown(document.caption(table)))
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    return "\n\n".join(blocks) + "\n"


def to_latex(document: Document, tables: Sequence[Table]) -> str:
    """The warnings are printed under every table, as each may go into a paper alone."""

    def entry(cell: Entry) -> str:
        text = rf"\textbf{{{_latex(cell.text)}}}" if cell.emphasis else _latex(cell.text)
        details = _latex(" ".join(cell.details))
        return rf"{text} {{\scriptsize {details}}}" if details else text

    warnings = [rf"\par{{\scriptsize Warning: {_latex(text)}\par}}" for text in document.warnings]
    lines = [r"% Needs \usepackage{booktabs,graphicx} and \usepackage[T1]{fontenc}."]
    for table in tables:
        columns = ("l" * table.text_columns).ljust(len(table.header), "r")
        label = re.sub(r"[^A-Za-z0-9_]+", "-", f"{document.title} {table.name}")
        # A float can't break across pages.
        for start in range(0, len(table.rows), _LATEX_ROWS):
            caption = rf"\caption{{{_latex(document.caption(table))}{' Continued.' * bool(start)}}}"
            rows = table.rows[start : start + _LATEX_ROWS]
            lines += [
                "",
                r"\begin{table}[htbp]\centering\small",
                caption if start else rf"{caption}\label{{tab:{label}}}",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{columns}}}\toprule",
                " & ".join(map(_latex, table.header)) + r" \\ \midrule",
                *(" & ".join(map(entry, row)) + r" \\" for row in rows),
                r"\bottomrule\end{tabular}}",
                *warnings,
                r"\end{table}",
            ]
    return "\n".join(lines) + "\n"


def _markdown(text: str) -> str:
    # An underscore inside a word, or a bracket that starts no link, needs no escape.
    special = r"[\\`*>|&~$#]|<(?! )|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]"
    return re.sub(special, r"\\\g<0>", " ".join(text.split()))


_LATEX_ROWS = 30
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
}
_LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        # After a row's end, a bare [ or * would be read as an argument of \\.
        **{sign: f"{{{sign}}}" for sign in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
        "±": r"$\pm$",
        "×": r"$\times$",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        "→": r"$\rightarrow$",
        "–": "--",
        "—": "---",
        "’": "'",
        "…": r"\dots{}",
        **{c: f"$\\{name.title() if c.isupper() else name.lower()}$" for c, name in _GREEK.items()},
    }
)


def _latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)
