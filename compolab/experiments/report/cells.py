"""Which runs share a cell: those whose options are equal, as text, apart from the seed."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from compolab.files.identity import Accepted, Config, differences_between_seeds, identity
from compolab.files.records import DATA, digest

DEFAULT = "default"
NOT_USED = "n/a"
"""The value of an option that a run doesn't have, such as a parameter of another channel."""


def as_text(value: Any) -> str:
    """One spelling per value, so that 0 and 0.0 are the same level."""
    if value is None:
        return DEFAULT
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        if any(isinstance(row, list) for row in value):
            return f"matrix {digest(repr(value).encode())[:6]}"
        return ",".join(map(as_text, value))
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text)) and "_" not in text
    except ValueError:
        return False


def describe(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{k} {as_text(v)}" for k, v in options.items() if v != NOT_USED)


def distinct(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))


def row_numbers(rows: pd.DataFrame) -> pd.Series:
    """Number the distinct rows, in the order of their first appearance."""
    return pd.Series(pd.Series(map(tuple, rows.to_numpy())).factorize()[0], rows.index)


def full_options(runs: pd.DataFrame, accepted: Accepted) -> tuple[pd.DataFrame, list[str]]:
    """A row for each run, such that runs may be averaged if their rows are equal, and warnings.

    The columns are the options that any run was given, and whatever else differs between runs
    that were given the same ones.
    """
    names = distinct(name for given in runs["options"] for name in given)
    options = pd.DataFrame(
        {name: _option(name, given, config) for name in names}
        for given, config in zip(runs["options"], runs["config"], strict=True)
    )
    # A run that hasn't started will get the defaults of its cell's other seeds.
    options = options.fillna(options.groupby(runs["options"].map(repr)).ffill()).fillna(DEFAULT)

    cells, configs = row_numbers(options), runs["config"][runs["state"] == "finished"]
    unequal = distinct(
        name
        for _, seeds in configs.groupby(cells)
        for name in differences_between_seeds(list(seeds), accepted)
    )
    for name in unequal:
        used = [as_text(identity(config, accepted).get(name)) for config in configs]
        values = pd.Series(used, configs.index).reindex(runs.index)
        # A run without a result is counted with the newest run that has one.
        values = values.fillna(values.groupby(cells).transform("last"))
        options[name] = values.fillna(options.get(name, DEFAULT))
    # Runs stored in formats 1 and 2 scored a table's repeated rows as separate objects.
    scoring = configs.map(lambda each: "per row" if each.get("scored_per_row") else "per object")
    if scoring.nunique() > 1:
        options["scoring"] = scoring.reindex(runs.index, fill_value="per object")
    return options, list(_warnings(configs, unequal, accepted))


def _option(name: str, given: Config, config: Config) -> str | None:
    """The value that a run was given, or else the default that it recorded."""
    recorded = config.get("options")
    # A sweep leaves out a flag that is false, so the run had its default for that one too.
    if given.get(name, False) is not False:
        return as_text(given[name])
    if recorded and name in recorded:
        return as_text(recorded[name])
    return "false" if name in given else NOT_USED if recorded else None


def _warnings(configs: Iterable[Config], unequal: list[str], accepted: Accepted) -> Iterator[str]:
    if names := ", ".join(unequal):
        yield f"Runs with the same flags differ in {names}, so they are reported separately."
    if names := " and ".join(accepted):
        yield f"Runs are pooled across accepted changes of {names}."
    versions: dict[str, Counter[str]] = defaultdict(Counter)
    weights: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for config in configs:
        for package, version in config.get("versions", {}).items():
            versions[package][version] += 1
        if vision := config.get("execution", {}).get("pretrained"):
            weights[config["inputs"][DATA], vision["recipe"]][vision["weights"]] += 1
    if mixed := [f"{name} {_counted(each)}" for name, each in versions.items() if len(each) > 1]:
        yield f"The runs used several versions: {'; '.join(mixed)}."
    if mixed := [_counted(each) for each in weights.values() if len(each) > 1]:
        yield (
            "Runs that should share one pretrained vision have different weights, which happens"
            f" when each machine pretrains its own: {'; '.join(mixed)}."
        )


def _counted(counts: Counter[str]) -> str:
    return " and ".join(f"{value} ({n} run{'s' * (n > 1)})" for value, n in counts.items())
