"""Giving each run a folder: the one it had in an earlier sweep, or a new one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from compolab.errors import InputError
from compolab.experiments.sweep.grid import Values, as_flags, canonical, check_size
from compolab.experiments.sweep.manifest import SweepRun
from compolab.experiments.sweep.state import last_epoch


def distinct_cells(cells: Iterable[Mapping[str, object]]) -> list[Values]:
    distinct: dict[frozenset[str], Values] = {}
    for given in cells:
        cell = {name: canonical(name, value) for name, value in given.items()}
        for name, flag in (("random_seed", "--seeds"), ("out_dir", "--out_dir")):
            if name in cell:
                raise InputError(f"the sweep sets each run's {name}: give the sweep {flag}")
        if "help" in cell:  # The game would print it and exit.
            raise InputError("--help is no option to sweep: run compolab sweep GAME --help")
        distinct.setdefault(_identity(cell), cell)
    return list(distinct.values())


def place_runs(
    directory: Path, earlier: Sequence[SweepRun], cells: Sequence[Values], seeds: Sequence[int]
) -> list[SweepRun]:
    """The runs of `cells` × `seeds`. A lone `n_epochs` changes the length of an earlier run."""
    check_size(len(cells) * len(seeds))
    lengths_asked = Counter(_family(cell) for cell in cells)
    relatives = defaultdict(list)
    for run in earlier:
        relatives[_family(run.options)].append(run)
    homes = {_identity(run.options): run.folder.parent for run in earlier}
    swept = _swept([*cells, *(run.options for run in earlier)])
    taken = {path.name.casefold() for path in (*directory.glob("*"), *homes.values())}

    runs = []
    for cell in cells:
        family = relatives[_family(cell)]
        known = {run.seed: run for run in family if _identity(run.options) == _identity(cell)}
        home = homes.get(_identity(cell))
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


def own_folders(run: SweepRun) -> dict[str, str]:
    """A subfolder of each folder that EGG's flags name, or runs would overwrite each other."""
    options = ({"tensorboard_dir": "runs"} if run.options.get("tensorboard") else {}) | run.options
    return {
        name: str(Path(str(options[name]), *run.folder.parts[-2:]))
        for name in ("checkpoint_dir", "tensorboard_dir")
        if name in options
    }


def _with_options(run: SweepRun, cell: Values) -> SweepRun:
    n_epochs = cell.get("n_epochs")
    changed = n_epochs != run.options.get("n_epochs")
    if changed and n_epochs is None:  # Only the game knows whether its default is longer.
        raise InputError(
            f"{run.folder} was given --n_epochs {run.options['n_epochs']}: "
            "give that again, a larger one, or another --out_dir"
        )
    if changed and isinstance(n_epochs, int) and n_epochs < (reached := last_epoch(run)):
        raise InputError(
            f"--n_epochs {n_epochs} is less than the {reached} that {run.folder} has trained: "
            "give at least that, or another --out_dir"
        )
    return replace(run, options=run.options | cell)


def _identity(cell: Values) -> frozenset[str]:
    """Cells are the same if the game gets the same flags."""
    return frozenset(as_flags(cell))


def _family(cell: Values) -> frozenset[str]:
    """What cells that differ only in length have in common."""
    return _identity(cell | {"n_epochs": False})


def _swept(cells: Sequence[Values]) -> set[str]:
    names = {name for cell in cells for name in cell}
    return {name for name in names if len({str(cell.get(name)) for cell in cells}) > 1}


def _new_name(cell: Values, swept: set[str], taken: set[str]) -> str:
    shown = [name for name in cell if name in swept] or [n for n in cell if n != "n_epochs"]
    label = ",".join(f"{name}={cell[name]}" for name in shown) or "defaults"
    label = re.sub(r"[^A-Za-z0-9=,.+-]", "_", label)
    name = stem = label if len(label) <= 60 else label[:60].rsplit(",", 1)[0]
    copies = 1
    while name.casefold() in taken:  # Some file systems ignore case.
        copies += 1
        name = f"{stem}_{copies}"
    taken.add(name.casefold())
    return name
