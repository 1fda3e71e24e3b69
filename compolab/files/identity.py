"""Whether runs are the same experiment, judged by their config.json.

Resuming a run, extending a sweep and grouping runs for a report all ask here.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from compolab.files.records import DATA, is_source

Config = Mapping[str, Any]
Accepted = dict[str, list[str]]
"""For each input's name, the digests that `--accept_changes` declared to give equal results."""

INCIDENTAL = frozenset(
    {
        *("random_seed", "out_dir", "data_dir", "accept_changes", "engine", "threads", "kernel"),
        *("checkpoint_dir", "checkpoint_freq", "preemptable", "no_cuda"),
        *("tensorboard", "tensorboard_dir", "wandb"),
    }
)
"""Runs that differ only in these options are repeats of one experiment."""


def identity(config: Config, accepted: Accepted | None = None) -> dict[str, Any]:
    """What decides a run's results, apart from its seed: its options and its inputs' digests."""
    options = config.get("options", {})
    # A preset only sets other options.
    found = {k: v for k, v in options.items() if k not in INCIDENTAL and k != "preset"}
    for key, digest in config.get("inputs", {}).items():
        if not isinstance(options.get(key), list):  # A matrix is among the options already.
            found[key if is_source(key) else f"{key}_content"] = _oldest_equal(digest, accepted)
    return found


def differing(records: Sequence[Mapping[str, Any]]) -> list[str]:
    """The names that all `records` have, with different values.

    >>> differing([{"lr": 1, "old_flag": 0, "ct": 0}, {"lr": 2, "new_flag": 0, "ct": 0.0}])
    ['lr']
    """
    shared = [name for name in (records[0] if records else ()) if all(name in r for r in records)]
    return [name for name in shared if any(r[name] != records[0][name] for r in records)]


def changed_inputs(
    old: Mapping[str, str], new: Mapping[str, str], accepted: Accepted | None = None
) -> list[str]:
    """The keys of the data, files and source code whose digests differ."""
    return differing([{k: _oldest_equal(d, accepted) for k, d in x.items()} for x in (old, new)])


def differences_between_seeds(
    configs: Sequence[Config], accepted: Accepted | None = None
) -> list[str]:
    """The names in `identity` that forbid averaging these runs, which were given the same flags."""
    records = [identity(config, accepted) for config in configs]
    names = differing(records)

    # Without a GameSpec, an option may be a time stamp. Those differ even when the code is equal.
    same_code = defaultdict(list)
    for config, record in zip(configs, records, strict=True):
        if "execution" not in config:
            same_code[repr([config.get("inputs"), config.get("versions")])].append(record)
    harmless = {name for group in same_code.values() for name in differing(group)}
    # A game may draw its data from each run's seed.
    if len({record.get(f"{DATA}_content") for record in records}) == len(records) > 2:
        harmless.add(f"{DATA}_content")
    names = [name for name in names if name not in harmless]
    # A changed default tells the reader more than the changed file that holds it.
    return [name for name in names if not is_source(name)] or names


def _oldest_equal(digest: str, accepted: Accepted | None) -> str:
    return next((equal[0] for equal in (accepted or {}).values() if digest in equal), digest)
