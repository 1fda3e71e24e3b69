"""Every experiment by name, and what it costs."""

from rich import box
from rich.console import Console
from rich.table import Table

from compolab.experiments.report.settings import as_settings
from compolab.experiments.reproduce import SCALES, noise, populations, pressure, workshop
from compolab.experiments.reproduce.experiment import Experiment

EXPERIMENTS = {
    each.name: each
    for module in (noise, workshop, pressure, populations)
    for each in module.EXPERIMENTS
}


def cost(experiment: Experiment, scale: str) -> tuple[int, float]:
    """The number of runs, and their total number of updates."""
    cells, seeds = experiment.grid(scale), len(experiment.seeds(scale))
    lengths = (experiment.paper.length(as_settings(cell)) for cell in cells)
    return len(cells) * seeds, sum(lengths) * seeds


def print_list() -> None:
    table = Table("name", "experiment", box=box.SIMPLE_HEAD, pad_edge=False)
    for scale in SCALES[1:]:
        table.add_column(f"{scale}:\nruns", justify="right")
        table.add_column("million\nupdates", justify="right")
    for name, experiment in EXPERIMENTS.items():
        costs = (cost(experiment, scale) for scale in SCALES[1:])
        figures = (
            text for runs, updates in costs for text in (f"{runs:,}", f"{updates / 1e6:.1f}")
        )
        table.add_row(name, experiment.title, *figures)
    table.add_row("methods", "Rival methods, each tuned: see methods --help")
    Console().print(table)
