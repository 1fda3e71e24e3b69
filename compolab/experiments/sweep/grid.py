"""From flags or a grid file to cells and seeds, and from a cell back to a game's flags."""

import itertools
import json
import math
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from compolab.errors import InputError

Value = bool | int | float | str
Values = dict[str, Value]
"""A cell: one value for each option."""
Grid = dict[str, list[Value]]

MAX_RUNS = 100_000
MAX_FILE_BYTES = 1_000_000

# Text with a leading zero, such as 007, is a name and stays as it is.
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d{0,30})(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?")
_SEEDS = re.compile(r"(\d{1,10})(?:-(\d{1,10}))?")


def cells_and_seeds(
    flags: Grid, seeds: object, file: Path | None
) -> tuple[list[Values], list[int]]:
    """`flags` and `seeds` override those of the grid file."""
    flags, chosen = _with_seeds(flags, seeds)
    from_file, file_seeds = read_grid(file) if file else ({}, None)
    return expand(from_file | flags), chosen or file_seeds or [0]


def parse_flags(words: Sequence[str]) -> Grid:
    """
    >>> parse_flags(["--noise", "0.0", "0.10", "--channel=matrix", "--no_cuda"])
    {'noise': [0, 0.1], 'channel': ['matrix'], 'no_cuda': [True]}
    """
    grid: Grid = {}
    values = None
    for word in words:
        if word.startswith("--"):
            name, equals, text = word.partition("=")
            values = grid.setdefault(_option_name(name), [])
            values += [parse_value(text)] if equals else []
        elif values is None:
            raise InputError(f"{word!r} follows no option: write --NAME VALUE [VALUE ...]")
        else:
            values.append(parse_value(word))
    return {name: values or [True] for name, values in grid.items()}


def parse_value(text: str) -> Value:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdigit() else canonical(text, float(text))
    return text


def parse_seeds(given: object) -> list[int]:
    """A single number is a count. Anything else lists seeds and ranges of seeds.

    >>> parse_seeds("3"), parse_seeds("100-102"), parse_seeds("7,1-2"), parse_seeds([7])
    ([0, 1, 2], [100, 101, 102], [7, 1, 2], [7])
    """
    if isinstance(given, Iterable) and not isinstance(given, str):
        text = " ".join(map(str, given))
    elif re.fullmatch(r"\d{1,10}", text := str(given).strip()):
        text = f"0-{int(text) - 1}" if int(text) else ""
    seeds: list[int] = []
    for item in text.replace(",", " ").split():
        match = _SEEDS.fullmatch(item)
        if not (match and (span := range(int(match[1]), int(match[2] or match[1]) + 1))):
            raise InputError(f"--seeds takes 20, 100-119 or 1,5,7, not {item!r}")
        check_size(len(seeds) + len(span))
        seeds += span
    if not seeds:
        raise InputError("--seeds gives no seed: one number is a count, so write 0-0 for seed 0")
    return list(dict.fromkeys(seeds))


def read_grid(path: Path) -> tuple[Grid, list[int] | None]:
    """The options and seeds in a TOML file, or in one of EGG's JSON grids."""
    try:
        if path.suffix.lower() not in (".toml", ".json"):
            raise InputError("a grid's name must end in .toml or .json")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"a grid may have up to {MAX_FILE_BYTES:,} bytes")
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix.lower() == ".toml":
            table = _without_repeats(tomllib.loads(text).items())
        else:
            table = json.loads(text, object_pairs_hook=_without_repeats)
        if not isinstance(table, dict) or not table:
            raise InputError("expected options, each with a value or a list of values")
        seeds = table.pop("seeds", None)
        return _with_seeds(as_grid(table), seeds)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


def as_grid(table: Mapping[str, object]) -> Grid:
    """Each option in `table` has a value or a list of values."""
    grid = {}
    for name, given in table.items():
        if not (values := given if isinstance(given, list) else [given]):
            raise InputError(f"{name} has no values")
        grid[name] = [canonical(name, value) for value in values]
    return grid


def expand(grid: Grid) -> list[Values]:
    """Every combination of values. The last option changes fastest."""
    check_size(math.prod(map(len, grid.values())))
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def distinct_cells(cells: Iterable[Mapping[str, object]]) -> list[Values]:
    distinct: dict[frozenset[str], Values] = {}
    for given in cells:
        if reserved := given.keys() & {"random_seed", "out_dir", "help"}:
            raise InputError(f"--{min(reserved)} can't be swept: see compolab sweep --help")
        cell = {name: canonical(name, value) for name, value in given.items()}
        distinct.setdefault(cell_key(cell), cell)
    return list(distinct.values())


def cell_key(cell: Values) -> frozenset[str]:
    """Two cells are the same if the game gets the same flags."""
    return frozenset(as_flags(cell))


def plugins_of(cell: Values) -> Values:
    return {name: cell[name] for name in ("channel", "loss", "metric") if name in cell}


def canonical(name: str, value: object) -> Value:
    """One spelling for equal values. Whole numbers become ints, which float options take too."""
    if isinstance(value, list | tuple):
        return ",".join(str(canonical(name, item)) for item in value)
    if isinstance(value, float) and math.isfinite(value):
        return int(value) if value.is_integer() and abs(value) < 2**53 else float(value)
    if isinstance(value, int | str):
        return value
    raise InputError(f"{name} must be a finite number, text, true or false, not {value!r:.40}")


def as_flags(options: Mapping[str, Value]) -> list[str]:
    """
    >>> as_flags({"noise": 0, "no_cuda": True, "fp16": False})
    ['--noise=0', '--no_cuda']
    """
    return [
        f"--{name}" if value is True else f"--{name}={value}"
        for name, value in options.items()
        if value is not False
    ]


def check_count(flag: str, count: object, least: int = 1) -> None:
    if count is not None and not (isinstance(count, int) and count >= least):
        raise InputError(f"--{flag} must be a whole number from {least}, not {count!r}")


def check_size(n_runs: int) -> None:
    if n_runs > MAX_RUNS:
        raise InputError(f"a sweep takes up to {MAX_RUNS:,} runs: give fewer values or --seeds")


def _with_seeds(grid: Grid, seeds: object) -> tuple[Grid, list[int] | None]:
    """EGG's `random_seed` is another way to list the seeds."""
    options = dict(grid)
    if listed := options.pop("random_seed", None):
        if seeds is not None:
            raise InputError("give --seeds or --random_seed, not both")
        seeds = listed
    return options, None if seeds is None else parse_seeds(seeds)


def _option_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", name := text.removeprefix("--")):
        raise InputError(f"{text!r} is not an option's name")
    return name


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    table = {}
    for key, value in pairs:
        if (name := _option_name(key)) in table:
            raise InputError(f"{name} is given twice: put its values in one list")
        table[name] = value
    return table
