"""A report's parts, and writing them as HTML, Markdown and LaTeX with names kept as text."""

import base64
import re
import unicodedata
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Entry(NamedTuple):
    """A table's cell: its text, a detail in small type, and a CSS class that also means bold."""

    text: str
    detail: str = ""
    emphasis: str = ""


@dataclass
class Table:
    caption: str
    header: list[str]
    rows: list[list[Entry]]
    text_columns: int = 0
    """So many leading columns hold words, and the rest numbers."""
    folded: str = ""
    """If set, the page shows only this line until it is clicked."""


@dataclass
class Picture:
    name: str
    caption: str
    png: bytes
    pdf: bytes
    inches: float
    """Its width."""
    figure: "Figure | None"
    lacking: set[str]
    """The characters in it that its font doesn't have."""


@dataclass
class Section:
    title: str
    parts: list[str | Table | Picture]


@dataclass
class Document:
    title: str
    dataset: str
    facts: dict[str, str]
    warnings: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)

    @property
    def tables(self) -> list[Table]:
        return [p for section in self.sections for p in section.parts if isinstance(p, Table)]

    @property
    def pictures(self) -> list[Picture]:
        return [p for section in self.sections for p in section.parts if isinstance(p, Picture)]

    def caption(self, part: Table | Picture) -> str:
        return f"{part.caption} Data: {self.dataset}."


def to_html(document: Document) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.tests["table"] = lambda part: isinstance(part, Table)
    return environment.get_template("page.html").render(document=document)


def to_markdown(document: Document) -> str:
    def entry(cell: Entry) -> str:
        text = _markdown(cell.text)
        return f"{f'**{text}**' if cell.emphasis else text} {_markdown(cell.detail)}".strip()

    blocks = [f"# {_markdown(document.title)}"]
    blocks += [f"Note: {_markdown(warning)}" for warning in document.warnings]
    for table in document.tables:
        rule = [":--" if i < table.text_columns else "--:" for i in range(len(table.header))]
        rows = [map(_markdown, table.header), rule, *(map(entry, row) for row in table.rows)]
        blocks.append(_markdown(document.caption(table)))
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    return "\n\n".join(blocks) + "\n"


def to_latex(document: Document) -> str:
    def entry(cell: Entry) -> str:
        text = rf"\textbf{{{_latex(cell.text)}}}" if cell.emphasis else _latex(cell.text)
        return rf"{text} {{\scriptsize {_latex(cell.detail)}}}" if cell.detail else text

    lines = [r"% Needs \usepackage{booktabs,graphicx} and \usepackage[T1]{fontenc}."]
    for table in document.tables:
        columns = ("l" * table.text_columns).ljust(len(table.header), "r")
        # A float can't break across pages.
        for start in range(0, len(table.rows), _LATEX_ROWS):
            caption = document.caption(table) + (" Continued." if start else "")
            rows = table.rows[start : start + _LATEX_ROWS]
            lines += [
                "",
                r"\begin{table}[htbp]\centering\small",
                rf"\caption{{{_latex(caption)}}}",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{columns}}}\toprule",
                " & ".join(map(_latex, table.header)) + r" \\ \midrule",
                *(" & ".join(map(entry, row)) + r" \\" for row in rows),
                r"\bottomrule\end{tabular}}\end{table}",
            ]
    if foreign := beyond_pdflatex(document):
        lines.insert(
            1, f"% pdfLaTeX lacks {foreign}: use XeLaTeX or LuaLaTeX, and a font with them."
        )
    return "\n".join(lines) + "\n"


def beyond_pdflatex(document: Document) -> str:
    """The tables' characters that T1 fonts don't have."""
    texts = [document.dataset]
    for table in document.tables:
        texts += [table.caption, *table.header, *(e.text + e.detail for r in table.rows for e in r)]
    return "".join(sorted(char for char in set(_latex("".join(texts))) if char > "\u017f"))


def _markdown(text: str) -> str:
    # An underscore inside a word and a bracket with no link after it are plain already.
    special = r"[\\`*<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]"
    return re.sub(special, r"\\\g<0>", " ".join(text.split()))


_LATEX_ROWS = 36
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
