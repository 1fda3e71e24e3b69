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
Grid = dict[str, list[Value]]

MAX_RUNS = 100_000
MAX_FILE_BYTES = 1_000_000

# Text with a leading zero, such as 007, is a name and stays as it is.
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d{0,30})(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?")
_SEEDS = re.compile(r"(\d{1,10})(?:-(\d{1,10}))?")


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


def as_grid(table: Mapping[str, object]) -> Grid:
    """From options that each have a value or a list of values."""
    return {name: _values(name, values) for name, values in table.items()}


def read_grid(path: Path) -> tuple[Grid, list[int] | None]:
    """The options of a TOML file or one of EGG's JSON grids, and its `seeds` if it has them."""
    try:
        table = _read_table(path)
        seeds = table.pop("seeds", None)
        grid = as_grid(table)
        if seeds is None:
            return grid, None
        if "random_seed" in grid:
            raise InputError("give seeds or random_seed, not both")
        if isinstance(seeds, list):
            return grid, listed_seeds(_values("seeds", seeds))
        return grid, parse_seeds(str(seeds))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


def with_file(flags: Grid, file: Path | None, seeds: list[int] | None) -> tuple[Grid, list[int]]:
    """Flags and seeds override the file's. EGG's `random_seed` is another way to list seeds."""
    if seeds and "random_seed" in flags:
        raise InputError("give --seeds or --random_seed, not both")
    from_file, file_seeds = read_grid(file) if file else ({}, None)
    grid = from_file | flags
    if listed := grid.pop("random_seed", None):
        file_seeds = listed_seeds(listed)
    return grid, seeds or file_seeds or [0]


def parse_seeds(text: str) -> list[int]:
    """A count, or else seeds and ranges of them.

    >>> parse_seeds("3"), parse_seeds("100-102"), parse_seeds("7,1-2"), parse_seeds("7,")
    ([0, 1, 2], [100, 101, 102], [7, 1, 2], [7])
    """
    if (count := _SEEDS.fullmatch(text.strip())) and not count[2]:
        return listed_seeds([f"0-{int(text) - 1}" if int(text) else ""])
    return listed_seeds([text])


def listed_seeds(items: Sequence[object]) -> list[int]:
    """Seeds and ranges of them. A single number is a seed here, not a count."""
    seeds: list[int] = []
    for item in " ".join(map(str, items)).replace(",", " ").split():
        if not (match := _SEEDS.fullmatch(item)):
            raise InputError(f"--seeds takes 20, 100-119 or 1,5,7, not {item!r}")
        span = range(int(match[1]), int(match[2] or match[1]) + 1)
        if not span:
            raise InputError(f"--seeds {item} runs backwards: put the smaller seed first")
        check_size(len(seeds) + len(span))
        seeds += span
    if not seeds:
        raise InputError("--seeds gives no seed: one number is a count, so seed 0 is 0-0")
    return list(dict.fromkeys(seeds))


def expand(grid: Grid) -> list[Values]:
    """Every combination of values, the last option changing fastest."""
    check_size(math.prod(map(len, grid.values())))
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def distinct_cells(cells: Iterable[Mapping[str, object]]) -> list[Values]:
    distinct: dict[frozenset[str], Values] = {}
    for given in cells:
        cell = {name: canonical(name, value) for name, value in given.items()}
        for name, flag in (("random_seed", "--seeds"), ("out_dir", "--out_dir")):
            if name in cell:
                raise InputError(f"the sweep sets each run's {name}: give the sweep {flag}")
        if "help" in cell:  # The game would print it and exit.
            raise InputError("--help is not an option to sweep: run compolab sweep GAME --help")
        distinct.setdefault(cell_key(cell), cell)
    return list(distinct.values())


def cell_key(cell: Values) -> frozenset[str]:
    """Two cells are the same if the game gets the same flags."""
    return frozenset(as_flags(cell))


def plugins_of(cell: Mapping[str, Any]) -> dict[str, Any]:
    """The options that choose a channel, loss or metric."""
    return {name: cell[name] for name in ("channel", "loss", "metric") if name in cell}


def check_count(flag: str, count: object, least: int = 1) -> None:
    if count is not None and not (isinstance(count, int) and count >= least):
        raise InputError(f"--{flag} must be a whole number from {least}, not {count!r}")


def check_size(n_runs: int) -> None:
    if n_runs > MAX_RUNS:
        raise InputError(f"a sweep takes up to {MAX_RUNS:,} runs: give fewer values or --seeds")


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


def parse_value(text: str) -> Value:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdigit() else canonical(text, float(text))
    return text


def _option_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", name := text.removeprefix("--")):
        raise InputError(f"{text!r} is not an option's name")
    return name


def _values(name: str, values: object) -> list[Value]:
    if values == []:
        raise InputError(f"{name} has no values")
    return [canonical(name, value) for value in (values if isinstance(values, list) else [values])]


def _read_table(path: Path) -> dict[str, Any]:
    if path.suffix.lower() not in (".toml", ".json"):
        raise InputError("a grid's name must end in .toml or .json")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"a grid may have up to {MAX_FILE_BYTES:,} bytes")
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix.lower() == ".toml":
        table = _named_once(list(tomllib.loads(text).items()))
    else:
        table = json.loads(text, object_pairs_hook=_named_once)
    if not isinstance(table, dict) or not table:
        raise InputError("expected options, each with a value or a list of values")
    return table


def _named_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = {}
    for key, value in pairs:
        if (name := _option_name(key)) in table:
            raise InputError(f"{name} is given twice: put its values in one list")
        table[name] = value
    return table
