"""Deciding which runs are seeds of one cell, and what their reader must be warned of."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from compolab.experiments.report.settings import DEFAULT, NOT_USED, as_text, distinct
from compolab.files.identity import Accepted, Config, differences_between_seeds, identity
from compolab.files.records import DATA


def cell_numbers(options: pd.DataFrame) -> pd.Series:
    """Number the distinct rows, in the order of their first appearance."""
    rows = pd.Series(list(map(tuple, options.to_numpy())))
    return pd.Series(rows.factorize()[0], options.index)


def full_options(runs: pd.DataFrame, accepted: Accepted) -> tuple[pd.DataFrame, list[str]]:
    """A row for each run, such that runs may be averaged if their rows are equal, and warnings.

    The columns are the options that any run was given, and whatever else differs between runs
    that were given the same ones.
    """
    options = _given_options(runs)
    cells = cell_numbers(options)
    configs = runs.loc[runs["state"] == "finished", "config"]
    unequal = distinct(
        name
        for _, seeds in configs.groupby(cells)
        for name in differences_between_seeds(list(seeds), accepted)
    )
    used = configs.map(lambda config: identity(config, accepted))
    for name in unequal:
        values = used.map(lambda found, name=name: as_text(found.get(name))).reindex(runs.index)
        # A run without a result is counted with the newest run that has one.
        values = values.fillna(values.groupby(cells).transform("last"))
        options[name] = values.fillna(options.get(name, DEFAULT))
    # Runs stored in formats 1 and 2 scored a table's repeated rows as separate objects.
    per_row = configs.map(lambda config: bool(config.get("scored_per_row")))
    if per_row.nunique() > 1:
        options["scoring"] = np.where(
            per_row.reindex(runs.index, fill_value=False), "per row", "per object"
        )
    warnings = []
    if unequal:
        warnings.append(
            f"Runs with the same flags differ in {', '.join(unequal)}, so they are reported"
            " separately."
        )
    if accepted:
        warnings.append(f"Runs are pooled across accepted changes of {' and '.join(accepted)}.")
    return options, [*warnings, *_mixed_versions(configs), *_mixed_vision(configs)]


def _given_options(runs: pd.DataFrame) -> pd.DataFrame:
    """Where a run was not given an option, this has the default that the run recorded."""
    names = distinct(name for given in runs["options"] for name in given)

    def value(name: str, given: Config, config: Config) -> str | None:
        recorded = config.get("options")
        # A sweep leaves out a flag that is false, so the run had its default for that one too.
        if given.get(name, False) is not False:
            return as_text(given[name])
        if recorded and name in recorded:
            return as_text(recorded[name])
        return "false" if name in given else NOT_USED if recorded else None

    rows = [
        [value(name, given, config) for name in names]
        for given, config in zip(runs["options"], runs["config"], strict=True)
    ]
    options = pd.DataFrame(rows, runs.index, names)
    # A run that hasn't started will get the defaults of its cell's other seeds.
    return options.fillna(options.groupby(runs["options"].map(repr)).ffill()).fillna(DEFAULT)


def _mixed_versions(configs: Iterable[Config]) -> Iterator[str]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for config in configs:
        for package, version in config.get("versions", {}).items():
            counts[package][version] += 1
    if mixed := [f"{name} {_listed(each)}" for name, each in counts.items() if len(each) > 1]:
        yield f"The runs used several versions: {'; '.join(mixed)}."


def _mixed_vision(configs: Iterable[Config]) -> Iterator[str]:
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for config in configs:
        if pretrained := config.get("execution", {}).get("pretrained"):
            counts[config["inputs"][DATA], pretrained["recipe"]][pretrained["weights"]] += 1
    if mixed := [_listed(weights) for weights in counts.values() if len(weights) > 1]:
        yield (
            "Runs that should share one pretrained vision have different weights, which happens"
            f" when each machine pretrains its own: {'; '.join(mixed)}."
        )


def _listed(counts: Counter[str]) -> str:
    return " and ".join(f"{value} ({n} run{'s' * (n > 1)})" for value, n in counts.items())
