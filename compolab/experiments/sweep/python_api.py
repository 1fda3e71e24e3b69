"""`compolab.sweep`: a sweep from Python."""

from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

import compolab
from compolab.errors import InputError, SweepError
from compolab.experiments.sweep.grid import as_grid, cells_and_seeds
from compolab.experiments.sweep.launch import Execution, run_sweep
from compolab.experiments.sweep.run import LOG
from compolab.experiments.sweep.slurm_options import Slurm


def sweep(
    game: Any,
    out_dir: str | PathLike[str],
    seeds: int | str | Iterable[int] | None = None,
    *,
    grid: str | PathLike[str] | None = None,
    jobs: int | None = None,
    stack_size: int | None = None,
    accept_changes: bool = False,
    slurm: bool | Mapping[str, Any] = False,
    **options: Any,
) -> pd.DataFrame:
    """Train what is missing of a grid, as `compolab sweep` does, and return `load_results`.

    Args:
        game: A game's name, such as "noisy_images", or the module of your own, or its name.
        seeds: A count, or the seeds themselves. One by default.
        grid: A TOML or JSON file of options, which `options` override.
        slurm: True, or what each job asks for, as in `{"partition": "gpu", "gpus": 1}`.
        options: The game's flags. A list, range or array is swept, and a tuple is one value.

    Raises:
        InputError: Before anything trains, for a mistake in the arguments.
        SweepError: At the end, if a run crashed. A NaN loss only gives a failed row.
    """
    name = game.__name__ if isinstance(game, ModuleType) else getattr(game, "name", game)
    if not isinstance(name, str) or name == "__main__":
        raise InputError("a sweep's workers import the game: put it in a module, and give its name")
    flags = as_grid({option: _plain(value) for option, value in options.items()})
    cells, chosen = cells_and_seeds(flags, seeds, Path(grid) if grid else None)
    execution = Execution(jobs, stack_size, False, _cluster(slurm), accept_changes)
    failed = run_sweep(name, cells, chosen, Path(out_dir), execution)
    if crashed := [run for run in failed if not run.has_ended()]:
        raise SweepError(
            f"{len(crashed)} of the runs crashed. The others are in {out_dir}. The first crash: "
            f"{crashed[0].failure()} (see {crashed[0].folder / LOG})"
        )
    return compolab.load_results(out_dir)


def _plain(value: Any) -> Any:
    """Turn paths, ranges and NumPy's types into what a grid file could hold."""
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, np.floating):  # Or float32's 0.1 would become 0.10000000149.
        return float(str(value))
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return [_plain(item) for item in value]
    return value


def _cluster(slurm: bool | Mapping[str, Any]) -> Slurm | None:
    if isinstance(slurm, bool):
        return Slurm() if slurm else None
    if unknown := slurm.keys() - (known := Slurm.__dataclass_fields__):
        raise InputError(f"slurm has no {min(unknown)}: choose from {', '.join(known)}")
    return Slurm(**slurm)
