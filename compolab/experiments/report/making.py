"""From a folder to its report, for the command and for `compolab.report`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from compolab.errors import InputError
from compolab.experiments.report.study import Settings, as_text, read_study

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
    x: str | None = None,
    metrics: Sequence[str] | None = None,
    baseline: Mapping[str, Any] | None = None,
    accuracy: str | None = None,
    compositionality: str | None = None,
    best_three: bool = False,
    labels: Mapping[Any, str] | None = None,
    width: float | None = None,
    font: str | None = None,
    footer: bool = True,
    announce: bool = False,
    keep_figures: bool = True,
) -> Report:
    """Write the tables, figures and page of a folder of runs, as `compolab report` does.

    The arguments are that command's flags, which docs/reports.md describes. With `announce`, the
    first table and the notes are printed. Without `keep_figures`, the result may lack the figures,
    which lets a large report use several cores.
    """
    folder = Path(folder).expanduser()
    out_dir = Path(out_dir).expanduser() if out_dir else folder / "report"
    if out_dir.is_file():
        raise InputError(f"--out_dir {out_dir} is a file: give a folder")
    study = read_study(folder, last, _as_settings(where))

    # SciPy and Matplotlib take a second to load, which a mistyped folder needn't wait for.
    from compolab.experiments.report import build
    from compolab.experiments.report.view import Look, choose_view

    look = Look({as_text(k): str(v) for k, v in (labels or {}).items()}, width, footer, font)
    metrics = metrics.split(",") if isinstance(metrics, str) else metrics
    view = choose_view(
        study, x, metrics, accuracy, compositionality, _as_settings(baseline), best_three, look
    )
    document = build.compose(view, keep_figures)
    build.write(view, document, out_dir)
    if announce:
        build.announce(document, out_dir)
    figures = {picture.name: picture.figure for picture in document.pictures if picture.figure}
    return Report(out_dir / build.PAGE, figures, document.warnings)


def _as_settings(options: Mapping[str, Any] | None) -> Settings:
    return {name: as_text(value) for name, value in (options or {}).items()}
