"""Telling apart runs that were asked for alike, but used other defaults, data or source."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from compolab.experiments.report.finding import INCIDENTAL
from compolab.experiments.report.results import Result
from compolab.files.identity import Accepted
from compolab.files.records import DATA, SOURCE, input_name


def used(result: Result, accepted: Accepted) -> dict[str, Any]:
    """A run's resolved options, and a digest for each of its inputs."""
    options = result.config.get("options", {})
    # A preset's effects are all in the other options.
    found = {k: v for k, v in options.items() if k not in INCIDENTAL and k != "preset"}
    for key, digest in result.config.get("inputs", {}).items():
        equal = accepted.get(input_name(key, result.asked), [])
        name = key if key == SOURCE else f"{key}_content"
        if not isinstance(options.get(key), list):  # A matrix is stored whole.
            found[name] = equal[0] if digest in equal else digest
    return found


def differing(results: Sequence[Result], records: Sequence[Mapping[str, Any]]) -> list[str]:
    """The names that all `records` have, but not with one value."""
    volatile = set()
    # With the same source, a stock game's option can differ only by being a time stamp or such.
    alike = defaultdict(list)
    for result, record in zip(results, records, strict=True):
        if "execution" not in result.config:
            alike[repr([result.config.get("inputs"), result.config.get("versions")])].append(record)
    for group in alike.values():
        volatile.update(_differing(group))
    # A game may draw its data from each run's seed.
    if len({record.get(f"{DATA}_content") for record in records}) == len(records) > 2:
        volatile.add(f"{DATA}_content")
    names = [name for name in _differing(records) if name not in volatile]
    # A changed default says more than the changed source that holds it.
    return [name for name in names if name != SOURCE] if len(names) > 1 else names


def _differing(records: Sequence[Mapping[str, Any]]) -> list[str]:
    shared = [name for name in (records[0] if records else ()) if all(name in r for r in records)]
    return [name for name in shared if any(r[name] != records[0][name] for r in records)]


def other_versions(results: Iterable[Result]) -> list[str]:
    """A phrase for each package of which the runs used several versions."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for result in results:
        for package, version in result.config.get("versions", {}).items():
            counts[package][version] += 1
    return [f"{name} {_listed(versions)}" for name, versions in counts.items() if len(versions) > 1]


def other_visions(results: Iterable[Result]) -> list[str]:
    """A phrase for each pretraining that gave several sets of weights, as it does on other CPUs."""
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for result in results:
        if pretrained := result.config.get("execution", {}).get("pretrained"):
            counts[result.config["inputs"][DATA], pretrained["recipe"]][pretrained["weights"]] += 1
    return [_listed(weights) for weights in counts.values() if len(weights) > 1]


def _listed(counts: Counter[str]) -> str:
    return " and ".join(f"{value} ({n} run{'s' * (n > 1)})" for value, n in counts.items())
