"""How a reproduction's runs differ from the paper's, judged from what they recorded."""

from collections import defaultdict
from collections.abc import Iterator

from compolab.experiments.report.settings import as_settings, distinct
from compolab.experiments.report.study import Study
from compolab.experiments.reproduce.experiment import FIRST_SEED, Experiment
from compolab.files.identity import INCIDENTAL


def departures(experiment: Experiment, study: Study) -> Iterator[str]:
    names = {name.removesuffix(" (pretrained vision)") for name in study.runs["dataset"]}
    if experiment.dataset and names != {experiment.dataset}:
        yield f"The data is not the paper's: {study.dataset}, in place of {experiment.dataset}."
    if experiment.paper.other_game:
        yield experiment.paper.other_game
    elif not experiment.paper.states_length:
        yield "The paper doesn't say how long it trained."
    elif lengths := distinct(_other_lengths(experiment, study)):
        yield f"The length is not the paper's: {'; '.join(lengths)}."
    if settings := list(_other_settings(experiment, study)):
        yield f"Settings are not the paper's: {'; '.join(settings)}."
    seeds = experiment.paper.scales["paper"].seeds
    fewest = (study.runs["state"] == "finished").groupby(study.runs["cell"]).sum().min()
    if fewest < seeds:
        yield f"Finished seeds: as few as {fewest} in a cell, in place of {seeds}."
    if study.runs["seed"].min() < FIRST_SEED:
        yield f"Some seeds are below {FIRST_SEED}, where presets are tuned."


def _other_lengths(experiment: Experiment, study: Study) -> Iterator[str]:
    full = as_settings(experiment.paper.scales["paper"].options)
    for cell, runs in study.finished.groupby("cell"):
        # The paper's length depends on the size of the world.
        world = dict(study.settings.loc[cell].filter(["n_values", "n_attributes"]).dropna())
        world = world if all(map(str.isdecimal, world.values())) else {}
        theirs = experiment.paper.length(experiment.cells[0] | world | full)
        for curves in runs["curves"]:
            ours = curves.index.max()
            if abs(ours / theirs - 1) > 0.02:  # Room for rounding an epoch to batches.
                yield f"{ours:,.0f} updates, in place of {theirs:,.0f}"


def _other_settings(experiment: Experiment, study: Study) -> Iterator[str]:
    theirs = defaultdict(list)
    for options in experiment.cells:
        for name, value in (experiment.paper.settings | options).items():
            theirs[name].append(value)
    for name in distinct([*theirs, *study.fixed, *study.swept]):
        if name in ("dataset", "n_epochs", "updates_per_epoch", *INCIDENTAL):
            continue
        ours = study.settings[name].dropna().unique() if name in study.settings else []
        if other := [value for value in ours if value not in theirs[name]]:
            instead = "" if name == experiment.x else " or ".join(distinct(theirs[name]))
            yield f"{name} {', '.join(other)}" + (f", not {instead}" if instead else "")
