"""The look of a figure as a whole, and turning it into files."""

import io
import logging
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text

from compolab.errors import InputError
from compolab.experiments.report.document import Picture
from compolab.experiments.report.view import View

INK, GREY = "#1d2430", "#6b7380"
FONT = "DejaVu Sans"  # It comes with Matplotlib.
_STYLE: dict[str, Any] = {
    "font.size": 7,
    "axes.titlesize": 7.5,
    "xtick.labelsize": 6.5,
    "ytick.labelsize": 6.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1.0,  # Saves searching for each title's place at every draw.
    "axes.linewidth": 0.5,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e9ecf0",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 2.6,
    "legend.frameon": False,
    "legend.columnspacing": 1.3,
    "legend.handlelength": 2.2,
    **{f"{axis}tick.major.size": 2 for axis in "xy"},
    **{f"{axis}tick.major.width": 0.5 for axis in "xy"},
    "figure.dpi": 200,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "text.parse_math": False,  # A name with dollar signs stays text.
}


class Plot(NamedTuple):
    figure: Figure
    caption: str


@contextmanager
def house_style(font: str | None = None) -> Iterator[None]:
    """Characters that `font` lacks are taken from the usual font."""
    families = _families(font)
    logging.getLogger("fontTools.subset").setLevel(logging.ERROR)
    with matplotlib.style.context(["default", _STYLE, {"font.family": families}]):  # noqa: SIM117
        with warnings.catch_warnings():
            # The report warns of missing characters once.
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
            yield


class ReportFigure(Figure):
    """Keeps the report's style when it is saved again, and shows itself in a notebook."""

    font: str | None = None

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with house_style(self.font):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        self.savefig(png := io.BytesIO(), format="png", dpi=130)
        return png.getvalue()


def new_figure(width: float, height: float) -> Figure:
    return ReportFigure(figsize=(width, height), layout="constrained")


def render(view: View, name: str, draw: Callable[[], Plot | None]) -> Picture | None:
    """Draw a figure, name its data set in the footer, and make its files. Needs `house_style`."""
    if not (plot := draw()):
        return None
    figure, caption = plot
    if isinstance(figure, ReportFigure):
        figure.font = view.font
    FigureCanvasAgg(figure)  # Lets every measurement of text share one renderer and its cache.
    if view.footer:
        source = textwrap.fill(_footer(view), int(figure.get_figwidth() * 21))
        figure.supxlabel(source, x=0.005, ha="left", fontsize=5.5, color=GREY)
    png, pdf = io.BytesIO(), io.BytesIO()
    for ax in figure.axes:
        ax.spines[:].set_in_layout(False)  # They need no room, and are slow to measure.
    # Laying out is most of the cost, and saving would do it anew for each file.
    ConstrainedLayoutEngine(w_pad=0.05).execute(figure)
    figure.set_layout_engine(None)
    figure.savefig(png, format="png", pil_kwargs={"compress_level": 2})
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    shown = set("".join(_texts(figure))) - {"\n"}
    missing = {char for char in shown if not _has_glyph(view.font, char)}
    inches = figure.get_figwidth()
    return Picture(name, caption, png.getvalue(), pdf.getvalue(), inches, figure, missing)


def _texts(artist: Artist) -> Iterator[str]:
    """The visible texts. `findobj` would also make the ticks of hidden axes, which is slow."""
    if artist.get_visible():
        if isinstance(artist, Text):
            yield artist.get_text()
        for child in artist.get_children():
            yield from _texts(child)


def _footer(view: View) -> str:
    counts = (view.runs["state"] == "finished").groupby(view.runs["cell"]).sum()
    seeds = "–".join(map(str, sorted({counts.min(), counts.max()})))
    parts = f"Data: {view.study.dataset}", view.study.game, f"finished seeds per cell: {seeds}"
    return " · ".join(filter(None, parts))


def _families(font: str | None) -> list[str]:
    known = {entry.name.casefold(): entry.name for entry in font_manager.fontManager.ttflist}
    if font and font.casefold() not in known:
        some = ", ".join(sorted(name for name in known.values() if name[0].isupper())[:8])
        raise InputError(f"--font: Matplotlib finds no font {font!r}. Among those it has: {some}")
    return [known[font.casefold()], FONT] if font else [FONT]


@cache
def _has_glyph(font: str | None, char: str) -> bool:
    files = (
        font_manager.findfont(font_manager.FontProperties(family=[name]))
        for name in _families(font)
    )
    return any(font_manager.get_font(file).get_char_index(ord(char)) for file in files)
