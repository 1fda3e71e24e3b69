"""The look of a figure as a whole, and turning it into files."""

import io
import logging
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text

from compolab.errors import InputError
from compolab.experiments.report.document import Picture
from compolab.experiments.report.view import View

FONT = "DejaVu Sans"  # It comes with Matplotlib.
STYLE: dict[str, Any] = {
    "font.size": 6.5,
    "axes.titlesize": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1.0,  # Saves searching for each title's place at every draw.
    "axes.linewidth": 0.5,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e9ecf0",
    "lines.linewidth": 1,
    "lines.markersize": 2.6,
    "legend.frameon": False,
    **{f"{axis}tick.major.size": 2 for axis in "xy"},
    "figure.dpi": 200,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "text.parse_math": False,  # A name with dollar signs stays text.
}


@contextmanager
def house_style(font: str | None = None) -> Iterator[None]:
    """Characters that `font` lacks are taken from the usual font."""
    known = {entry.name.casefold(): entry.name for entry in font_manager.fontManager.ttflist}
    if font and font.casefold() not in known:
        some = ", ".join(sorted(name for name in known.values() if name[0].isupper())[:8])
        raise InputError(f"--font: Matplotlib finds no font {font!r}. Among those it has: {some}")
    fonts = {"font.family": [known[font.casefold()], FONT] if font else [FONT]}
    logging.getLogger("fontTools.subset").setLevel(logging.ERROR)
    with matplotlib.style.context(["default", STYLE, fonts]), warnings.catch_warnings():
        # The report warns of missing characters once.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


class ReportFigure(Figure):
    """Keeps the report's style when it is saved again, and shows itself in a notebook."""

    caption = ""
    font: str | None = None

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with house_style(self.font):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        self.savefig(png := io.BytesIO(), format="png", dpi=130)
        return png.getvalue()


def render(view: View, name: str, figure: ReportFigure) -> Picture:
    """Add the footer, lay the figure out, and make its files. Needs `house_style`."""
    figure.font = view.font
    FigureCanvasAgg(figure)  # Lets every measurement of text share one renderer and its cache.
    if view.footer:
        seeds = "–".join(map(str, view.counts["finished"].agg(["min", "max"]).unique()))
        parts = f"Data: {view.study.dataset}", view.study.game, f"finished seeds per cell: {seeds}"
        footer = textwrap.fill(" · ".join(filter(None, parts)), int(figure.get_figwidth() * 21))
        figure.supxlabel(footer, x=0.005, ha="left", fontsize=5.5, color="grey")
    for ax in figure.axes:
        ax.spines[:].set_in_layout(False)  # They need no room, and are slow to measure.
        for artist in (*ax.lines, *ax.collections):
            artist.set(clip_on=False, in_layout=False)  # A dot on an axis's bound stays whole.
    # Laying out is most of the cost, and saving would do it anew for each file.
    ConstrainedLayoutEngine(w_pad=0.05).execute(figure)
    figure.set_layout_engine(None)
    figure.savefig(png := io.BytesIO(), format="png", pil_kwargs={"compress_level": 2})
    figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None})

    missing = {char for text in figure.findobj(Text) for char in text.get_text()} - {"\n"}
    for family in matplotlib.rcParams["font.family"]:
        file = font_manager.findfont(font_manager.FontProperties(family=[family]))
        font = font_manager.get_font(file)
        missing = {char for char in missing if not font.get_char_index(ord(char))}
    files = {"png": png.getvalue(), "pdf": pdf.getvalue()}
    return Picture(name, figure.caption, files, figure.get_figwidth(), missing, figure)
