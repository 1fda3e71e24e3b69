"""Giving each run a folder: the one it had in an earlier sweep, or a new one."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from compolab.errors import InputError
from compolab.experiments.sweep.grid import Values, cell_key, check_size, plugins_of
from compolab.experiments.sweep.run import SweepRun


def place_runs(
    directory: Path, earlier: Sequence[SweepRun], cells: Sequence[Values], seeds: Sequence[int]
) -> list[SweepRun]:
    """The runs of `cells` × `seeds`. A single value of `n_epochs` extends the earlier runs."""
    check_size(len(cells) * len(seeds))
    lengths_asked = Counter(_family(cell) for cell in cells)
    relatives = defaultdict(list)
    for run in earlier:
        relatives[_family(run.options)].append(run)
    homes = {cell_key(run.options): run.folder.parent for run in earlier}
    swept = _swept([*cells, *(run.options for run in earlier)])
    taken = {path.name.casefold() for path in (*directory.glob("*"), *homes.values())}

    runs = []
    for cell in cells:
        family = relatives[_family(cell)]
        known = {run.seed: run for run in family if cell_key(run.options) == cell_key(cell)}
        home = homes.get(cell_key(cell))
        family_homes = {run.folder.parent for run in family}
        if lengths_asked[_family(cell)] == len(family_homes) == 1:
            known, home = {run.seed: run for run in family}, family_homes.pop()
        elif home and any(run.folder.parent == home and run.seed not in known for run in family):
            home = None  # Some of its seeds have another length, and those folders are in use.
        if home is None and not known.keys() >= set(seeds):
            home = directory / _new_name(cell, swept, taken)
        for seed in seeds:
            if seed in known:
                runs.append(_with_options(known[seed], cell))
            elif home:
                runs.append(SweepRun(home / f"seed_{seed}", cell, seed))
    return runs


def _with_options(run: SweepRun, cell: Values) -> SweepRun:
    n_epochs = cell.get("n_epochs")
    changed = n_epochs != run.options.get("n_epochs")
    if changed and n_epochs is None:  # Only the game knows whether its default is longer.
        raise InputError(
            f"{run.folder} was given --n_epochs {run.options['n_epochs']}: "
            "give that again, a larger one, or another --out_dir"
        )
    if changed and isinstance(n_epochs, int) and n_epochs < (reached := run.on_disk.last_epoch()):
        raise InputError(
            f"--n_epochs {n_epochs} is less than the {reached} that {run.folder} has trained: "
            "give at least that, or another --out_dir"
        )
    return replace(run, options=run.options | cell)


def _family(cell: Values) -> frozenset[str]:
    """Equal for cells that differ only in `n_epochs`."""
    return cell_key(cell | {"n_epochs": False})


def _swept(cells: Sequence[Values]) -> set[str]:
    names = {name for cell in cells for name in cell}
    return {name for name in names if len({str(cell.get(name)) for cell in cells}) > 1}


def _new_name(cell: Values, swept: set[str], taken: set[str]) -> str:
    shown = [name for name in cell if name in swept] or [n for n in cell if n != "n_epochs"]
    # Of a plugin's module:name, the name is enough.
    values = cell | {k: re.sub(r"[\w.]+:", "", str(v)) for k, v in plugins_of(cell).items()}
    label = ",".join(f"{name}={values[name]}" for name in shown) or "defaults"
    label = re.sub(r"[^A-Za-z0-9=,.+-]", "_", label)
    name = stem = label if len(label) <= 60 else label[:60].rsplit(",", 1)[0]
    copies = 1
    while name.casefold() in taken:  # Some file systems ignore case.
        copies += 1
        name = f"{stem}_{copies}"
    taken.add(name.casefold())
    return name
