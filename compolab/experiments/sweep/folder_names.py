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
    families = defaultdict(list)
    for run in earlier:
        families[_family(run.options)].append(run)
    every_cell = [*cells, *(run.options for run in earlier)]
    names = {name for cell in every_cell for name in cell}
    swept = {name for name in names if len({str(cell.get(name)) for cell in every_cell}) > 1}
    folders = (*directory.glob("*"), *(run.folder.parent for run in earlier))
    taken = {folder.name.casefold() for folder in folders}

    runs = []
    for cell in cells:
        family = families[_family(cell)]
        extends = lengths_asked[_family(cell)] == len({run.folder.parent for run in family}) == 1
        known = {r.seed: r for r in family if extends or cell_key(r.options) == cell_key(cell)}
        runs += [_with_options(known[seed], cell) for seed in seeds if seed in known]
        if new_seeds := [seed for seed in seeds if seed not in known]:
            # A folder that also holds runs of another length may have these seeds' names in use.
            homes = {run.folder.parent for run in known.values()}
            homes -= {run.folder.parent for run in family if known.get(run.seed) is not run}
            home = max(homes) if homes else directory / _new_name(cell, swept, taken)
            runs += [SweepRun(home / f"seed_{seed}", cell, seed) for seed in new_seeds]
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
